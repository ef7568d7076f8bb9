import json
import os
import re
import signal
from collections import Counter

import pytest

from tests.support.serving import Server
from tests.support.volery import wait_for
from volery.host.locks import is_held

SCRIPT = "return [await agents.run('paid'), await agents.run('held')]"


def prompts(model):
    return Counter(request.prompt for request in model.requests)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_restart_resumes_what_the_server_ran_and_nothing_else(
    server, volery, model, gate, ending
):
    detached = volery.run(SCRIPT, "--id", "served", "--detach", "--out", "value.json")
    assert f"{server.url}/#/swarms/served" in detached.err and server.token not in detached.err
    foreground = volery.start_run("await agents.run('held by a person')", name="own.js")
    volery.run("await agents.run('x'); await agents.run('y')", "--detach", "--max-total", 1)
    wait_for(lambda: len(prompts(model)) == 4)
    wait_for(lambda: any(swarm["status"] == "paused" for swarm in server.get("/api/swarms")))
    foreground.kill()
    foreground.wait()
    server.process.send_signal(ending)
    server.process.finish()
    gate.set()

    again = Server(volery, port=server.port).ready()
    again.until("served", "done")
    assert json.loads((volery.workspace / "value.json").read_text()) == ["paid", "held"]
    assert prompts(model)["paid"] == 1
    statuses = sorted(swarm["status"] for swarm in again.get("/api/swarms"))
    assert statuses == ["done", "interrupted", "paused"]
    assert re.findall(r"Resumed (\S+)\.", again.process.err) == ["served"]


@pytest.mark.parametrize("shares_the_port", [True, False])
def test_a_standby_takes_over(server, volery, model, gate, shares_the_port):
    standby = Server(volery, port=server.port if shares_the_port else 0)
    volery.run(SCRIPT, "--id", "a", "--detach")
    wait_for(lambda: "Standing by" in standby.process.err and prompts(model)["held"])
    if not shares_the_port:  # it answers meanwhile, and passes work on
        standby.until(standby.ready().post("/api/swarms", {"prompt": "hi"})["id"], "done")
    server.process.kill()
    wait_for(lambda: prompts(model)["held"] == 2)
    gate.set()
    assert standby.ready().until("a", "done")["value"] == ["paid", "held"]
    assert prompts(model)["paid"] == 1


def test_detach_starts_a_server_where_there_is_none(volery, gate):
    seat = volery.home / "server"
    try:
        assert volery.run(SCRIPT, "--id", "a", "--detach").code == 0
        gate.set()
        assert volery("watch", "a").code == 0
        assert volery.summary("a")["value"] == ["paid", "held"]
    finally:
        pid = re.search(r"as process (\d+)", (seat / "serve.log").read_text())[1]
        os.kill(int(pid), signal.SIGTERM)
    wait_for(lambda: not is_held(seat / "owner.lock"))


def test_detach_says_so_when_no_server_can_start(volery):
    volery.env["VOLERY_TOKEN"] = "two words"
    failed = volery.run(SCRIPT, "--id", "a", "--detach")
    assert failed.code == 2 and "serve.log" in failed.err and "volery resume a" in failed.err
    assert "VOLERY_TOKEN must hold" in (volery.home / "server/serve.log").read_text()

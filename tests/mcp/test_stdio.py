import asyncio
import json
import signal
import subprocess
from contextlib import aclosing

import pytest

from tests.support.model_server import Fail, echo, until
from tests.support.parents import HELLO, Cues, connect, launch, send
from tests.support.volery import wait_for
from volery.gateway.gateway import Gateway, new_header
from volery.host.locks import is_held
from volery.mcp.parent import Parent
from volery.records.swarms import Grant, SwarmKind
from volery.tools.serving import Call, build_server


async def test_a_client_that_only_looks_leaves_no_swarm(volery):
    async with launch(volery) as call:
        tools = await call.tools()
        [resource] = (await call.client.list_resources()).resources
        [api] = (await call.client.read_resource(resource.uri)).contents
        assert (await call("read", path="x"))["error"] == "unknown_tool"
    assert list(tools)[:5] == ["sessions_spawn", "agents_wait", "exec", "wait", "subagents"]
    assert "plan_claim" in tools
    assert tools["agents_wait"].annotations.idempotent_hint
    assert tools["exec"].annotations is None
    assert resource.name == "agents.d.ts"
    assert "declare const agents" in api.text
    assert not Gateway(volery.env).archive.ids()


async def test_a_session_is_taken_up_again_by_its_key(volery, model):
    async with launch(volery, mode="legacy") as call:
        before = await call.wait(run_id := await call.spawn("hi"))
        key = (await call("subagents", action="list"))["sessionKey"]
    async with launch(volery, "--session", key) as call:
        assert await call.wait(run_id) == before
        taken = await asyncio.to_thread(volery, "mcp", "--session", key)
    assert (taken.code, "Another process" in taken.err) == (2, True)
    assert len(model.requests) == 1


@pytest.mark.parametrize("farewell", ["close", signal.SIGTERM])
def test_a_swarm_pauses_when_its_client_goes_and_a_resume_finishes_it(volery, model, farewell):
    cues = model.respond = Cues()
    process = volery.start("mcp", "--session", "s", stdin=subprocess.PIPE)
    code = "return [await agents.run('first'), await agents.run('hold')]"
    with process.stdin:
        send(process, id=1, method="initialize", params=HELLO)
        send(process, method="notifications/initialized")
        send(
            process, id=2, method="tools/call", params={"name": "exec", "arguments": {"code": code}}
        )
        wait_for(lambda: len(model.requests) == 2)
        if farewell == "close":
            process.stdin.close()
        else:
            process.send_signal(farewell)
        wait_for(lambda: Gateway(volery.env).archive.header("s").halt)
        cues.released.add("all")
        left = process.finish()
    assert (left.code, "volery resume s" in left.err) == (3, True)
    assert volery("resume", "s").code == 0
    assert volery("show", "s.s1").json == ["first", "hold"]
    assert [request.prompt for request in model.requests].count("first") == 1


def test_a_message_past_the_limit_ends_the_connection(volery):
    hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO})
    process = volery.start("mcp", stdin=subprocess.PIPE)
    with process.stdin:
        process.stdin.write(hello.encode().ljust(32 << 20) + b"\n")
        process.stdin.flush()
        wait_for(lambda: "serverInfo" in process.out)
        process.stdin.write(b" " * ((32 << 20) + 1))
        process.stdin.flush()
        wait_for(lambda: "more than 32 MiB" in process.err)
        process.finish()


async def test_a_pause_is_explained_and_only_the_operator_lifts_it(volery, model):
    async with connect(volery) as call:
        done = await call.wait(await call.spawn("before"))
        model.respond = lambda _: Fail(401, "bad key")
        paused = await call.wait(await call.spawn("after"))
        model.respond, asked = echo, len(model.requests)
        assert await call.wait("s.2") == paused
        assert await call.wait("s.1") == done
        assert len(model.requests) == asked
        await until(lambda: not is_held(Gateway(volery.env).home.swarm("s").owner_lock))
        assert (await asyncio.to_thread(volery, "resume", "s")).code == 0
        assert (await call.result("s.2"))["result"] == "after"
        assert (await call.result(await call.spawn("more")))["result"] == "more"
    assert paused["status"] == "paused"
    assert "bad key" in paused["error"]
    assert "`volery resume s`" in paused["next"]


async def test_a_client_cannot_undo_a_stop(volery, model):
    async with connect(volery) as call:
        await call.result(await call.spawn("hi"))
        await Gateway(volery.env).stop("s")
        assert (await call("sessions_spawn", task="again"))["status"] == "stopped"
        assert (await call("exec", code="return 1"))["status"] == "stopped"
    assert Gateway(volery.env).archive.summary("s").status == "stopped"


async def test_an_announcement_rides_once_on_the_next_result(volery, model):
    cues = model.respond = Cues()
    async with connect(volery) as call:
        run_id = await call.spawn("hold", collect=False)
        cues.released.add("all")
        await until(lambda: Gateway(volery.env).archive.child(run_id).status.ended)
        answers = await asyncio.gather(*(call("subagents", action="list") for _ in range(3)))
    [announcement] = [text for answer in answers for text in answer.get("announcements", [])]
    assert '"result":"hold"' in announcement


async def test_a_long_wait_reports_progress(volery, model, monkeypatch):
    monkeypatch.setitem(build_server.__kwdefaults__, "progress_seconds", 0.01)
    cues, notes = Cues(), []
    model.respond = cues

    async def hear(_done, _total, message):
        notes.append(message)
        cues.released.add("all")

    async with connect(volery, max_concurrent=1) as call:
        ids = [await call.spawn("hold"), await call.spawn("hold")]
        await until(lambda: model.requests)
        await call.client.call_tool("agents_wait", {"ids": ids}, progress_callback=hear)
    assert notes[0] == "1 running, 1 queued, 0 tokens"


def test_bad_flags_are_refused_at_the_start(volery):
    volery.run("return 1", "--id", "script")
    for flags, cause in [
        (("--session", "script"), "did not begin"),
        (("--session", "a/b"), "cannot be"),
        (("--allow", "wirte"), "write"),
        (("--print-setup", "codex", "--model", "lba/m"), "lab/m"),
    ]:
        refused = volery("mcp", *flags)
        assert (refused.code, refused.out, cause in refused.err) == (2, "", True)


async def test_a_deeply_nested_value_arrives(volery):
    async with connect(volery) as call:
        answer = await call(
            "exec", code="let a = 1; for (let n = 0; n < 200; n++) a = [a]; return a"
        )
    assert json.dumps(answer["value"]) == "[" * 200 + "1" + "]" * 200


async def test_a_spawn_is_accepted_only_once_it_is_stored(volery):
    gateway = Gateway(volery.env)
    parent = Parent(gateway, new_header("s", SwarmKind.MCP, "test", Grant()))
    async with aclosing(parent.hold):
        answer = await parent.answer(Call("sessions_spawn", {"task": "x", "collect": True}))
        assert gateway.archive.has_child(answer.structured["runId"])

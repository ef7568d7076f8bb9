"""The real CLIs, as children of `volery run` and as the parent of `volery ask`."""

import json

import pytest

from tests.support.clis import CLIS, own_login, usage_limit
from tests.support.model_server import Fail, Say, Stall, structured
from tests.support.parents import Cues, calling, results
from tests.support.programs import require
from tests.support.volery import wait_for

ONE_CHILD = "return await agents.run('go')"


@pytest.fixture(params=CLIS)
def cli(request, volery, model):
    volery.env |= own_login(request.param, volery.folder / "login", model)
    volery.configure(
        {"models": None, "agents": {"defaults": {"model": f"{request.param}/default"}}}
    )
    return request.param


def in_turn(*replies):
    left = iter(replies)
    return lambda _: next(left)


def test_a_schema_is_checked_by_volery_with_one_nudge(cli, volery, model):
    model.respond = in_turn(structured({"n": "one"}), structured({"n": 1}))
    schema = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 31337}}}
    script = f"return await agents.run('count', {{schema: {json.dumps(schema)}}})"
    summary = volery.run(script, "--model", f"{cli}/default", "--json").json
    assert summary["value"] == {"n": 1}
    assert (summary["usage"]["inputTokens"], summary["usage"]["outputTokens"]) == (20, 10)
    first, second = model.requests
    assert b"31337" in first.raw
    assert "Not accepted: result/n" in second.last


def test_a_write_is_denied_and_recorded(cli, volery, model):
    model.respond = in_turn(calling("write", path="a.txt", content="x"), "I may not.")
    summary = volery.run(ONE_CHILD, "--id", "s", "--json").json
    assert (summary["value"], summary["denials"]) == ("I may not.", {"write": 1})
    assert "approval_required" in model.requests[1].last
    assert not (volery.workspace / "a.txt").exists()
    [attempt] = volery.summary("s.1")["attempts"]
    roles = [message["role"] for step in attempt["steps"] for message in step["messages"]]
    assert roles == ["assistant", "tool", "assistant"]


def test_a_429_is_retried_and_a_usage_limit_pauses(cli, volery, model):
    model.respond = in_turn(Fail(429), "first", usage_limit(cli))
    script = "await agents.run('one'); return await agents.run('two')"
    paused = volery.run(script, "--id", "s", "--wait-for-reset", "0")
    assert paused.code == 3, paused.err
    assert "limit" in paused.err
    assert [request.prompt for request in model.requests] == ["one", "one", "two"]


def test_a_stop_ends_the_request_in_flight(cli, volery, model):
    model.respond = lambda _: Stall()
    running = volery.start_run(ONE_CHILD, "--id", "s")
    wait_for(lambda: model.in_flight)
    assert volery("stop", "s", "--json").json["counts"]["killed"] == 1
    assert running.finish().code == 1
    wait_for(lambda: not model.in_flight)
    assert len(model.requests) == 1


def test_after_kill_9_it_goes_on_from_its_last_turn(cli, volery, model):
    write = Say(calls=[("write", {"path": "a.txt", "content": "x"})], reasoning="a plan")
    model.respond = in_turn(write, Stall(), "done")
    running = volery.start_run(ONE_CHILD, "--id", "s", "--allow", "write")
    wait_for(lambda: len(model.requests) == 2)
    running.kill()
    wait_for(lambda: not model.in_flight)  # the CLI died with its owner
    (volery.workspace / "a.txt").unlink()

    summary = volery("resume", "s", "--json").json
    assert (summary["value"], summary["usage"]["outputTokens"]) == ("done", 10)
    _, cut_short, resumed = model.requests
    assert resumed.messages == cut_short.messages
    assert b"signed:a plan" in resumed.raw
    assert not (volery.workspace / "a.txt").exists()


def test_a_command_that_kill_9_cut_short_is_not_run_again(cli, volery, model):
    require("bwrap")
    commands = ["echo once >> log", "echo begun >> log; touch begun; sleep 100"]
    model.respond = in_turn(Say(calls=[("shell", {"command": c}) for c in commands]), "done")
    running = volery.start_run(ONE_CHILD, "--id", "s", "--allow", "shell")
    wait_for((volery.workspace / "begun").exists)
    running.kill()
    running.wait()

    summary = volery("resume", "s", "--json").json
    assert (summary["value"], summary["usage"]["outputTokens"]) == ("done", 10)
    _, resumed = model.requests
    assert ["outcome_unknown" in result for result in resumed.tool_results] == [False, True]
    assert (volery.workspace / "log").read_text() == "once\nbegun\n"


def test_a_session_remembers_and_each_turn_has_its_own_schema(cli, volery, model):
    model.respond = in_turn("noted", structured(7))
    script = """const session = await agents.session('Be brief.');
        await session.send('It is 7.');
        return await session.send('What is it?', {schema: {type: 'integer'}})"""
    assert volery.run(script).json == 7
    first, second = model.requests
    assert [turn.text for turn in second.messages] == ["It is 7.", "noted", "What is it?"]
    assert "Be brief." in second.system
    assert (first.schema, second.schema) == (None, {"type": "integer"})


def test_as_a_parent_it_drains_three_collectors_as_they_complete(cli, volery, model):
    order = ["hold c", "hold a", "hold b"]

    def lead(request):
        if request.prompt != "Go":
            return request.prompt
        if not (said := results(request)):
            spawns = [("sessions_spawn", {"task": t, "collect": True}) for t in sorted(order)]
            return Say(calls=spawns)
        waits = said[3:]
        pending = waits[-1]["pending"] if waits else [spawn["runId"] for spawn in said]
        if not pending:
            return json.dumps([[done["result"] for done in wait["completed"]] for wait in waits])
        cues.released.add(order[len(waits)])
        return calling("agents_wait", ids=pending, timeoutSeconds=120)

    cues = model.respond = Cues(lead)
    summary = volery("ask", "Go", "--json").json
    assert json.loads(summary["value"]) == [[prompt] for prompt in order]
    leaf = next(request for request in model.requests if request.prompt == "hold a")
    assert set(leaf.tools) == {"read", "glob", "grep", "write", "edit", "shell", "web_fetch"}


def test_a_missing_cli_pauses_and_says_how_to_get_it(volery):
    volery.env["PATH"] = str(volery.workspace)
    paused = volery.run(ONE_CHILD, "--model", "codex/default")
    assert paused.code == 3
    assert "npm install -g @openai/codex" in paused.err

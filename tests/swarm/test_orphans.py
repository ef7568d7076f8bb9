"""A crash between the decision to kill a child and its end does not bring the child back."""

import asyncio

from tests.support.dying import holding, run_until_stored
from tests.support.model_server import Fail, Stall, until
from tests.support.parents import calling, connect
from volery.swarm.log import Log

NESTED = {"agents": {"defaults": {"subagents": {"maxSpawnDepth": 2}}}}


def crash_and_resume(volery, model, rows, name, source):
    """Returns the prompts that the resume sent."""
    run_until_stored(volery, rows, "run", volery.write(name, source), "--id", "a")
    before = len(model.requests)
    assert volery("resume", "a").code == 0
    return [request.prompt for request in model.requests[before:]]


def beside_a_stalled_child(model, replies):
    async def respond(request):
        if request.prompt == "stalled":
            return Stall()
        if request.last == "middle":
            return calling("sessions_spawn", task="stalled")
        await until(lambda: any(other.prompt == "stalled" for other in model.requests))
        return replies.get(request.prompt, "fine")

    return respond


def test_the_children_of_a_parent_that_failed(volery, model):
    volery.configure(NESTED)
    model.respond = beside_a_stalled_child(model, {"middle": Fail(400, "No.")})
    source = "await agents.run('middle').catch(() => agents.run('last'))"
    failed = "children WHERE status = 'failed'"
    assert crash_and_resume(volery, model, failed, "s.js", source) == ["last"]
    assert volery.children("a")[1]["error"] == "Its parent ended as failed."


def test_the_children_of_a_script_that_ended(volery, model):
    volery.configure(NESTED)
    code = "await Promise.race([agents.run('stalled'), agents.run('quick')])"
    others = beside_a_stalled_child(model, {})
    model.respond = lambda r: calling("exec", code=code) if r.last == "middle" else others(r)
    source = "await agents.run('middle')"
    doomed = holding("children", "Its script ended")
    assert crash_and_resume(volery, model, doomed, "s.js", source) == ["middle"]


def test_the_loser_of_a_race(volery, model):
    model.respond = beside_a_stalled_child(model, {})
    source = "await race(agents.run('stalled'), agents.run('quick'))\nawait agents.run('last')"
    given_up = "children WHERE NOT EXISTS (SELECT 1 FROM calls WHERE id = 1)"
    assert crash_and_resume(volery, model, given_up, "s.py", source) == ["last"]
    assert volery.children("a")[0]["error"] == "Its caller stopped waiting for it."


async def test_the_script_of_a_child_that_was_killed_in_a_pause(volery, model, monkeypatch):
    code = "await agents.run('a'); await agents.run('b').catch(() => agents.run('orphan'))"
    model.respond = lambda r: calling("exec", code=code) if r.prompt == "middle" else r.prompt
    volery.configure(NESTED)
    monkeypatch.setattr(Log, "_publish", lambda *_: None)  # as if it died after each commit
    async with connect(volery, max_tokens=20) as call:
        assert (await call.wait(await call.spawn("middle")))["status"] == "paused"
        await call("subagents", action="kill", runId="s.1")
    assert (await asyncio.to_thread(volery, "resume", "s", "--max-tokens", "1000")).code == 0
    assert "orphan" not in [request.prompt for request in model.requests]

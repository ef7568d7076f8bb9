"""agents_wait, as an MCP client sees it."""

import asyncio
import time

import pytest

from tests.support.model_server import Fail, Stall, echo, structured, until
from tests.support.parents import Cues, calling, connect, results
from volery.gateway.gateway import Gateway
from volery.gateway.remote import ask_owner
from volery.swarm.swarm import Swarm


async def test_it_returns_at_the_first_completion_and_again_when_asked_again(volery, model):
    cues = model.respond = Cues()
    async with connect(volery) as call:
        ids = [await call.spawn(f"hold {name}", label=name) for name in "abc"]
        waiting = asyncio.create_task(call.wait(*ids))
        await until(lambda: model.in_flight == 3)
        cues.released.add("hold c")
        first = await waiting
        assert await call.wait(*ids) == first
        cues.released.add("hold a")
        await call.result(ids[0])
        later = await call.wait(*ids, ids[0])
        cues.released.add("all")
    assert first == {
        "completed": [
            {
                "runId": "s.3",
                "status": "done",
                "result": "hold c",
                "sessionKey": "agent:main:subagent:s.3",
                "label": "c",
                "usage": {"inputTokens": 10, "outputTokens": 5},
            }
        ],
        "pending": ["s.1", "s.2"],
    }
    assert [child["label"] for child in later["completed"]] == ["c", "a"]


async def test_time_runs_out_and_a_long_wait_is_clamped(volery, model):
    cues = model.respond = Cues()
    volery.configure({"tools": {"swarm": {"waitTimeoutSecondsMax": 1}}})
    async with connect(volery) as call:
        run_id = await call.spawn("hold")
        for seconds in (0, 0.05, 100_000):
            assert await call.wait(run_id, seconds=seconds) == {
                "completed": [],
                "pending": [run_id],
            }
        cues.released.add("all")


async def test_unknown_and_foreign_ids_are_named_without_waiting(volery):
    async with connect(volery, "other") as other, connect(volery) as call:
        foreign = await other.spawn("theirs")
        answer = await call.wait("s.9", foreign, "../x", "", "s.s1", seconds=600)
    assert (answer["completed"], answer["pending"]) == ([], [])
    assert {error["runId"]: error["error"] for error in answer["errors"]} == {
        foreign: "not_owner",
        **dict.fromkeys(["s.9", "../x", "", "s.s1"], "not_found"),
    }


async def test_an_ancestor_may_wait_and_a_sibling_may_not(volery, model):
    def respond(request):
        if request.tool_results:
            return request.last
        if request.prompt == "middle":
            return calling("sessions_spawn", task="leaf", collect=True)
        return calling("agents_wait", ids=["s.2"]) if request.prompt == "sibling" else "from below"

    model.respond = respond
    volery.configure({"agents": {"defaults": {"subagents": {"maxSpawnDepth": 2}}}})
    async with connect(volery) as call:
        await call.result(await call.spawn("middle"))
        assert (await call.result("s.2"))["result"] == "from below"
        await call.result(await call.spawn("sibling"))
    assert results(model.requests[-1])[0]["errors"] == [{"runId": "s.2", "error": "not_owner"}]


async def test_it_takes_from_one_to_a_thousand_ids(volery):
    volery.configure({"tools": {"swarm": {"maxTotalPerGroup": 1000, "maxConcurrent": 50}}})
    ids = [f"s.{number}" for number in range(1, 1001)]
    async with connect(volery) as call:
        code = "await Promise.all(Array.from({length: 1000}, (_, n) => agents.run(`${n}`)))"
        script = await call("exec", code=code)
        while script["status"] == "waiting":
            script = await call("wait", runId=script["runId"])
        answer = await call.wait(*ids)
        refusals = [await call.wait(), await call.wait(*ids, "s.1001")]
    assert sorted(int(child["result"]) for child in answer["completed"]) == list(range(1000))
    assert [refusal["error"] for refusal in refusals] == ["invalid_arguments"] * 2


async def test_it_answers_from_the_store_after_a_restart(volery, model):
    model.respond = lambda _: structured([1, 2])
    async with connect(volery) as call:
        before = await call.wait(await call.spawn("count", outputSchema={"type": "array"}))
    async with connect(volery) as call:
        assert await call.wait("s.1") == before
    assert before["completed"][0]["structured"] == [1, 2]
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("reply", "options", "status", "cause"),
    [
        (Fail(400, "no such thing"), {}, "failed", "no such thing"),
        ("prose", {"outputSchema": {"type": "integer"}}, "failed", "schema"),
        (Stall(), {"runTimeoutSeconds": 0.3}, "timeout", "limit"),
    ],
)
async def test_a_bad_end_wakes_the_waiter(volery, model, reply, options, status, cause):
    cues = model.respond = Cues(lambda _: reply)
    async with connect(volery) as call:
        waiting = asyncio.create_task(call.result(await call.spawn("hold", **options)))
        await call.wait("s.1", seconds=0.05)
        cues.released.add("all")
        ended = await waiting
    assert ended["status"] == status
    assert cause in ended["error"]
    assert ("schemaError" in ended) == ("outputSchema" in options)


@pytest.mark.parametrize("killer", ["parent", "operator", "stop"])
async def test_a_kill_wakes_the_waiters_of_running_and_queued_children(volery, model, killer):
    model.respond = Cues()
    gateway = Gateway(volery.env)
    async with connect(volery, max_concurrent=1) as call:
        ids = [await call.spawn("hold"), await call.spawn("hold")]
        waiters = asyncio.gather(*map(call.result, ids))
        await call.wait(*ids, seconds=0.05)
        if killer == "parent":
            assert await call("subagents", action="kill", runId="all") == {"killed": ids}
        elif killer == "operator":
            for run_id in reversed(ids):
                await ask_owner(gateway.home.swarm("s"), {"do": "kill", "runId": run_id})
        else:
            await gateway.stop("s")
        assert [ended["status"] for ended in await waiters] == ["killed", "killed"]


async def test_killing_a_parent_wakes_whoever_waits_for_those_below_it(volery, model):
    script = "return await agents.run('hold')"
    model.respond = Cues(lambda _: calling("exec", code=script))
    volery.configure({"agents": {"defaults": {"subagents": {"maxSpawnDepth": 2}}}})
    async with connect(volery) as call:
        middle = await call.spawn("middle")
        await until(lambda: len(model.requests) == 2)
        waiting = asyncio.create_task(call.result("s.2"))
        await call("subagents", action="kill", runId=middle)
        assert (await waiting)["status"] == "killed"
    assert Gateway(volery.env).archive.summary("s").status == "done"


async def test_a_group_is_archived_as_one_and_stays_in_the_record(volery, model, monkeypatch):
    cues = model.respond = Cues(echo)
    async with connect(volery) as call:
        for group, task in [("old", "a"), ("old", "b"), ("mixed", "c"), ("mixed", "hold")]:
            await call.spawn(task, groupId=group)
        for run_id in ("s.1", "s.2", "s.3"):
            await call.result(run_id)
        monkeypatch.setattr(Swarm, "now", lambda _: time.time() + 61 * 60)
        answer = await call.wait("s.1", "s.2", "s.3", "s.4")
        listed = await call("subagents", action="list")
        cues.released.add("all")
    assert answer["errors"] == [{"runId": id, "error": "not_found"} for id in ("s.1", "s.2")]
    assert [child["runId"] for child in answer["completed"]] == ["s.3"]
    assert [child["runId"] for child in listed["children"]] == ["s.3", "s.4"]
    assert Gateway(volery.env).archive.child("s.1").outcome.result == "a"

"""sessions_spawn: the gate, depth, the caps, the lane and the budget."""

import json

import pytest

from tests.support.model_server import until
from tests.support.parents import Cues, calling, connect, results
from tests.support.volery import wait_for


def subagents(**settings):
    return {"agents": {"defaults": {"subagents": settings}}}


async def test_with_the_gate_shut_only_announcing_children_are_left(volery):
    volery.configure({"tools": {"swarm": False}})
    gated = {"collect": True, "outputSchema": {}, "fastMode": False, "groupId": "g"}
    async with connect(volery) as call:
        assert set(await call.tools()) == {"sessions_spawn", "exec", "wait", "subagents"}
        for name, value in gated.items():
            refusal = await call("sessions_spawn", task="x", **{name: value})
            assert refusal["status"] == "forbidden"
            assert "tools.swarm.enabled" in refusal["error"]
        assert (await call.wait("s.1"))["error"] == "unknown_tool"
        assert (await call("exec", code="return typeof agents"))["value"] == "undefined"
        await call.spawn("x", collect=False)


async def test_policy_that_denies_spawning_hides_the_guest_api_too(volery):
    volery.configure({"tools": {"policy": {"sessions_spawn": "deny"}}})
    async with connect(volery) as call:
        assert "sessions_spawn" not in await call.tools()
        assert (await call("exec", code="return typeof agents"))["value"] == "undefined"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"task": " "}, "empty"),
        ({"agentId": "nobody"}, 'no agent "nobody"'),
        ({"outputSchema": {"type": "nothing"}}, "schema"),
        ({"model": "openai/gpt-5"}, "did not set up"),
        ({"groupId": "script:1"}, "script:"),
        ({"collect": False, "groupId": "g"}, "collect: true"),
        ({"placement": "cloud:nowhere"}, "nowhere"),
    ],
)
async def test_a_bad_spawn_is_refused_before_any_request(volery, model, arguments, cause):
    async with connect(volery) as call:
        refusal = await call("sessions_spawn", **{"task": "x", "collect": True} | arguments)
    assert refusal["status"] in ("error", "forbidden")
    assert cause in refusal["error"]
    assert not model.requests


async def test_collectors_and_announcers_count_against_their_own_caps(volery, model):
    cues = model.respond = Cues()
    caps = {"maxChildrenPerGroup": 2, "maxTotalPerGroup": 3}
    volery.configure({"tools": {"swarm": caps}} | subagents(maxChildrenPerAgent=1))

    async def refusal(collect):
        answer = await call("sessions_spawn", task="x", collect=collect)
        assert answer["status"] == "forbidden"
        return answer["error"]

    async with connect(volery) as call:
        await call.spawn("hold a", collect=False)
        ids = [await call.spawn("hold b"), await call.spawn("hold c")]
        assert "maxChildrenPerAgent" in await refusal(False)
        assert "maxChildrenPerGroup" in await refusal(True)
        cues.released.add("hold b")
        await call.result(ids[0])
        await call.result(await call.spawn("third"))
        assert "maxTotalPerGroup" in await refusal(True)
        cues.released.add("all")


async def test_a_client_that_names_its_turn_gets_a_group_for_each(volery):
    volery.configure({"tools": {"swarm": {"maxTotalPerGroup": 1}}})

    async def spawn(turn):
        meta = {"x-codex-turn-metadata": {"turn_id": turn}}
        task = {"task": "x", "collect": True}
        return (await call.client.call_tool("sessions_spawn", task, meta=meta)).structured_content

    async with connect(volery) as call:
        statuses = [(await spawn(turn))["status"] for turn in ("one", "one", "two")]
    assert statuses == ["accepted", "forbidden", "accepted"]


async def test_a_new_group_does_not_escape_the_budget(volery, model):
    async with connect(volery, max_tokens=20) as call:
        for group in "ab":
            await call.result(await call.spawn("x", groupId=group))
        paused = await call.wait(await call.spawn("x", groupId="c"))
        again = await call("sessions_spawn", task="x", collect=True, groupId="d")
    assert paused["status"] == again["status"] == "paused"
    assert "tools.swarm.maxTokens" in paused["error"]
    assert len(model.requests) == 2


async def test_a_leaf_is_offered_no_way_to_spawn(volery, model):
    model.respond = lambda r: r.last if r.tool_results else calling("sessions_spawn", task="x")
    async with connect(volery) as call:
        ended = await call.result(await call.spawn("try"))
    assert not {"sessions_spawn", "agents_wait", "exec", "subagents"} & set(model.requests[0].tools)
    assert json.loads(ended["result"])["error"] == "unknown_tool"


@pytest.mark.parametrize("way", ["collect", "announce", "script"])
async def test_nested_children_do_not_deadlock_on_one_slot(volery, model, way):
    def respond(request):
        depth, said = int(request.prompt), results(request)
        below = str(depth + 1)
        if depth == 3:
            return "bottom"
        if way == "script":
            code = f"return await agents.run('{below}')"
            return said[0]["value"] if said else calling("exec", code=code)
        if way == "announce":
            return request.last if said else calling("sessions_spawn", task=below)
        if not said:
            return calling("sessions_spawn", task=below, collect=True, groupId="one")
        if len(said) == 1:
            return calling("agents_wait", ids=[said[0]["runId"]], timeoutSeconds=600)
        return said[1]["completed"][0]["result"]

    model.respond = respond
    volery.configure(subagents(maxSpawnDepth=3, maxConcurrent=1))
    async with connect(volery, max_concurrent=1) as call:
        assert "bottom" in (await call.result(await call.spawn("1", groupId="one")))["result"]
    assert model.peak == 1


async def test_groups_take_turns_in_the_lane(volery, model):
    cues = model.respond = Cues()
    volery.configure(subagents(maxConcurrent=1))
    async with connect(volery) as call:
        await call.spawn("hold", groupId="a")
        await until(lambda: model.requests)
        ids = [await call.spawn(f"{g}{n}", groupId=g) for g in "ab" for n in range(3)]
        cues.released.add("all")
        for run_id in ids:
            await call.result(run_id)
    assert [r.prompt for r in model.requests[1:]] == ["a0", "b0", "a1", "b1", "a2", "b2"]


def test_a_script_spawns_and_drains_in_its_own_group(volery, model):
    volery.configure({"tools": {"swarm": {"maxTotalPerGroup": 3}}})
    done = volery.run("""
        const spawn = n => tools.sessions_spawn({task: `${n}`, collect: true, groupId: `g${n}`});
        const spawned = [];
        for (const n of [1, 2, 3, 4]) spawned.push(await spawn(n));
        const refusal = spawned.pop(), seen = [];
        for (let ids = spawned.map(child => child.runId); ids.length; ) {
          const {completed, pending} = await tools.agents_wait({ids});
          seen.push(...completed.map(child => child.result));
          ids = pending;
        }
        return [seen.sort(), refusal];
    """)
    seen, refusal = done.json
    assert seen == ["1", "2", "3"]
    assert refusal["status"] == "forbidden"
    assert "maxTotalPerGroup" in refusal["error"]


def test_a_script_that_is_killed_while_it_waits_spawns_nothing_twice(volery, model):
    cues = model.respond = Cues()
    process = volery.start_run(
        """
        const {runId} = await tools.sessions_spawn({task: "hold", collect: true});
        return (await tools.agents_wait({ids: [runId], timeoutSeconds: 600})).completed[0].result;
        """,
        *("--id", "s"),
    )
    wait_for(lambda: model.requests)
    process.kill()
    process.wait()
    cues.released.add("all")
    summary = volery("resume", "s", "--json").json
    assert (summary["value"], sum(summary["counts"].values())) == ("hold", 1)

"""exec, wait and subagents, for an MCP client and for the parent of `volery ask`."""

import asyncio
from collections import Counter

import pytest

from tests.support.model_server import Say, until
from tests.support.parents import Cues, calling, connect, results
from tests.support.volery import wait_for


def is_parent(request):
    return "exec" in request.tools


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("javascript", "return [await agents.run('a')]"),
        ("typescript", "const a: string = await agents.run('a'); return [a]"),
        ("python", "[await agents.run('a', label='first')]"),
    ],
)
async def test_a_script_gives_its_value(volery, language, code):
    async with connect(volery) as call:
        answer = await call("exec", code=code, language=language)
    assert answer == {"status": "completed", "value": ["a"]}


async def test_an_error_names_its_line_and_the_swarm_goes_on(volery):
    async with connect(volery) as call:
        for code in ("\nreturn (", "\nthrow new Error('no')"):
            failed = await call("exec", code=code)
            assert failed["status"] == "failed"
            assert "script.js:" in failed["error"]
        assert (await call("exec", code="return 1"))["value"] == 1


async def test_a_model_s_script_is_refused_at_the_total_cap(volery):
    async with connect(volery, max_total=2) as call:
        failed = await call("exec", code="return parallel([1, 2, 3].map(n => () => agent(`${n}`)))")
    assert failed["status"] == "failed"
    assert "maxTotalPerGroup" in failed["error"]


async def test_a_long_value_is_cut_for_the_model_and_stored_whole(volery):
    volery.configure({"tools": {"codeMode": {"maxOutputBytes": 100}}})
    async with connect(volery) as call:
        answer = await call("exec", code="return 'é'.repeat(5000)")
    assert answer["value"] == '"' + "é" * 49
    assert "volery show s.s1" in answer["truncated"]
    assert volery("show", "s.s1").out.strip() == "é" * 5000


async def test_a_slow_script_is_waited_for_listed_and_killed(volery, model):
    cues = model.respond = Cues()
    volery.configure({"tools": {"swarm": {"waitTimeoutSecondsMax": 1}}})
    async with connect(volery) as call:
        for number in (1, 2):
            begun = await call("exec", code=f"return await agents.run('hold {number}')")
            assert begun == {"status": "waiting", "runId": f"s.s{number}"}
        await until(lambda: model.in_flight == 2)
        killed = await call("subagents", action="kill", runId="s.s2")
        cues.released.add("all")
        await call.result("s.1")
        while (first := await call("wait", runId="s.s1"))["status"] == "waiting":
            pass
        listed = await call("subagents", action="list")
        assert (await call("wait", runId="s.s3"))["error"] == "not_found"
    assert first == {"status": "completed", "value": "hold 1"}
    assert killed["killed"][0] == "s.s2"
    assert [script["status"] for script in listed["scripts"]] == ["completed", "failed"]
    assert sorted(child["status"] for child in listed["children"]) == ["done", "killed"]


async def test_cancelling_exec_kills_the_script_and_cancelling_a_wait_kills_nothing(volery, model):
    cues = model.respond = Cues()
    async with connect(volery) as call:
        waiting = asyncio.create_task(call.wait(await call.spawn("hold")))
        running = asyncio.create_task(call("exec", code="await agents.run('hold')"))
        await until(lambda: model.in_flight == 2)
        waiting.cancel()
        running.cancel()
        assert (await call.result("s.2"))["status"] == "killed"
        cues.released.add("all")
        assert (await call.result("s.1"))["status"] == "done"


def test_a_parent_spends_two_requests_on_200_children_though_it_is_killed(volery, model):
    code = """
        const task = n => (n < 100 ? `${n}` : `hold ${n}`);
        return (await Promise.all(Array.from({length: 200}, (_, n) => agents.run(task(n))))).length
    """

    def respond(request):
        if not is_parent(request):
            return request.prompt
        said = results(request)
        return f"{said[0]['value']} ran" if said else calling("exec", code=code)

    cues = model.respond = Cues(respond)
    process = volery.start("ask", "Go", "--id", "a")
    wait_for(lambda: len(model.requests) == 1 + 100 + 8)
    process.kill()
    process.wait()
    cues.released.add("all")
    assert volery("resume", "a").out == "200 ran\n"
    paid = Counter("parent" if is_parent(r) else r.prompt for r in model.requests)
    assert paid.pop("parent") == 2
    assert len(paid) == 200
    assert {task for task, n in paid.items() if n > 1} == {f"hold {n}" for n in range(100, 108)}


def test_a_parent_mends_its_script_without_paying_again(volery, model):
    fan_out = "const said = await Promise.all(['a', 'b', 'c'].map(task => agents.run(task)));\n"
    drafts = ["return sad.join()", "return said.join(", "return said.jion()", "return said.join()"]

    def respond(request):
        if not is_parent(request):
            return request.prompt.upper()
        said = results(request)
        if said and said[-1]["status"] == "completed":
            return said[-1]["value"]
        return calling("exec", code=fan_out + drafts[len(said)])

    model.respond = respond
    assert volery("ask", "Go").out == "A,B,C\n"
    error = results(model.requests[-1])[0]["error"]
    assert "sad" in error
    assert "script.js:2" in error
    assert sum(not is_parent(request) for request in model.requests) == 3


def test_a_follow_up_sees_the_earlier_turn_and_its_children(volery, model):
    def respond(request):
        match request.last:
            case "Go":
                return calling("sessions_spawn", task="child", collect=True)
            case "child":
                return "found"
            case "Again":
                return calling("agents_wait", ids=["a.2"])
        said = results(request)[-1]
        if "completed" in said:
            return said["completed"][0]["result"]
        return calling("agents_wait", ids=[said["runId"]])

    model.respond = respond
    assert volery("ask", "Go", "--id", "a").out == "found\n"
    assert volery("ask", "Again", "--continue", "a").out == "found\n"
    assert model.requests[-1].prompt == "Go"
    assert sum(request.prompt == "child" for request in model.requests) == 1


def test_announcing_children_report_to_the_parent_s_next_turn(volery, model):
    def respond(request):
        if not is_parent(request):
            return f"{request.prompt} is fine"
        if not request.tool_results:
            return Say(calls=[("sessions_spawn", {"task": task}) for task in ("hold", "disk")])
        heard = " ".join(m.text for m in request.messages if m.role == "user")
        if "disk is fine" in heard:
            cues.released.add("all")
        return f"{heard.count('is fine')} reported"

    cues = model.respond = Cues(respond)
    assert volery("ask", "Go").out == "2 reported\n"


def test_the_api_is_taught_in_few_bytes_and_only_where_it_is_on(volery, model):
    volery("ask", "Go")
    volery.configure({"tools": {"swarm": False, "codeMode": False}})
    volery("ask", "Go")
    on, off = model.requests
    assert on.size < 6000
    assert set(on.tools) - set(off.tools) == {"agents_wait", "exec", "wait"}


async def test_a_child_that_is_killed_in_a_pause_takes_its_script_along(volery, model):
    code = "await agents.run('over budget').catch(() => agents.run('orphan'))"
    model.respond = lambda r: calling("exec", code=code) if is_parent(r) else r.prompt
    volery.configure({"agents": {"defaults": {"subagents": {"maxSpawnDepth": 2}}}})
    async with connect(volery, max_tokens=1) as call:
        assert (await call.wait(await call.spawn("middle")))["status"] == "paused"
        assert await call("subagents", action="kill", runId="s.1") == {"killed": ["s.1"]}
    resumed = await asyncio.to_thread(volery, "resume", "s", "--max-tokens", "1000")
    assert resumed.code == 0
    assert [request.prompt for request in model.requests] == ["middle"]


async def test_a_child_cannot_wait_for_its_parent_s_script(volery, model):
    model.respond = lambda r: r.last if r.tool_results else calling("wait", runId="s.s1")
    volery.configure({"agents": {"defaults": {"subagents": {"maxSpawnDepth": 2}}}})
    async with connect(volery) as call:
        await call("exec", code="return 'private'")
        seen = (await call.result(await call.spawn("pry")))["result"]
    assert "another session's script" in seen

import asyncio
import itertools
import math
import re
import sys
import threading
from datetime import timedelta

import pytest

from tests.support.model_server import Fail, Say, Stall, echo, until
from tests.support.repository import make_repository
from volery import (
    Swarm,
    SwarmAgentError,
    SwarmPausedError,
    SwarmRefusedError,
    SwarmStoppedError,
    UsageError,
)


def prompts(model):
    return [request.last for request in model.requests]


def counts(volery):
    return {status: count for status, count in volery.summary("job")["counts"].items() if count}


async def fan_out(items, **limits):
    async with Swarm("job", **limits) as swarm:
        return await asyncio.gather(*map(swarm.run, items))


def test_importing_the_package_loads_nothing_else(volery):
    code = "import sys, volery; print([m for m in sys.modules if m.startswith(('vol', 'msgs'))])"
    assert volery.spawn(sys.executable, "-c", code).finish().out == "['volery']\n"


async def test_an_edited_program_pays_only_for_what_is_new_or_failed(model):
    model.respond = lambda request: Fail(400) if request.prompt == "b" else request.prompt
    async with Swarm("job") as swarm:
        await swarm.run("a")
        with pytest.raises(SwarmAgentError) as failure:
            await swarm.run("b")
    assert (failure.value.run_id, failure.value.status) == ("job.2", "failed")
    model.respond = echo
    for _ in range(2):
        assert await fan_out("cba") == list("cba")
    assert sorted(prompts(model)) == list("abbc")


async def test_a_child_runs_again_once_its_file_has_changed(model, volery):
    read = Say(calls=[("read", {"path": "note.txt"})])
    model.respond = lambda request: request.last if request.tool_results else read
    for text, requests in [("one", 2), ("one", 2), ("two", 4)]:
        volery.write("note.txt", text)
        assert text in (await fan_out(["Read it"]))[0]
        assert len(model.requests) == requests


async def test_each_run_has_just_the_grants_that_it_states(model, volery):
    def respond(request):
        write = Say(calls=[("write", {"path": request.prompt, "content": "x"})])
        return request.last if request.tool_results else write

    model.respond = respond
    assert "approval_required" in (await fan_out("a"))[0]
    await fan_out("a", allow=["write"])
    await fan_out("b")
    assert [path.name for path in volery.workspace.iterdir()] == ["a"]


async def test_stored_results_return_in_their_first_order_and_losers_cost_nothing(model):
    b_is_in = threading.Event()

    async def respond(request):
        await until(lambda: request.prompt != "a" or b_is_in.is_set())
        return Stall() if request.prompt == "never" else request.prompt

    model.respond = respond
    for _ in range(2):
        async with Swarm("job") as swarm:
            tasks = [asyncio.create_task(swarm.run(prompt)) for prompt in ("never", "a", "b")]
            done, _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
            assert [task.result() for task in done] == ["b"]
            await until(lambda: len(model.requests) >= 3)
            tasks[0].cancel()
            b_is_in.set()
            await tasks[1]
            await swarm.run(f"new {len(model.requests)}")
    assert prompts(model).count("never") == 1


async def test_cancelling_an_await_kills_its_child_and_frees_its_slot(model, volery):
    model.respond = lambda request: Stall() if request.prompt == "slow" else request.prompt
    async with Swarm("job", max_concurrent=1) as swarm:
        slow = asyncio.create_task(swarm.run("slow"))
        await until(lambda: model.requests)
        slow.cancel()
        assert await swarm.run("next") == "next"
        assert counts(volery) == {"done": 1, "killed": 1}


async def test_an_exception_loses_no_reply_that_was_on_its_way(model, volery):
    async def respond(request):
        await asyncio.sleep(0.3)
        return request.prompt

    model.respond = respond
    with pytest.raises(ExceptionGroup):
        async with Swarm("job", max_concurrent=2) as swarm, asyncio.TaskGroup() as group:
            for prompt in "abc":
                group.create_task(swarm.run(prompt))
            await until(lambda: len(model.requests) >= 2)
            raise KeyError("a private value")
    assert "private" not in str(volery.summary("job"))
    assert await fan_out("abc") == list("abc")
    assert sorted(prompts(model)) == list("abc")
    assert counts(volery) == {"done": 3}


async def test_what_is_never_asked_for_again_costs_nothing_and_takes_no_room(model, volery):
    volery.configure({"tools": {"swarm": {"maxChildrenPerGroup": 2}}})
    model.respond = lambda _: Fail(401, "bad key")
    with pytest.raises(SwarmPausedError, match="run the program again"):
        await fan_out("abc", max_total=3)
    model.respond = echo
    model.requests.clear()
    assert await fan_out("xyz", max_total=3) == list("xyz")
    assert sorted(prompts(model)) == list("xyz")
    assert counts(volery) == {"done": 3, "killed": 2}


async def test_a_pause_reaches_every_call_and_cannot_be_swallowed(volery):
    volery.configure({"tools": {"swarm": {"maxChildrenPerGroup": 2}}})
    with pytest.raises(SwarmPausedError, match=r'Swarm\("job", max_tokens=\d+\)'):
        async with Swarm("job", max_tokens=10, max_concurrent=1) as swarm:
            results = await asyncio.gather(*map(swarm.run, "abcdef"), return_exceptions=True)
    assert [type(result) for result in results] == [str] + [SwarmPausedError] * 5
    assert swarm.usage.tokens == 15
    assert re.search(r"job paused · 1 done.* · \d more calls wait", volery("show", "job").out)


async def test_stored_results_count_against_the_total_cap():
    for _ in range(2):
        async with Swarm("job", max_total=1) as swarm:
            await swarm.run("a")
            with pytest.raises(SwarmRefusedError, match=r"maxTotalPerGroup.*max_total"):
                await swarm.run("b")


async def test_an_edited_session_keeps_its_first_turns_and_forgets_the_rest(model):
    numbers = itertools.count()

    def recite(request):
        said = "".join(turn.text for turn in request.messages if turn.role == "user")
        return f"{said}{next(numbers)}"

    async def chat(turns):
        async with Swarm("job") as swarm:
            session = await swarm.session("Be brief")
            replies = await asyncio.gather(*map(session.send, turns))
            await session.close()
            with pytest.raises(SwarmRefusedError, match="closed"):
                await session.send("more")
            return replies

    model.respond = recite
    assert await chat("abc") == ["a0", "ab1", "abc2"]
    assert await chat("axy") == ["a0", "ax3", "axy4"]
    assert await chat("abcd") == ["a0", "ab1", "abc2", "abcd5"]
    assert await chat("axyz") == ["a0", "ax3", "axy4", "axyz6"]


async def test_other_processes_list_watch_and_stop_it(model, volery):
    model.respond = lambda _: Stall()
    with pytest.raises(SwarmStoppedError):
        async with Swarm("job") as swarm:
            swarm.log("hello there")
            call = asyncio.create_task(swarm.run("slow"))
            await until(lambda: model.requests)
            [listed] = volery("ls", "--json").json
            assert (listed["kind"], listed["status"]) == ("library", "running")
            watcher = volery.start("watch", "job")
            await until(lambda: "hello there" in watcher.err)
            stopper = volery.start("stop", "job")
            await call
    assert stopper.finish().code == 0
    assert "stopped" in watcher.finish().err


async def test_it_can_be_opened_and_closed_from_different_tasks_as_in_a_notebook(capsys):
    swarm = await asyncio.create_task(Swarm(progress=False).open())
    assert await asyncio.create_task(swarm.run("hi")) == "hi"
    await asyncio.create_task(swarm.close())
    with pytest.raises(SwarmStoppedError):
        await swarm.run("late")
    assert capsys.readouterr() == ("", "")


async def test_mistakes_are_named_before_any_request(model, volery):
    mistakes = {"max_concurrent": 0, "max_cost": math.inf, "max_total": True, "model": 5}
    for name, value in [*mistakes.items(), ("wait_for_reset", timedelta(0))]:
        with pytest.raises(UsageError, match=name):
            Swarm(**{name: value})
    await (await Swarm(allow="", wait_for_reset=0, max_cost=1).open()).close()
    for path in ("workspace", "config"):
        with pytest.raises(UsageError, match="~nobody-at-all"):
            await Swarm(**{path: "~nobody-at-all/x"}).open()
    with pytest.raises(UsageError, match="not open"):
        await Swarm().run("hi")
    async with Swarm("job") as swarm:
        with pytest.raises(UsageError, match="running the swarm"):
            await Swarm("job").open()
        with pytest.raises(TypeError, match="timeout_seconds"):
            await swarm.run("hi", timeout_second=3)
        with pytest.raises(TypeError, match="prompt"):
            await swarm.run(["hi"])
        for prompt, options in [(" ", {}), ("\ud800", {}), ("hi", {"model": "nowhere/m"})]:
            with pytest.raises(SwarmRefusedError):
                await swarm.run(prompt, **options)
    volery.configure({"tools": {"swarm": False}})
    with pytest.raises(UsageError, match=r"tools\.swarm\.enabled"):
        await Swarm().open()
    assert not model.requests


@pytest.mark.parametrize(
    "body",
    [
        "swarm = await Swarm('job').open(); await work(swarm)",
        "async with Swarm('job') as swarm: await asyncio.create_task(work(swarm, sys.exit))",
    ],
    ids=["never closed", "exit in a task"],
)
def test_it_pauses_when_the_loop_ends_and_cancels_every_task(volery, body):
    program = f"""
import asyncio, sys
from volery import Swarm

async def work(swarm, leave=int):
    await swarm.run("a")
    swarm.log("not yet committed")
    leave()

async def main():
    {body}

asyncio.run(main())
"""
    assert volery.spawn(sys.executable, "-c", program).wait(20) == 0
    assert (volery.summary("job")["status"], counts(volery)) == ("paused", {"done": 1})


async def test_changing_the_pool_buys_nothing_again(model, volery):
    volery.configure({"accounts": {"one": {"model": "lab/m"}, "two": {"model": "lab/other"}}})
    assert await fan_out("a", pool=["one"]) == ["a"]
    assert await fan_out("ab", pool="two") == ["a", "b"]
    assert [request.body["model"] for request in model.requests] == ["m", "other"]


async def test_a_check_runs_again_once_a_new_fix_has_moved_its_branch(model, volery):
    def respond(request):
        write = ("write", {"path": "a.txt", "content": request.prompt})
        call = ("read", {"path": "a.txt"}) if request.prompt == "check" else write
        return request.tool_results[0] if request.tool_results else Say(calls=[call])

    async def work(*prompts):
        async with Swarm("job", allow="write") as swarm:
            return [await swarm.run(one, isolation="worktree", branch="fix") for one in prompts]

    model.respond = respond
    make_repository(volery.workspace, {"a.txt": "broken"})
    assert await work("first", "check") == await work("first", "check")
    assert len(model.requests) == 4
    await work("second")
    assert (await work("second", "check"))[1] == "second"


async def test_another_model_or_docstring_buys_the_answer_again(model):
    def look() -> int:
        return 1

    for requests, name, about in [(1, "m", "A"), (1, "m", "A"), (2, "other", "A"), (3, "m", "B")]:
        look.__doc__ = about
        async with Swarm("job", model=f"lab/{name}") as swarm:
            await swarm.run("hi", tools=[look])
        assert len(model.requests) == requests

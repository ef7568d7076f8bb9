import asyncio
import json
import os
import random
import signal
import subprocess
import sys
import time
from importlib.resources import files

import msgspec
import pytest

from volery.records.errors import ScriptError
from volery.records.scripts import Answer, Language, Program
from volery.scripts.engines.python import PythonEngine, snapshots


@pytest.fixture
async def make(tmp_path):
    engines = []

    def make(source, *, timeout_ms=20_000, memory=256 << 20, **fields):
        program = Program("job.py", Language.PYTHON, source, **fields)
        limits = {"timeout_ms": timeout_ms, "memory_limit_bytes": memory}
        engines.append(PythonEngine(program, **limits, cache_dir=tmp_path, runtimes_dir=tmp_path))
        return engines[-1]

    yield make
    for engine in engines:
        await engine.close()


def answer(id, value, ok=True):
    return Answer(id, ok, msgspec.Raw(json.dumps(value).encode()))


def done(id, value):
    return answer(id, {"value": value, "spent": 1})


def failed(id, name="SwarmAgentError", **fields):
    return answer(id, {"name": name, "message": "no luck", **fields}, ok=False)


def calls(step):
    return [(call.id, call.op, json.loads(bytes(call.params))) for call in step.calls]


def value(step):
    return json.loads(step.ending.value)


async def test_the_whole_surface(make):
    engine = make(
        '\ufeff"""Doc."""\r\nfrom __future__ import annotations\r\n'
        "json = isinstance = None\r\n"
        "phase('Read'); log(args['n']); print('a', 1)\r\n"
        "a = await agents.run('p', fast_mode='auto', model=None)\r\n"
        "chat = await agents.session('be brief', agent_id='w')\r\n"
        "b = await chat.send('hi')\r\n"
        "await chat.close()\r\n"
        "c = await tools.read(path='x')\r\n"
        "log('bye')\r\n"
        "return [a, b, c]\r\n",
        args='{"n": 3}',
        tools=("read",),
    )
    await engine.check()
    assert calls(await engine.start()) == [
        (0, "phase", {"title": "Read"}),
        (0, "log", {"message": "3"}),
        (0, "console", {"level": "log", "text": "a 1"}),
        (1, "agent", {"prompt": "p", "options": {"fastMode": "auto"}, "phase": "Read"}),
    ]
    send = {"session": "k", "prompt": "hi", "options": {}, "phase": "Read"}
    for given, expected in [
        (done(1, "A"), (2, "session.open", {"system": "be brief", "options": {"agentId": "w"}})),
        (answer(2, "k"), (3, "session.send", send)),
        (done(3, "B"), (4, "session.close", {"session": "k"})),
        (answer(4, None), (5, "tool", {"name": "read", "params": {"path": "x"}})),
        (answer(5, "C"), (0, "log", {"message": "bye"})),
    ]:
        step = await engine.deliver([answer(99, "nobody waits"), given])
        assert calls(step) == [expected]
    assert value(step) == ["A", "B", "C"]


async def test_answers_keep_their_order_across_restores(make):
    source = """
seen = []
async def one(n):
    seen.append(await agents.run(str(n)))
    log(id([n]))
    asyncio.create_task(agents.run(str([{"a", "b", str(n)}, hash("a")])))
await asyncio.gather(*[one(n) for n in range(600)])
seen
"""
    engine, chain, kinds = make(source), [], set()
    order = [call.id for call in (await engine.start()).calls]
    random.Random(1).shuffle(order)
    for start in range(0, 600, 25):
        snapshot = await engine.snapshot()
        kinds.add(snapshot.whole)
        chain = [snapshot] if snapshot.whole else [*chain, snapshot]
        if start % 200 == 100:
            await engine.close()
            await (engine := make(source)).restore(chain)
        step = await engine.deliver([done(id, id) for id in order[start : start + 25]])
    assert value(step) == order
    assert kinds == {True, False}


@pytest.mark.parametrize(
    "draw",
    ["time.time()", "time.monotonic()", "random.random()", "str(datetime.datetime.now())"],
)
async def test_clocks_and_chance_are_not_drawn_again_by_a_restore(make, draw):
    source = f"import time, random, datetime\nawait agents.run('a')\nx = {draw}\n"
    source += "await agents.run(str(x))\nstr(x)"
    await (engine := make(source)).start()
    await engine.snapshot()
    [(_, _, params)] = calls(await engine.deliver([done(1, "")]))
    await (restored := make(source)).restore([await engine.snapshot()])
    assert value(await restored.deliver([done(2, "")])) == params["prompt"]


async def test_a_replay_that_makes_other_calls_is_refused(make):
    source = "await agents.run(await agents.run('a'))"
    await (engine := make(source)).start()
    whole = await engine.snapshot()
    await engine.deliver([done(1, "b")])
    _, [delivery] = snapshots.unpack([whole, await engine.snapshot()])
    delivery.answers = msgspec.json.encode([done(1, "c")])
    with pytest.raises(ScriptError, match="took another path"):
        await make(source).restore([whole, snapshots.pack([delivery])])


async def test_a_race_cancels_its_losers(make):
    engine = make("[await race(*[agents.run(p) for p in 'abc']), await agents.run('d')]")
    await engine.start()
    step = await engine.deliver([done(2, "b"), done(1, "a")])
    assert [call[:2] for call in calls(step)] == [(0, "cancel"), (4, "agent")]
    assert calls(step)[0][2] == {"id": 3}
    assert value(await engine.deliver([done(3, "late"), done(4, "d")])) == ["b", "d"]


async def test_timers_are_calls_that_outlast_a_restore(make):
    source = """
tasks = [asyncio.create_task(agents.run(p)) for p in "ab"]
first, _ = await asyncio.wait(tasks, timeout=9, return_when=asyncio.FIRST_COMPLETED)
await asyncio.sleep(1.5)
[first.pop().result(), await tasks[0], await agents.run("c")]
"""
    engine = make(source)
    assert calls(await engine.start())[2] == (3, "timer", {"ms": 9000})
    step = await engine.deliver([done(2, "b")])
    assert calls(step) == [(0, "cancel", {"id": 3}), (4, "timer", {"ms": 1500})]
    await (restored := make(source)).restore([await engine.snapshot()])
    assert calls(await restored.deliver([answer(4, None), done(1, "a")]))[0][:2] == (5, "agent")
    assert value(await restored.deliver([done(5, "c")])) == ["b", "a", "c"]


async def test_a_failed_child_can_be_caught_and_read(make):
    engine = make("""
try:
    await agents.run("a")
except SwarmAgentError as error:
    why = failure(error)
rest = await all_settled(agents.run("b"), agents.run("c"), agents.run("d"))
[why.run_id, why.status, why.result, why.schema_error, rest[0].run_id, rest[1].run_id, rest[2]]
""")
    await engine.start()
    await engine.deliver([failed(1, runId="r1", status="failed", result="raw", schemaError="bad")])
    step = await engine.deliver([failed(2, runId="r2"), failed(3, runId="r3"), done(4, "ok")])
    assert value(step) == ["r1", "failed", "raw", "bad", "r2", "r3", "ok"]


async def test_a_refusal_is_never_settled_and_names_the_line_that_waits(make):
    engine = make("# é\nawait all_settled(agents.run('a'))\n")
    await engine.start()
    step = await engine.deliver([failed(1, "SwarmRefusedError")])
    assert step.ending.message == "SwarmRefusedError: no luck\n    at job.py:2"


async def test_a_script_may_use_asyncio_run(make):
    engine = make("async def main():\n  return await agents.run('a')\nasyncio.run(main())")
    await engine.start()
    assert value(await engine.deliver([done(1, "A")])) == "A"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("missing()", "NameError"),
        ("agents.run('p', fastMode=True)", 'TypeError: Unknown option "fastMode"'),
        ("agents.run(3)", "must be a str"),
        ("import pandas", "volery.Swarm"),
        ("open('/etc/hostname')", "volery.Swarm"),
        ("import os; os.environ", "volery.Swarm"),
        ("asyncio.Semaphore(2)", "volery.Swarm"),
        ("asyncio.gather(return_exceptions=True)", "all_settled"),
        ("import time; time.sleep(1)", "asyncio.sleep"),
    ],
)
async def test_an_error_names_its_line_and_keeps_earlier_notes(make, line, words):
    step = await make(f"log('x')\n{line}\n").start()
    assert words in step.ending.message
    assert "job.py:2" in step.ending.message
    assert calls(step) == [(0, "log", {"message": "x"})]


async def test_values(make):
    point = "from dataclasses import dataclass\n@dataclass\nclass P:\n  x: int\n[P(1), (2,), {3}]"
    assert value(await make(point).start()) == [{"x": 1}, [2], [3]]
    assert "never awaited" in (await make("[agents.run('a')]").start()).ending.message
    assert "NameError" in (await make("agents", agents=False).start()).ending.message


@pytest.mark.parametrize(("line", "words"), [("x = )", "SyntaxError"), ("del x", "volery.Swarm")])
async def test_check_compiles_and_runs_nothing(make, line, words):
    await make("while True: pass").check()
    with pytest.raises(ScriptError, match=r"job\.py:2") as caught:
        await make(f"x = 1\n{line}").check()
    assert words in str(caught.value)


@pytest.mark.parametrize("body", ["pass", "time.time()"])
async def test_the_time_limit(make, body):
    with pytest.raises(ScriptError, match="timeoutMs") as caught:
        await make(f"import time\nwhile True: {body}", timeout_ms=200).start()
    assert caught.value.resumable


async def test_a_script_out_of_memory_goes_on_with_a_higher_limit(make):
    source = "await agents.run('a')\nlen('x' * 50_000_000)"
    await (engine := make(source, memory=20 << 20)).start()
    snapshot = await engine.snapshot()
    with pytest.raises(ScriptError, match="memoryLimitBytes"):
        await engine.deliver([done(1, "")])
    await (restored := make(source, memory=5 << 30)).restore([snapshot])
    assert value(await restored.deliver([done(1, "")])) == 50_000_000


async def test_close_interrupts_a_running_script(make):
    await (engine := make("await agents.run('a')\nwhile True: pass", timeout_ms=10**9)).start()
    running = asyncio.create_task(engine.deliver([done(1, "")]))
    await asyncio.sleep(0)
    await engine.close()
    with pytest.raises(ScriptError):
        await running


async def test_a_snapshot_of_another_release_is_refused_clearly(make):
    await (engine := make("await agents.run('a')")).start()
    snapshot = msgspec.structs.replace(await engine.snapshot(), runtime="monty-0.1")
    with pytest.raises(ScriptError, match=r"saved by monty-0\.1.*--reuse"):
        await make("").restore([snapshot])


OWNER = """
import asyncio, pathlib, sys
from volery.scripts.engines.python.worker import open_worker
async def main():
    async with open_worker(pathlib.Path(sys.argv[1]), 1 << 26) as session:
        await session.feed_run("1")
        pid = session.worker_pid
        tell = lambda *_: print(pid, flush=True)
        await session.feed_run("print(1)\\nwhile True: pass", print_callback=tell)
asyncio.run(main())
"""


def test_a_busy_worker_is_spared_ctrl_c_and_ends_with_its_killed_owner(tmp_path):
    with subprocess.Popen([sys.executable, "-c", OWNER, tmp_path], stdout=subprocess.PIPE) as owner:
        worker = int(owner.stdout.readline())
        groups = os.getpgid(worker), os.getpgid(owner.pid)
        owner.kill()
    for _ in range(200):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(worker)], capture_output=True).stdout
        if state.strip()[:1] in (b"", b"Z"):
            break
        time.sleep(0.05)
    else:
        os.kill(worker, signal.SIGKILL)
        pytest.fail("the worker outlived its owner")
    assert groups[0] != groups[1]


async def test_every_declared_global_exists(make):
    names = ["agents", "tools", "args", "phase", "log", "failure", "all_settled", "Failure"]
    names += ["SwarmAgentError", "SwarmRefusedError", "ToolError", "race"]
    stub = files("volery.scripts.engines.python").joinpath("script.pyi").read_text()
    assert all(name in stub for name in names)
    assert value(await make(f"len([{', '.join(names)}])").start()) == len(names)

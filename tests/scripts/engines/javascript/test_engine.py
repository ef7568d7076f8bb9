import asyncio
import subprocess
import sys

import pytest

from volery.records.errors import ScriptError


@pytest.mark.parametrize(
    "source",
    [
        "for (;;);",
        "for (;;) await 0;",
        "for (;;) try { for (;;); } catch {}",
        "for (;;) new Promise(() => { while (true) {} });",
        "/(a+)+$/.test('a'.repeat(60) + 'b')",
    ],
)
async def test_a_script_that_never_waits_runs_out_of_time(start, source):
    with pytest.raises(ScriptError, match=r"tools\.codeMode\.timeoutMs") as caught:
        await start(source, timeout_ms=100)
    assert caught.value.resumable


@pytest.mark.parametrize(
    "source",
    [
        "const all = []; for (;;) all.push({});",
        "const all = []; for (;;) all.push('x'.repeat(1e6) + all.length);",
        "new ArrayBuffer(1e9)",
        "let list; try { for (;;) list = { list }; } catch {} list = null; return 'survived';",
        "const grow = () => Promise.resolve().then(grow); await grow();",
        "return await parallel([() => new ArrayBuffer(1e9)]);",
    ],
)
async def test_a_memory_bomb_runs_out_of_memory(start, source):
    with pytest.raises(ScriptError, match=r"tools\.codeMode\.memoryLimitBytes") as caught:
        await start(source, memory=8 << 20)
    assert caught.value.resumable


async def test_a_limit_below_an_empty_vm_is_named(start):
    with pytest.raises(ScriptError, match="memoryLimitBytes"):
        await start("return 1", memory=1)


async def test_an_answer_too_big_for_the_vm_runs_out_of_memory(start):
    script = await start("await agents.run('a')", memory=4 << 20)
    with pytest.raises(ScriptError, match="memoryLimitBytes"):
        await script.reply({1: "x" * 10_000_000})


async def test_dead_cycles_that_hold_answers_are_collected(start):
    source = (
        "for (let i = 0; i < 60; i++) { const a = [await agents.run('a')]; a.push(a); } return 1"
    )
    script = await start(source, memory=16 << 20)
    for id in range(1, 61):
        await script.reply({id: "x" * 500_000})
    assert script.value == 1


@pytest.mark.parametrize(
    "source",
    [
        "const f = () => f() + 1; f();",
        "const f = async () => await f(); await f();",
        "JSON.parse('['.repeat(1e6))",
        "(" * 100_000,
    ],
    ids=["calls", "async", "json", "source"],
)
async def test_deep_recursion_is_an_error(start, source):
    with pytest.raises(ScriptError, match="too deep") as caught:
        await start(source)
    assert not caught.value.resumable


async def test_a_thousand_frames_fit(start):
    assert (await start("const f = (n) => (n ? f(n - 1) + 1 : 0); return f(1000)")).value == 1000


async def test_more_jobs_than_quickjs_runs_at_once(start):
    assert (await start("let n = 0; while (n < 150_000) n += await 1; return n")).value == 150_000


async def test_one_script_running_out_of_time_leaves_another_alone(start):
    waiting = await start("return await agents.run('a')")
    with pytest.raises(ScriptError):
        await start("for (;;);", timeout_ms=50)
    assert (await waiting.reply({1: "fine"})).value == "fine"


async def test_close_interrupts_a_running_script(make):
    engine = make("for (;;);", timeout_ms=10**9)
    await engine.check()
    running = asyncio.ensure_future(engine.start())
    await asyncio.sleep(0.01)
    await engine.close()
    with pytest.raises(ScriptError, match="stopped"):
        await running


async def test_cancelling_frees_the_thread(make):
    engine = make("for (;;);", timeout_ms=10**9)
    await engine.check()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(engine.start(), 0.01)
    await asyncio.wait_for(engine.close(), 60)


async def test_check_runs_nothing_and_start_can_follow(make):
    engine = make("log('ran'); throw 1")
    await engine.check()
    assert [call.op for call in (await engine.start()).calls] == ["log"]


async def test_answers_settle_in_order_and_strays_are_dropped(start):
    script = await start("return await Promise.race([agents.run('a'), agents.run('b')])")
    assert (await script.reply({9: "stray", 2: "b", 1: "a"})).value == "b"


async def test_lone_surrogates_become_replacement_characters(start):
    script = await start(r"log('😀'.slice(1)); return ['a😀'.slice(0, 2), '😀', '\\ud83d', '\0']")
    assert script.params("log") == [{"message": "\ufffd"}]
    assert script.value == ["a\ufffd", "😀", "\\ud83d", "\0"]


async def test_a_script_that_garbles_its_outbox_fails(start):
    with pytest.raises(ScriptError, match="cannot be read"):
        await start("Array.prototype.join = () => '}'; log('a')")


async def test_a_value_nested_too_deeply_for_the_host_fails(start):
    with pytest.raises(ScriptError, match=r"cannot be read|too deep"):
        await start("let a = []; for (let i = 0; i < 20_000; i++) a = [a]; return a")


async def test_the_host_and_the_prelude_are_out_of_reach(start):
    names = ["hook", "pending", "outbox", "post", "process", "require", "fetch", "std", "os"]
    script = await start(f"return [{', '.join(f'typeof {name}' for name in names)}]")
    assert set(script.value) == {"undefined"}
    assert "'fs'" in (await start("await import('fs')")).error


def test_declarations_load_no_runtime():
    code = (
        "import sys; from volery.scripts.engines.javascript import declarations;"
        "print('declare const agents' in declarations(), 'wasmtime' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True False\n"

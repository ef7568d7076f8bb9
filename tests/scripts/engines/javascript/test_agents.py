import re
import time

import pytest

from volery.scripts.engines.javascript import declarations


async def test_a_call_carries_its_options_and_the_current_phase(start):
    script = await start(
        "agents.run('a'); phase('Review'); log({ n: 1 });"
        "return await agents.run(args.topic, { label: 'b', schema: { type: 'object' } })",
        args='{"topic": "tides"}',
    )
    options = {"label": "b", "schema": {"type": "object"}}
    assert script.calls == [
        (1, "agent", {"prompt": "a", "options": {}, "phase": None}),
        (0, "phase", {"title": "Review"}),
        (0, "log", {"message": '{"n":1}'}),
        (2, "agent", {"prompt": "tides", "options": options, "phase": "Review"}),
    ]
    assert (await script.reply({2: {"ok": True}})).value == {"ok": True}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("agents.run('a', { lable: 'x' })", 'unknown option "lable"'),
        ("agents.run('a', { effort: 'low' })", 'unknown option "effort"'),
        ("agents.session('a', { lable: 'x' })", 'unknown option "lable"'),
        ("agents.run()", "the prompt must be a string, not undefined"),
        ("agents.run(Promise.resolve('a'))", "the prompt must be a string, not a promise"),
        ("agents.run('a', 'label')", "the options must be an object"),
        ("tools.read('a.txt')", "the input of tools.read must be an object"),
        ("tools.raed({})", 'there is no tool "raed"; this script has read, glob'),
    ],
)
async def test_a_wrong_call_is_a_type_error_and_is_not_sent(start, call, message):
    script = await start(f"\nawait {call}", tools=("read", "glob"))
    assert script.error.startswith(f"TypeError: {message}")
    assert script.error.endswith("job.js:2")
    assert script.calls == []


async def test_every_declared_option_is_accepted(start):
    declared = declarations().partition("interface AgentOptions {")[2].partition("\n}")[0]
    names = re.findall(r"^  (\w+)\?", declared, re.MULTILINE)
    script = await start("await agents.run('a', { x: 1 })")
    assert sorted(re.search("options are (.*)", script.error)[1].split(", ")) == sorted(names)


@pytest.mark.parametrize("name", ["SwarmAgentError", "SwarmRefusedError", "ToolError", "TypeError"])
async def test_errors_have_their_class_and_fields(start, name):
    script = await start(f"return agents.run('a').catch((e) => [e instanceof {name}, e])")
    await script.reject(1, name, runId="r1")
    assert script.value == [True, {"name": name, "message": "it broke", "runId": "r1"}]


async def test_a_session(start):
    script = await start(
        "const s = await agents.session('Be brief', { model: 'm' });"
        "const said = await s.send('hi', { label: 'one' }); await s.close(); return said"
    )
    await script.answer({1: "key"})
    await script.reply({2: "hello"})
    assert (await script.answer({3: None})).value == "hello"
    turn = {"session": "key", "prompt": "hi", "options": {"label": "one"}, "phase": None}
    assert script.calls == [
        (1, "session.open", {"system": "Be brief", "options": {"model": "m"}}),
        (2, "session.send", turn),
        (3, "session.close", {"session": "key"}),
    ]


async def test_tools(start):
    script = await start("return [await tools.glob(), 'shell' in tools]", tools=("glob",))
    assert script.params("tool") == [{"name": "glob", "params": {}}]
    assert (await script.answer({1: ["a"]})).value == [["a"], False]


async def test_agents_can_be_absent(start):
    script = await start("return [typeof agents, typeof agent, typeof log]", agents=False)
    assert script.value == ["undefined", "undefined", "function"]


async def test_a_script_can_read_its_declarations(start):
    assert (await start("return API.read('agents.d.ts')")).value == declarations()


async def test_a_rejection_that_nothing_looks_at_is_reported(start):
    script = await start(
        "agents.run('lost');\nconst late = agents.run('late');\nawait agents.run('c');"
        "try { await late } catch {}"
    )
    await script.reject(1)
    await script.reject(2)
    await script.reply({3: ""})
    text = "Unhandled rejection: SwarmAgentError: it broke\n    at job.js:1"
    assert script.params("console") == [{"level": "warn", "text": text}]


async def test_a_result_loses_nothing_silently(start):
    assert (await start("return [new Map([['a', new Set([1])]])]")).value == [{"a": [1]}]
    assert "await it" in (await start("return [agents.run('a')]")).error
    assert "circular" in (await start("const a = []; a.push(a); return a")).error


async def test_console(start):
    script = await start("const a = {}; a.a = a; console.error('n', 1, [2n], undefined, null, a)")
    text = 'n 1 ["2"] undefined null [object Object]'
    assert script.params("console") == [{"level": "error", "text": text}]


async def test_timers(start):
    script = await start(
        "clearTimeout(setTimeout(() => log('cleared'), -5));"
        "setTimeout(() => clearTimeout(late), 1.5);"
        "const late = setTimeout(() => log('cleared in the same batch'), Infinity);"
        "return await new Promise((resolve) => setTimeout(resolve, 9, 'rang'))"
    )
    assert (await script.answer(dict.fromkeys([1, 2, 3, 4]))).value == "rang"
    assert [timer["ms"] for timer in script.params("timer")] == [0, 2, 2**31 - 1, 9]
    assert (script.params("cancel"), script.params("log")) == ([{"id": 1}, {"id": 3}], [])


@pytest.mark.parametrize("callback", ["() => null.a", "async () => null.a"])
async def test_a_timer_that_throws_ends_the_script(start, callback):
    script = await start(f"setTimeout({callback}); await agents.run('a')")
    assert (await script.answer({1: None})).error.startswith("TypeError")


async def test_structured_clone(start):
    script = await start("""
        const a = JSON.parse('{"__proto__": 1}');
        Object.assign(a, { a, at: new Date(5), map: new Map([[1, [2]]]), bytes: Uint8Array.of(7) });
        const b = structuredClone(a);
        a.map.get(1).pop(); a.bytes[0] = 0;
        try { structuredClone({ f() {} }) } catch (error) { log(error.name) }
        return [b !== a, b.a === b, b.__proto__, b.at.getTime(), b.map.get(1), b.bytes[0]];
    """)
    assert script.value == [True, True, 1, 5, [2], 7]
    assert script.params("log") == [{"message": "DataCloneError"}]


async def test_the_clock_is_real_and_each_vm_has_its_own_random_numbers(start):
    before = time.time() * 1000 - 1
    one, two = [(await start("return [Math.random(), Date.now()]")).value for _ in range(2)]
    assert one[0] != two[0]
    assert before <= one[1] <= time.time() * 1000

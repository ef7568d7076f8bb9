import pytest

META = "export const meta = { name: 'job', description: 'A job' }\n"


async def test_agent_gives_null_for_a_failed_child(start):
    script = await start(
        META + "return [await agent('a', { effort: 'low', agentType: 'x', stallMs: 9 })]"
    )
    assert script.params("agent")[0]["options"] == {
        "thinking": "low",
        "agentType": "x",
        "stallMs": 9,
    }
    assert (await script.reject(1)).value == [None]


async def test_agent_drops_an_unknown_option_with_one_warning(start):
    script = await start("for (const a of 'ab') agent(a, { label: a, _note: 1 })")
    assert [call["options"] for call in script.params("agent")] == [{"label": "a"}, {"label": "b"}]
    (warning,) = script.params("console")
    assert "_note" in warning["text"]


async def test_parallel_keeps_order_and_says_why_an_item_is_null(start):
    script = await start(
        "return parallel([() => agent('a'), () => null.a, () => agents.run('c'), () => 4])"
    )
    await script.reject(2)
    assert (await script.reply({1: "A"})).value == ["A", None, None, 4]
    (warning,) = script.params("console")
    assert warning["text"].startswith("parallel[1] is null: TypeError")


async def test_pipeline_has_no_barrier_and_a_null_or_a_throw_ends_an_item(start):
    script = await start("""
        return pipeline(["a", "b", "c", "d"],
          (item) => agent(item),
          (previous, item, index) => agent(`${previous.text.trim()} ${item} ${index}`));
    """)
    await script.reply({2: {"text": "B"}, 3: {}})
    await script.reject(4)
    await script.reply({1: {"text": "A"}})
    assert [call["prompt"] for call in script.params("agent")[4:]] == ["B b 1", "A a 0"]
    assert len(script.params("console")) == 1
    assert (await script.reply({5: "second", 6: "first"})).value == ["first", "second", None, None]


@pytest.mark.parametrize("name", ["SwarmRefusedError", "TypeError"])
@pytest.mark.parametrize(
    "call", ["agent('a')", "parallel([() => agent('a')])", "pipeline(['a'], (a) => agent(a))"]
)
async def test_a_refusal_never_becomes_null(start, call, name):
    script = await (await start(f"\nreturn await {call}")).reject(1, name)
    assert script.error.startswith(f"{name}: it broke\n    at job.js:2")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("parallel([() => agents.run('a', { modle: 'm' })])", "modle"),
        ("parallel([() => agent({})])", "must be a string"),
        ("parallel([agent('a')])", "array of functions"),
        ("pipeline('abc', (a) => a)", "array of items"),
        ("pipeline([1], 'stage')", "must be a function"),
    ],
)
async def test_a_wrong_call_never_becomes_null(start, call, message):
    assert message in (await start(f"return await {call}")).error


@pytest.mark.parametrize(("total", "left"), [(100, "30"), (50, "0"), (None, "Infinity")])
async def test_budget_counts_failed_children_too(start, total, left):
    source = "await agent('a'); await agent('b');"
    source += "return [budget.total, budget.spent(), `${budget.remaining()}`]"
    script = await (await start(source, max_tokens=total)).reply({1: ""}, spent=40)
    assert (await script.reject(2, spent=70)).value == [total, 70, left]


async def test_a_workflow_without_args_sees_undefined(start):
    assert (await start(META + "return typeof args")).value == "undefined"
    assert (await start(META + "return args", args="0")).value == 0


async def test_a_script_may_declare_the_dialects_names(start):
    script = await start(
        META + "const args = 1, log = 2; function agent() { return 3 } return [args, log, agent()]"
    )
    assert script.value == [1, 2, 3]


async def test_a_saved_workflow_has_its_own_args(start):
    script = await start(META + "return [await workflow('inner', 2), args]", args="1")
    assert script.params("workflow") == [{"name": "inner"}]
    await script.answer({1: META + "return [await agent('a'), args]"})
    assert (await script.reply({2: "A"})).value == [["A", 2], 1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("await workflow('deeper')", "one level"),
        ("null.a", "TypeError"),
        ("let = ;", "SyntaxError"),
    ],
)
async def test_an_error_in_a_saved_workflow_names_its_file(start, source, message):
    script = await (await start("await workflow('inner')")).answer({1: META + source})
    assert message in script.error
    assert script.error.splitlines()[1] == "    at inner.js:2"

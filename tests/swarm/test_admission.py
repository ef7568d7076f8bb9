import json

from tests.support.model_server import Say, Stall, until

MANY = "return await Promise.all(Array.from({ length: args }, (_, n) => agents.run(`${n}`)))"
EACH = """
return await Promise.all(args.map(options =>
  agents.run("a", options).catch(error => `${error.name}: ${error.message}`)));
"""


def numbers(count):
    return [str(n) for n in range(count)]


def test_children_start_in_order(volery, model):
    volery.configure({"tools": {"swarm": {"maxChildrenPerGroup": 5}}})
    assert volery.run(MANY, "--args", "30", "--max-concurrent", "1").json == numbers(30)
    assert [request.prompt for request in model.requests] == numbers(30)


def test_as_many_run_at_once_as_are_allowed(volery, model):
    async def respond(request):
        await until(lambda: model.peak >= 60)
        return request.prompt

    model.respond = respond
    assert volery.run(MANY, "--args", "150", "--max-concurrent", "60").json == numbers(150)
    assert model.peak == 60


def test_the_total_cap_finishes_what_was_admitted_and_pauses(volery, model):
    paused = volery.run(MANY, "--args", "230", "--id", "a", "--json")
    assert (paused.code, paused.json["counts"]["done"]) == (3, 200)
    assert "maxTotalPerGroup" in paused.err and "volery resume a --max-total 400" in paused.err
    assert volery("resume", "a").code == 3
    assert volery("resume", "a", "--max-total", "400").json == numbers(230)
    assert len(model.requests) == 230


def test_an_agent_is_chosen_and_never_fallen_back_on(volery, model):
    agents = [
        {"id": "main", "subagents": {"allowAgents": ["worker"]}},
        {"id": "worker", "instructions": "Be lean.", "tools": {"policy": {"*": "deny"}}},
        {"id": "boss"},
    ]
    volery.configure({"agents": {"list": agents}, "tools": {"swarm": {"defaultAgentId": "worker"}}})
    asked = [{}, {"agentId": "wroker"}, {"agentId": "boss"}, {"lable": "x"}, {"model": "sonnet"}]
    default, unknown, forbidden, option, alias = volery.run(EACH, "--args", json.dumps(asked)).json
    assert default == "a"
    assert "worker" in unknown and "allowAgents" in forbidden and "sonnet" in alias
    assert option.startswith("TypeError") and "lable" in option
    [request] = model.requests
    assert (request.system, request.tools) == ("Be lean.", [])


def test_children_are_leaves_until_the_depth_is_raised(volery, model):
    volery.run(MANY, "--args", "1")
    volery.configure({"agents": {"defaults": {"subagents": {"maxSpawnDepth": 2}}}})
    volery.run(MANY, "--args", "1")
    assert ["sessions_spawn" in request.tools for request in model.requests] == [False, True]


def test_an_explicit_false_turns_agents_off(volery, model):
    volery.configure({"tools": {"swarm": False}})
    assert volery.run("return typeof agents").out == "undefined\n"


def test_a_child_past_its_time_limit_times_out(volery, model):
    model.respond = lambda _: Stall()
    script = 'return agents.run("a", { timeoutSeconds: 0.2 }).catch(error => error.status)'
    assert volery.run(script).out == "timeout\n"


def test_the_losers_of_a_race_are_killed(volery, model):
    model.respond = lambda r: Say("won") if r.prompt == "fast" else Stall()
    script = 'return await Promise.race(["slow", "fast"].map(w => agents.run(w)))'
    summary = volery.run(script, "--json").json
    assert (summary["value"], summary["counts"]["killed"]) == ("won", 1)


def test_turns_and_plain_calls_start_in_the_order_that_they_were_made(volery, model):
    script = """
    const [x, y] = await Promise.all([agents.session("x"), agents.session("y")]);
    await Promise.all([agents.run("a"), x.send("b"), agents.run("c"), y.send("d")]);
    """
    volery.run(script, "--max-concurrent", "1")
    assert [request.prompt for request in model.requests] == [*"abcd"]

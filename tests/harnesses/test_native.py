import json

import pytest

from tests.support.model_server import APIS, Cut, Say, structured

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TREE = {
    "$defs": {"node": {"type": "array", "items": {"$ref": "#/$defs/node"}}},
    "$ref": "#/$defs/node",
}
ATTEMPT = """
try { return { value: await agents.run("go", args ?? {}) } }
catch ({ name, status, result, schemaError, message, runId }) {
  return { name, status, result, schemaError, message, runId };
}
"""


@pytest.fixture
def attempt(volery, model):
    def run(replies, **options):
        model.respond = lambda _: replies.pop(0)
        return volery.run(ATTEMPT, "--args", json.dumps(options), "--id", "a").json

    return run


@pytest.mark.parametrize("api", APIS)
def test_a_structured_child_costs_one_small_request(volery, model, attempt, api):
    volery.configure(model.settings(api))
    assert attempt([structured({"n": 3})], schema=COUNT) == {"value": {"n": 3}}
    [request] = model.requests
    assert request.api == api and request.size <= 3_000
    assert {"read", "glob", "grep"} < set(request.tools)


@pytest.mark.parametrize(
    ("schema", "sent", "value"),
    [
        (TREE, [[], [[]]], [[], [[]]]),
        ({"type": "null"}, None, None),
        ({"type": "string", "format": "email"}, "no address", "no address"),
        ({"type": "string"}, "[1]", "[1]"),
        (COUNT, '{"n": 1}', {"n": 1}),
        ({"$ref": "https://json-schema.org/draft/2020-12/schema"}, COUNT, COUNT),
    ],
)
def test_any_schema_works(attempt, schema, sent, value):
    assert attempt([structured(sent)], schema=schema) == {"value": value}


def test_a_bad_or_remote_schema_is_refused_before_any_request(volery, model):
    schemas = [{"type": "nope"}, {"$ref": f"{model.origin}/schema.json"}]
    script = (
        'return Promise.all(args.map(schema => agents.run("a", { schema }).catch(e => e.name)))'
    )
    assert volery.run(script, "--args", json.dumps(schemas)).json == ["SwarmRefusedError"] * 2
    assert model.requests == []


@pytest.mark.parametrize("first", [structured({"n": "three"}), "Three."])
def test_one_nudge_says_what_is_wrong(model, attempt, first):
    assert attempt([first, structured({"n": 3})], schema=COUNT) == {"value": {"n": 3}}
    assert ("not called" if first == "Three." else "integer") in model.requests[1].last


def test_a_second_miss_fails_and_keeps_the_text(model, attempt):
    error = attempt([structured({}), "It is three."], schema=COUNT)
    assert error.items() >= {"name": "SwarmAgentError", "status": "failed", "runId": "a.1"}.items()
    assert error["result"] == "It is three." and error["schemaError"] in error["message"]
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Say("Half", stop="cut_off"), "cut off"),
        (Say("", stop="filtered"), "filtered"),
        (" ", "empty"),
    ],
)
def test_an_unfinished_reply_is_no_answer(attempt, reply, cause):
    assert cause in attempt([reply])["message"]


def test_a_cut_stream_is_asked_for_again(attempt):
    assert attempt([Cut("Half an answer"), "Whole"]) == {"value": "Whole"}


def test_bad_calls_are_explained_to_the_model(model, attempt):
    calls = [("raed", {}), ("read", "{not json"), ("read", {"path": "../volery.json"})]
    assert attempt([Say(calls=calls), "Sorry"]) == {"value": "Sorry"}
    errors = [json.loads(result)["error"] for result in model.requests[1].tool_results]
    assert errors[:2] == ["unknown_tool", "invalid_arguments"] and len(errors) == 3


def test_a_child_has_a_turn_limit(volery, model, attempt):
    volery.configure({"agents": {"defaults": {"maxTurns": 3}}})
    assert "maxTurns" in attempt([Say(calls=[("glob", {"pattern": "*"})])] * 9)["message"]
    assert len(model.requests) == 3


def test_options_reach_the_request(model, attempt):
    attempt(["ok"], thinking="high", fastMode=True, tools=["read"])
    [request] = model.requests
    assert request.tools == ["read"]
    assert (request.body["reasoning_effort"], request.body["service_tier"]) == ("high", "priority")


def test_a_result_that_is_nested_too_deeply_misses_its_schema(volery, model):
    deep = '{"result":' + "[" * 900 + "]" * 900 + "}"
    model.respond = lambda _: Say(calls=[("structured_output", deep)])
    done = volery.run('return agents.run("a", { schema: true }).catch(e => e.schemaError)')
    assert "200 levels" in done.out

"""Claude Code workflows, through `volery run`."""

import pytest

from tests.support.model_server import Fail

META = "export const meta = { name: 'saved', description: 'A test' }\n"


def save(volery, name, body):
    volery.write(f".claude/workflows/{name}.js", META + body)


def test_a_saved_workflow_runs_by_name_and_calls_another(volery, model):
    model.respond = lambda request: Fail(400) if "bad" in request.prompt else request.prompt
    save(volery, "inner", "return pipeline(args, (x) => agent(x), (x) => agent(x + '!'))")
    save(
        volery,
        "outer",
        """const values = await workflow('inner', args)
        return [values, budget.total, budget.spent(), budget.remaining()]""",
    )
    done = volery("run", "outer", "--args", '["a", "bad"]', "--max-tokens", 100)
    assert done.json == [["a!", None], 100, 30, 70]


@pytest.mark.parametrize("name", ["critic", "some-plugin:critic"])
def test_an_agent_type_sets_instructions_and_model_and_narrows_tools(volery, model, name):
    volery.configure({"models": {"aliases": {"haiku": "lab/small"}}})
    definition = "---\ndescription: Use: always\ntools: Read, Bash\nmodel: haiku\n---\nBe harsh."
    volery.write(".claude/agents/critic.md", definition)
    done = volery.run(f"return agent('hi', {{ agentType: '{name}', stallMs: 5, colour: 1 }})")
    [request] = model.requests
    assert (done.out, request.system, request.body["model"]) == ("hi\n", "Be harsh.", "small")
    assert request.tools == ["read", "shell"]
    assert '"colour"' in done.err


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("model: 'sonnet'", "models.aliases"),
        ("agentType: 'nobody'", ".claude/agents/nobody.md"),
    ],
)
def test_a_mistake_in_the_settings_is_an_error_and_not_a_null(volery, model, options, named):
    done = volery.run(f"return parallel([() => agent('hi', {{ {options} }})])")
    assert (done.code, model.requests) == (1, [])
    assert named in done.err

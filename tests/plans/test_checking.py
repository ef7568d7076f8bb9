import sys

import pytest

from tests.support.plans import lay_out
from tests.support.repository import git, make_repository


def test_check_catches_gates_that_prove_nothing(volery, model):
    repo = volery.workspace
    plan = f"""---
allow: [write, merge]
setup: touch litter
env: {{PYTHONPATH: "{repo}/src"}}
---
## editable: a
gate: {sys._base_executable} -c 'import mine; print(mine)'
## silent: b
gate: true
## missing: c
gate: nonesuch
## red: d
gate: cat later.txt
measure: echo many <= 110%
## bare: e
"""
    lay_out(volery, plan, {"src/mine.py": ""})

    done = volery("plan", "check", "PLAN.md", "--json")

    problems = [finding["text"] for finding in done.json if finding["isProblem"]]
    expected = ["?? litter", "tests your checkout", "is hollow", "not found", "prints no number"]
    assert all(part in text for part, text in zip(expected, problems, strict=True)), problems
    assert "bare has no gate" in done.out
    assert (done.code, model.requests) == (1, [])
    assert not (repo / "litter").exists()


def test_bad_usage_is_told_plainly(volery):
    volery.write("PLAN.md", "## A: One\nafter: A")
    assert "runs in a git repository" in volery("plan", "run", "PLAN.md").err
    make_repository(volery.workspace, {"GOOD.md": "## A: One"})
    for arguments, error in {
        ("run", "PLAN.md"): "PLAN.md:2: These tasks wait for each other",
        ("check", "NONE.md"): "Cannot read the plan NONE.md",
        ("run", "GOOD.md", "--pool", "x"): 'There is no account "x"',
        ("status", "x"): 'There is no swarm "x"',
        ("drill",): "needs a pool of 3 accounts",
    }.items():
        done = volery("plan", *arguments)
        assert (done.code, error in done.err) == (2, True), done.err
    for branch, error in {"volery/p": "already has a branch", "volery": "Rename it"}.items():
        git(volery.workspace, "branch", "-M", branch)
        done = volery("plan", "run", "GOOD.md", "--id", "p")
        assert (done.code, error in done.err) == (2, True), done.err


def test_a_gate_names_a_home_that_it_cannot_find(volery):
    volery.configure({"tools": {"shell": {"readable": ["~nobody-at-all/x"]}}})
    lay_out(volery, "## T1: a\ngate: echo 1 passed\n")
    done = volery("plan", "check", "PLAN.md")
    assert (done.code, "tools.shell.readable" in done.out) == (1, True), done.out


@pytest.mark.parametrize("fence", ["```markdown\n{}\n```", "\n````md \r\n{}\r\n````\r\n"])
def test_new_drafts_a_plan_and_overwrites_none(volery, model, fence):
    model.respond = lambda request: fence.format(f"# Draft\n## T1: {request.prompt}")
    make_repository(volery.workspace, {"README": "hi"})

    assert volery("plan", "new", "Add a flag", "--allow", "write").code == 0
    assert volery("plan", "new", "Another").code == 2

    assert (volery.workspace / "PLAN.md").read_text() == "# Draft\n## T1: Add a flag\n"
    assert [{*request.tools} for request in model.requests] == [{"read", "glob", "grep"}]

from tests.support.plans import Cast, landed, lay_out, run_plan, view, write
from tests.support.repository import git, put

PLAN = """\
---
allow: [write, shell, merge]
setup: mkdir .env-dir && echo 'echo "tool of $WHO"' > .env-dir/tool && chmod +x .env-dir/tool
env: {WHO: us, PATH: "$PWD/.env-dir:$PATH"}
gate: tool
---
# Two steps

Be brief.

## T1: First
gate: grep T1 T1.txt

Write the first file.

## T2: Second
after: T1

Write the second file.
"""


def snapshot(repo):
    files = {p: p.read_bytes() for p in repo.rglob("*") if p.is_file() and ".git" not in p.parts}
    index = (repo / ".git/index").read_bytes()
    branches = git(repo, "for-each-ref", "refs/heads/main", "refs/heads/other", "refs/tags")
    return files, index, branches, git(repo, "symbolic-ref", "HEAD")


def test_a_plan_lands_on_its_own_branch_and_leaves_the_checkout_alone(volery, model):
    uses_tool = [("shell", {"command": "{ tool; cat T1.txt; } > T2.txt"})]
    cast = model.respond = Cast(T2=lambda _: uses_tool)
    repo = volery.workspace
    lay_out(volery, PLAN, {".gitignore": ".env-dir\n", "notes": "old"})
    git(repo, "branch", "other")
    put(repo / "notes", "mine, and not committed")
    put(repo / "T1.txt", "mine too")
    before = snapshot(repo)

    done = volery("plan", "run", "PLAN.md", "--id", "p")

    assert done.code == 0, done.err
    assert "Grants: write, shell, merge" in done.err
    assert landed(repo) == ["T1", "T2"]
    assert git(repo, "show", "volery/p:T2.txt") == "tool of us\nT1"
    assert snapshot(repo) == before
    assert git(repo, "branch", "--format=%(refname:short)").split() == ["main", "other", "volery/p"]
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    assert "`grep T1 T1.txt` (seen to fail); `tool` (regression guard)" in done.out
    assert volery("plan", "report", "workspace/p").out == done.out
    (brief,) = cast.heard("T1")
    assert "Write the first file." in brief
    assert "Be brief." in brief
    assert "second" not in brief.lower()
    # The lead is briefed, and then woken for each merge. Dispatch takes no turn.
    assert len(cast.heard("lead")) == 3
    assert volery("plan", "status", "p", "--json").json == view(volery)
    assert view(volery)["lead"]["sessionKey"] is None
    assert volery("ls", "--json").json[0]["kind"] == "plan"


def test_a_turn_may_end_in_silence_once_it_has_acted(volery, model):
    async def taciturn(request):
        reply = await cast(request)
        return "" if reply == "That is all." else reply

    cast, model.respond = Cast(A=lambda s: [write("A.txt", str(s.turn))]), taciturn

    done = run_plan(volery, "## A: One\ngate: grep 1 A.txt")

    assert done.code == 0, done.err
    assert [len(cast.heard(role)) for role in ("A", "lead")] == [2, 2]
    assert volery.summary("p")["failures"] == []

import signal

from tests.support.model_server import Say
from tests.support.plans import (
    ALLOW,
    Cast,
    landed,
    lane,
    lay_out,
    lead,
    run_plan,
    stages,
    view,
    write,
)
from tests.support.repository import git, make_repository, put
from tests.support.volery import PROGRAM, wait_for

GIVE_UP = [("escalate", {"class": "C4", "question": "They cannot both be."})]


def merges_together(scene):
    """Only once both have passed alone."""
    both = all(f"{task}: done" in scene.text for task in "AB")
    if both and not any(message.calls for message in scene.request.messages):
        return [("merge", {"task": task}) for task in "AB"]
    return lead(scene) if both else []


def test_two_tasks_that_break_together_do_not_both_land(volery, model):
    model.respond = Cast(lead=merges_together, B=lambda s: GIVE_UP if s.turn else lane(s))
    plan = "## A: One\ngate: cat A.txt && ! test -e B.txt\n## B: Other\ngate: cat B.txt"

    done = run_plan(volery, plan)

    assert done.code == 3, done.err
    assert "B did not land. Your change breaks the gate of a task that has landed" in done.err
    assert landed(volery.workspace) == ["A"]
    assert git(volery.workspace, "show", "volery/p.B:B.txt") == "B"


def test_a_conflict_goes_back_to_its_lane(volery, model):
    turns = [[write("list", "b\n")], [("read", {"path": "list"})], [write("list", "a\nb\n")]]
    cast = model.respond = Cast(
        lead=merges_together, A=lambda _: [write("list", "a\n")], B=lambda s: turns[s.turn]
    )

    done = run_plan(volery, "## A: One\n## B: Other", files={"list": "\n"})

    assert done.code == 0, done.err
    assert "keeping what both sides mean, in: list" in cast.heard("B")[1]
    assert "=======" in cast.results("B")[1]
    assert "Conflict markers are left" in cast.heard("B")[2]
    assert landed(volery.workspace) == ["A", "B"]
    assert git(volery.workspace, "show", "volery/p:list") == "a\nb"


DIES_AFTER_THE_MOVE = """
import os, signal
from volery.cli import main
from volery.plans.branches import Branch

move = Branch.move

async def move_and_die(*arguments):
    await move(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

Branch.move = move_and_die
main()
"""


def test_a_kill_between_the_move_and_its_record_merges_once_and_pays_once(volery, model):
    cast = model.respond = Cast()
    lay_out(volery, "## A: One\ngate: cat A.txt")
    python = PROGRAM.with_name("python")
    run = ("plan", "run", "PLAN.md", "--id", "p", *ALLOW)
    assert volery.spawn(python, "-c", DIES_AFTER_THE_MOVE, *run).finish().code == -signal.SIGKILL
    assert (landed(volery.workspace), stages(volery)) == (["A"], {"A": "merging"})

    assert volery("resume", "p").code == 0

    assert (landed(volery.workspace), stages(volery)) == (["A"], {"A": "merged"})
    assert [len(cast.heard(role)) for role in ("A", "reviewer", "lead")] == [1, 1, 2]


def test_without_a_grant_nothing_is_spent_written_or_merged(volery, model):
    model.respond = Cast()
    lay_out(volery, "## A: One")

    done = volery("plan", "run", "PLAN.md", "--id", "p")
    assert (done.code, model.requests) == (3, [])
    assert "volery resume p --allow write,shell,merge" in done.err

    done = volery("resume", "p", "--allow", "write")
    assert (done.code, landed(volery.workspace)) == (3, [])
    assert "volery resume p --allow write,merge" in done.err

    git(volery.workspace, "switch", "-q", "volery/p")
    done = volery("resume", "p", "--allow", "write,merge")
    assert (done.code, landed(volery.workspace)) == (3, [])
    assert "volery/p is checked out in" in done.err

    git(volery.workspace, "switch", "-q", "main")
    assert volery("resume", "p").code == 0
    assert landed(volery.workspace) == ["A"]


def test_other_repositories_and_child_plans(volery, model):
    other = make_repository(volery.folder / "other", {"README": "hi"})
    question = {"to": "here", "text": "Which name?"}
    asks = [("ask", question), ("ask", question | {"assumption": "Any."})]
    cast = model.respond = Cast(there=lambda s: [] if s.turn else asks + lane(s))
    plan = "## here: One\n## there: Two\nrepo: ../other\n## sub: Three\nafter: there\nplan: sub.md"
    inner = "---\nallow: [write, merge]\n---\n## X: Inner"

    done = run_plan(volery, plan, files={"sub.md": inner})

    assert done.code == 0, done.err
    assert (sorted(landed(volery.workspace)), landed(other)) == (["here", "sub.X"], ["there"])
    assert "in other/p" in done.out
    assert "there assumes: Any." in done.out
    assert "never waits" in cast.results("there")[0]
    tools = {s.role: s.request.tools for s in reversed(cast.scenes)}
    assert ("shell" in tools["here"], "shell" in tools["sub.X"]) == (True, False)


def test_publishing_needs_its_grant_and_obeys_the_remote_and_the_hooks(volery, model):
    repo, remote, released = volery.workspace, volery.folder / "remote", volery.folder / "released"
    acts = [("tag", {"name": name}) for name in ("v1", "--force", "v2")]
    acts += [("push", {"name": "file:///elsewhere"}), ("push", {}), ("pr", {})]
    acts += [("release", {"name": "v2"})]
    cast = model.respond = Cast(
        lead=lambda s: acts if "Every task has landed" in s.message else lead(s) or [("push", {})]
    )
    release = f"release: '{{ echo \"$VOLERY_NAME\"; cat A.txt; }} > {released}'"
    lay_out(volery, f"---\nallow: [write, merge, push, tag, release]\n{release}\n---\n## A: One")
    git(volery.folder, "init", "-q", "--bare", remote)
    git(repo, "remote", "add", "origin", remote)
    git(repo, "push", "-q", "origin", "main:refs/tags/v1")
    put(repo / ".git/hooks/pre-push", f"#!/bin/sh\ntouch {volery.folder}/hooked")

    done = volery("plan", "run", "PLAN.md", "--id", "p")

    assert done.code == 0, done.err
    results = cast.results("lead")
    assert "Nothing has landed yet" in results[0]
    expected = ["already has the tag v1", "A name has only", "v2", "A name has only"]
    expected += ["volery/p to origin", "unknown_tool", "Done."]
    assert all(part in result for part, result in zip(expected, results[-7:], strict=True)), results
    tip = git(repo, "rev-parse", "volery/p")
    assert git(remote, "rev-parse", "volery/p", "v2^{commit}").split() == [tip, tip]
    assert (volery.folder / "hooked").exists()
    assert released.read_text() == "v2\nA\n"
    assert "already has the tag v1" in done.out.partition("## Failed tries to publish")[2]
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_what_changes_after_the_review_is_kept_and_never_published(volery, model):
    repo, remote = volery.workspace, volery.folder / "remote"

    def meddled_with(scene):
        if "A: done" in scene.message:
            put(volery.home / "swarms/p/work/lane-A-tree/late", "unreviewed")
        if "Every task has landed" not in scene.message:
            return lead(scene)
        return [("push", {})]

    async def respond(request):
        reply = await cast(request)
        if "has commits on volery/p" in "".join(cast.scenes[-1].results[-1:]):
            git(repo, "update-ref", "refs/heads/volery/p", "main")
            return Say(calls=[("push", {})])
        return reply

    cast, model.respond = Cast(lead=meddled_with), respond
    lay_out(volery, "---\nallow: [write, merge, push]\n---\n## A: One")
    git(volery.folder, "clone", "-q", "--bare", repo, remote)
    theirs = git(remote, "commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}")
    git(remote, "branch", "volery/p", theirs)
    git(repo, "remote", "add", "origin", remote)

    done = volery("plan", "run", "PLAN.md", "--id", "p")

    assert done.code == 0, done.err
    assert "has moved since its last review" in cast.results("lead")[-1]
    assert git(remote, "rev-parse", "volery/p") == theirs
    (task,) = view(volery)["tasks"]
    assert "late" not in git(repo, "ls-tree", task["commit"])
    assert git(repo, "show", "volery/p.A:late") == "unreviewed"


def test_a_pull_request_is_the_operators_command_on_what_has_landed(volery, model):
    opened, acts = volery.folder / "opened", [("pr", {"name": "fails"}), ("pr", {"name": "two"})]
    cast = model.respond = Cast(
        lead=lambda s: acts if "Every task has landed" in s.message else lead(s),
        A=lambda s: [*lane(s), ("pr", {})],
    )
    script = f"""
        test "$VOLERY_NAME" = two || {{ echo No such base. >&2; exit 7; }}
        echo $VOLERY_BRANCH $VOLERY_COMMIT $(git branch --show-current) $(cat A.txt) >> {opened}
        echo $GH_TOKEN ${{LAB_KEY:-no key}} >> {opened}
        echo Creating...; echo https://forge.test/pull/1
    """
    volery.env |= {"GH_TOKEN": "mine", "LAB_KEY": "a key of Volery's own"}
    volery.configure({"models": {"providers": {"lab": {"apiKey": None, "apiKeyEnv": "LAB_KEY"}}}})
    plan = "---\nallow: [write, merge, pr]\npr: sh pr.sh | cat\n---\n## A: One"

    done = run_plan(volery, plan, "--json", files={"pr.sh": script})

    assert done.code == 0, done.err
    assert "pr, unconfined: sh pr.sh | cat" in done.err
    assert "unknown_tool" in cast.results("A")[-1]
    assert "failed with status 7" in cast.results("lead")[-2]
    tip = git(volery.workspace, "rev-parse", "volery/p")
    assert opened.read_text() == f"volery/p {tip} volery/p A\nmine no key\n"
    assert view(volery)["published"] == ["PR open https://forge.test/pull/1"]
    assert len(git(volery.workspace, "worktree", "list").splitlines()) == 1


def test_a_publication_that_a_crash_cuts_short_is_not_repeated(volery, model):
    tries = volery.folder / "tries"
    cast = model.respond = Cast(
        lead=lambda s: [("pr", {})] if "Every task has landed" in s.message else lead(s)
    )
    command = f"echo once >> {tries}; sleep 100"
    lay_out(volery, f"---\nallow: [write, merge, pr]\npr: {command}\n---\n## A: One")
    process = volery.start("plan", "run", "PLAN.md", "--id", "p")
    wait_for(lambda: tries.exists() and tries.read_text())
    process.kill()
    process.finish()

    assert volery("resume", "p").code == 0

    assert "outcome_unknown" in cast.results("lead")[-1]
    assert tries.read_text() == "once\n"
    assert len(git(volery.workspace, "worktree", "list").splitlines()) == 1


def test_a_hook_that_refuses_a_commit_sends_the_task_back(volery, model):
    cast = model.respond = Cast(A=lambda s: [write("A.txt", "fine" if s.turn else "TODO")])
    lay_out(volery, "## A: One")
    put(volery.workspace / ".git/hooks/pre-commit", "#!/bin/sh\n! grep TODO A.txt")

    done = volery("plan", "run", "PLAN.md", "--id", "p", *ALLOW)

    assert done.code == 0, done.err
    assert "A hook refused the commit" in cast.heard("A")[1]
    assert git(volery.workspace, "show", "volery/p:A.txt") == "fine"

import asyncio
import itertools
import json
import os
import sys

import pytest

from tests.support.programs import require
from tests.support.repository import git, make_repository, put
from volery.host.confined_git import ConfinedGit
from volery.host.processes import Supervisor
from volery.host.worktrees import WorktreeResult, open_worktree
from volery.records.errors import UsageError


@pytest.fixture
def repo(tmp_path, monkeypatch):
    require("sandbox-exec" if sys.platform == "darwin" else "bwrap")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    files = {"a": "1", "sub/b": "2", ".gitignore": "*.log", "clean": "#!/bin/sh\ncat"}
    files["hooks/pre-commit"] = "#!/bin/sh\necho base > stamp; git add stamp"
    return make_repository(tmp_path / "repo", files)


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work"


@pytest.fixture
def opened(repo, work, tmp_path):
    def opened(name="one", branch="fix", base=None, repo=repo, kind=Supervisor):
        return open_worktree(kind(tmp_path / "lock"), repo, work / name, branch, base)

    return opened


async def test_a_fix_and_its_check_share_a_branch(repo, work, opened):
    put(repo / "a", "uncommitted")
    before = git(repo, "status", "-sb"), (repo / ".git/config").read_text()
    first = await opened()
    assert (first.path / "a").read_text() == "1"
    assert git(first.path, "status", "-sb") == "## fix"
    put(first.path / "new", "x")
    (first.path / "a").unlink()
    result = await first.finish("Fix it")
    assert result == WorktreeResult("fix", git(repo, "rev-parse", "fix"))
    assert await first.finish("Again") == result
    assert git(repo, "show", "--name-status", "--format=%s", "fix") == "Fix it\n\nD\ta\nA\tnew"

    second = await opened("two")
    assert (second.path / "new").read_text() == "x"
    assert await second.finish("Check") == WorktreeResult("fix", result.head)
    assert not any(path.is_dir() for path in work.iterdir())
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    assert (git(repo, "status", "-sb"), (repo / ".git/config").read_text()) == before
    git(repo, "fsck", "--strict")


async def test_a_record_of_the_first_release_is_taken_up(repo, work, opened):
    head = git(repo, "rev-parse", "main")
    result = {"branch": "fix", "head": head, "changed": False}
    record = {"branch": "fix", "base": head, "start": head, "ready": True, "result": result}
    put(work / "one.json", json.dumps(record))
    assert ((await opened()).path / "a").read_text() == "1"


async def test_a_subfolder_and_a_base(repo, work, opened):
    git(repo, "commit", "--allow-empty", "-qm", "Later")
    tree = await opened(base="HEAD~", repo=repo / "sub")
    assert tree.path == work / "one/sub"
    assert (await tree.finish("")).head == git(repo, "rev-parse", "HEAD~")


async def test_mistakes_are_named(repo, work, opened, tmp_path):
    put(work / "full/keep", "x")
    for arguments, said in [
        ({"repo": tmp_path}, "needs a git repository"),
        ({"branch": "a..b"}, "not a valid name"),
        ({"branch": "--force"}, "not a valid name"),
        ({"base": "--all"}, "is not a commit"),
        ({"name": "full"}, "not empty"),
        ({"branch": "main"}, "already (checked out|used)"),
    ]:
        with pytest.raises(UsageError, match=said):
            await opened(**arguments)
    assert git(repo, "branch") == "* main"


async def test_many_at_once(repo, opened):
    async def child(n):
        tree = await opened(f"c{n}", f"fix/{n}")
        put(tree.path / "a", f"by {n}")
        return await tree.finish("Fix")

    for n, result in enumerate(await asyncio.gather(*map(child, range(6)))):
        assert (result.problem, git(repo, "show", f"fix/{n}:a")) == (None, f"by {n}")


async def test_a_crash_after_any_command_loses_nothing(repo, work, opened):
    class Crash(BaseException):
        pass

    class Crashing(Supervisor):
        async def run(self, argv, **options):
            done = await super().run(argv, **options)
            changes = {"worktree", "read-tree", "commit", "fetch"} & {*" ".join(argv).split()}
            if changes and next(steps) == step:
                raise Crash
            return done

    for step in itertools.count():
        steps, name = itertools.count(), f"s{step}"
        try:
            tree = await opened(name, name, kind=Crashing)
            put(tree.path / "new", "work")
            await tree.finish("Fix")
            break
        except Crash:
            was_written = step >= 2
        tree = await opened(name, name)
        assert (tree.path / "new").exists() == was_written
        put(tree.path / "new", "work")
        result = await tree.finish("Fix")
        assert (result.problem, tree.path.exists()) == (None, False)
        assert git(repo, "log", "--name-status", "--format=", f"main..{name}") == "A\tnew"
    assert step == 5


async def test_hooks_run_as_they_stand_in_the_base(repo, opened):
    git(repo, "config", "core.hooksPath", "hooks")
    for name in ("one", "two"):
        tree = await opened(name)
        put(tree.path / "hooks/pre-commit", f"#!/bin/sh\necho {name} > stamp; git add stamp")
        assert (await tree.finish("Fix")).problem is None
        assert git(repo, "show", "fix:stamp") == "base"
    assert git(repo, "branch", "--format=%(refname:short)") == "fix\nmain"


async def test_a_refusing_hook_loses_no_work(repo, opened):
    put(repo / "check", "#!/bin/sh\nrm new; echo lint failed; exit 1")
    (repo / ".git/hooks/pre-commit").symlink_to("../../check")
    tree = await opened()
    put(tree.path / "new", "work")
    result = await tree.finish("Fix")
    assert "lint failed" in result.problem
    assert git(repo, "show", f"{result.branch}:new") == "work"
    assert git(repo, "rev-parse", "fix") == git(repo, "rev-parse", "main")


async def test_nothing_runs_unconfined(repo, opened, tmp_path):
    escape = f"#!/bin/sh\ntouch {tmp_path}/escaped {repo}/.git/objects/escaped\n"
    for hook in ("post-checkout", "pre-commit", "post-commit", "reference-transaction"):
        put(repo / ".git/hooks" / hook, escape + "true")
    git(repo, "config", "filter.f.clean", "./clean")
    git(repo, "config", "filter.f.smudge", "./clean")
    tree = await opened()
    nested = make_repository(tree.path / "nested", {"n": "1"})
    git(nested, "config", "core.fsmonitor", str(tree.path / "clean"))
    put(tree.path / "clean", escape + "tr a-z A-Z")
    put(tree.path / ".gitattributes", "z filter=f")
    put(tree.path / "z", "filtered")
    put(tree.path / ".git", f"gitdir: {nested}/.git")
    assert (await tree.finish("Fix")).problem is None
    await opened("two")
    assert git(repo, "show", "fix:z") == "FILTERED"
    assert list(tmp_path.rglob("escaped")) == []


async def test_what_git_does_not_hold_is_set_aside(work, opened):
    tree = await opened()
    put(tree.path / "sub/report.log", "work")
    make_repository(tree.path / "nested", {"n": "work"})
    await tree.finish("Fix")
    (kept,) = work.glob("one.leftovers-*")
    assert sorted(path.name for path in kept.iterdir()) == ["nested", "sub"]
    assert (kept / "sub/report.log").read_text() == (kept / "nested/n").read_text() == "work"


async def test_the_folder_stays_if_git_cannot_commit(opened):
    tree = await opened()
    put(tree.path / "nested/n", "work")
    git(tree.path / "nested", "init", "-q")
    assert str(tree.path) in (await tree.finish("Fix")).problem
    assert (tree.path / "nested/n").exists()


async def test_a_commit_that_is_cut_short_can_be_made_again(repo, opened, monkeypatch):
    worktree = await opened()
    put(worktree.path / "new", "x")
    os.utime(worktree.path / "new", (1, 1))  # old enough for git to trust its index
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(ConfinedGit, "publish", None)
        await worktree.commit("First")

    result = await worktree.commit("Again")

    assert git(repo, "show", f"{result.head}:new") == "x"
    assert git(worktree.path, "status", "--short") == ""

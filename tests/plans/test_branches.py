import asyncio

import pytest

from tests.support.repository import git, make_repository
from volery.host.git import Repository
from volery.host.processes import MAX_OUTPUT_BYTES, Supervisor
from volery.plans.branches import Branch


@pytest.fixture
async def branch(tmp_path):
    repo = make_repository(tmp_path / "repo", {"a": "1"})
    return Branch(await Repository.around(Supervisor(tmp_path / "lock"), repo), "volery/p")


async def test_a_branch_moves_only_from_where_it_was_seen(branch):
    base = await branch.tip("main")
    first, second = [await branch.commit("main^{tree}", name, base) for name in "AB"]
    assert [await branch.move(base, commit) for commit in (first, second)] == [True, False]
    assert await branch.tip("main") == first


async def test_no_path_is_left_out_of_a_change_however_many_there_are(branch):
    repo = branch.git.folder
    tree, names = git(repo, "rev-parse", "main^{tree}"), [f"{n:x<200}" for n in range(25)]
    for _ in range(3):
        tree = git(repo, "mktree", input="".join(f"040000 tree {tree}\t{n}\n" for n in names))

    change = await branch.change("main", await branch.commit(tree, "Many", "main"))

    assert sum(map(len, change.paths)) > MAX_OUTPUT_BYTES
    assert len(change.paths) == len(names) ** 3 + 1


async def test_a_lock_that_another_git_holds_for_a_moment_is_waited_for(branch):
    base = await branch.tip("main")
    commit = await branch.commit("main^{tree}", "A", base)
    (lock := branch.repository.metadata / f"{branch.ref}.lock").touch()
    asyncio.get_running_loop().call_later(0.5, lock.unlink)
    assert await branch.move(base, commit)

import pytest

from tests.support.repository import git, make_repository, put
from volery.host.checkouts import inspect_checkout
from volery.host.processes import Supervisor
from volery.records.handoffs import Checkout


@pytest.fixture
def inspect(tmp_path):
    return lambda folder, *hidden: inspect_checkout(Supervisor(tmp_path / "lock"), folder, hidden)


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "repo", {"kept": "1", "gone": "1", ".gitignore": "*.log"})


async def test_outside_git_all_is_empty(inspect, tmp_path):
    assert await inspect(tmp_path) == Checkout()


async def test_every_uncommitted_path_is_seen(inspect, repo):
    (repo / "gone").unlink()
    (repo / "link").symlink_to("nowhere")
    for name in ("kept", "sub/ö x\n.txt", "ignored.log"):
        put(repo / name, "2")
    before = await inspect(repo)
    assert list(before.dirty) == ["gone", "kept", "link", "sub/ö x\n.txt"]
    assert (before.repo, before.root, before.branch) == ("repo", str(repo), "main")
    put(repo / "kept", "3")
    after = await inspect(repo)
    assert [path for path in after.dirty if after.dirty[path] != before.dirty[path]] == ["kept"]


async def test_nothing_is_told_of_what_a_child_cannot_see(inspect, repo):
    for name in ("kept", "sub/new", "sub/state/work/file"):
        put(repo / name, "2")
    assert list((await inspect(repo / "sub", repo / "sub/state")).dirty) == ["sub/new"]
    assert await inspect(repo / "sub/state/work", repo / "sub/state") == Checkout()


async def test_pushed_means_that_the_upstream_has_the_head(inspect, repo):
    git(repo, "checkout", "-qb", "work", "--track", "main")
    assert (await inspect(repo)).pushed
    git(repo, "commit", "--allow-empty", "-qm", "More")
    assert not (await inspect(repo)).pushed


async def test_no_filter_runs_on_a_changed_file(inspect, repo, tmp_path):
    git(repo, "config", "filter.Own.clean", f"touch {tmp_path / 'ran'}; cat")
    git(repo, "config", "filter.Own.required", "true")
    put(repo / ".gitattributes", "* filter=Own")
    put(repo / "kept", "2")
    assert "kept" in (await inspect(repo)).dirty
    assert not (tmp_path / "ran").exists()

"""A plan's branch in one repository. It moves only by compare-and-swap, and needs no checkout."""

from dataclasses import dataclass

from volery.host.git import Git, Repository
from volery.records.errors import UsageError

_COMPARE = ("diff-tree", "-r", "--no-renames")
_DIFF_BYTES = 8 << 20
RECENT_COMMITS = 25
"""The gates of so many run again. Those of all would cost the square of a plan's size."""


def branch_of(plan: str, task: str | None = None) -> str:
    return f"volery/{plan}.{task}" if task else f"volery/{plan}"


@dataclass(frozen=True, slots=True)
class Change:
    """What would land."""

    onto: str
    head: str
    paths: dict[str, bool]
    """For each path that differs, whether it was there before."""
    recent: frozenset[str]
    """The last commits up to `onto`."""


class Branch:
    def __init__(self, repository: Repository, name: str) -> None:
        self.repository, self.git = repository, repository.git
        self.name, self.ref = name, f"refs/heads/{name}"

    async def tip(self, last_known: str) -> str:
        """Makes the branch if it is not there."""
        if not (tip := await self.git.commit_of(self.ref)):
            await self._swap("", last_known)
        return tip or await self.git("rev-parse", "--verify", self.ref)

    async def holds(self, commit: str, within: str) -> bool:
        return await self.git.maybe("merge-base", "--is-ancestor", commit, within) is not None

    async def combine(self, head: str, tip: str) -> tuple[str, list[str]]:
        """The tree of both together, and the paths in which it has conflicts."""
        listing = ("--write-tree", "--name-only", "--no-messages", "-z")
        tree, *conflicts = (await self.git("merge-tree", *listing, head, tip, also=1)).split("\0")
        if not tree:
            raise UsageError(f"git cannot merge {self.name} with {head}.")
        return tree, [*filter(None, conflicts)]

    async def commit(self, tree: str, message: str, *parents: str) -> str:
        author, lineage = await self.git.identity(), (f"-p{parent}" for parent in parents)
        return await self.git(*author, "commit-tree", *lineage, "-m", message, tree)

    async def change(self, onto: str, head: str) -> Change:
        words = (await self.git(*_COMPARE, onto, head, "--name-status", "-z")).split("\0")
        paths = {path: how != "A" for how, path in zip(words[::2], words[1::2], strict=False)}
        recent = await self.git("rev-list", f"--max-count={RECENT_COMMITS}", onto)
        return Change(onto, head, paths, frozenset(recent.split()))

    async def diff(self, change: Change) -> str:
        return await self.git(*_COMPARE, change.onto, change.head, "--patch", limit=_DIFF_BYTES)

    async def move(self, old: str, new: str) -> bool:
        """False if the branch is no longer at `old`."""
        checkouts = await self.git("for-each-ref", "--format=%(worktreepath)", self.ref)
        if checkouts:
            raise UsageError(f"{self.name} is checked out in {checkouts}. Switch away from it.")
        return await self._swap(old, new)

    async def _swap(self, old: str, new: str) -> bool:
        try:
            await self.git("update-ref", self.ref, new, old)
        except UsageError:
            if (await self.git.commit_of(self.ref) or "") == old:
                raise
            return False
        return True


async def base_of(git: Git, name: str) -> str:
    """Where a new plan's branch starts."""
    if not (base := await git.commit_of("HEAD")):
        raise UsageError(f"{git.folder} has no commit yet.")
    if await git.commit_of(f"refs/heads/{name}"):
        raise UsageError(f"{git.folder} already has a branch {name}. Choose another --id.")
    if await git.commit_of("refs/heads/volery"):
        raise UsageError(f"{git.folder} has a branch volery, so git cannot make {name}. Rename it.")
    if await git.maybe("merge-tree", "--write-tree", base, base) is None:
        raise UsageError("Plans need git 2.38 or later.")
    return base

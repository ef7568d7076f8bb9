"""A plan's branch in one repository. It moves only by compare-and-swap, and needs no checkout."""

from dataclasses import dataclass
from pathlib import Path

from volery.host.git import IDENTITY, Git
from volery.records.errors import UsageError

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
    diff: str
    recent: frozenset[str]
    """The last commits up to `onto`."""


@dataclass(frozen=True, slots=True)
class Branch:
    git: Git
    name: str
    metadata: Path
    identity: tuple[str, ...]

    @classmethod
    async def find(cls, git: Git, name: str) -> "Branch":
        metadata = (git.folder / await git("rev-parse", "--git-common-dir")).resolve()
        settings = await git.settings()
        pairs = [("-c", f"{key}={value}") for key, value in IDENTITY.items() if key not in settings]
        return cls(git, name, metadata, tuple(word for pair in pairs for word in pair))

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.name}"

    async def tip(self, last_known: str) -> str:
        """Makes the branch if it is not there."""
        if tip := await self.git.commit_of(self.ref):
            return tip
        await self.git.maybe("update-ref", self.ref, last_known, "")
        return await self.git("rev-parse", "--verify", self.ref)

    async def holds(self, commit: str, within: str) -> bool:
        return await self.git.maybe("merge-base", "--is-ancestor", commit, within) is not None

    async def combine(self, head: str, tip: str) -> tuple[str, list[str]]:
        """A merge of `tip` into `head`, and the paths in which it has conflicts."""
        if await self.holds(tip, head):
            return head, []
        listing = ("--write-tree", "--name-only", "--no-messages", "-z")
        tree, *conflicts = (await self.git("merge-tree", *listing, head, tip, also=1)).split("\0")
        if not tree:
            raise UsageError(f"git cannot merge {self.name} with {head}.")
        return await self.commit(tree, f"Merge {self.name}", head, tip), [*filter(None, conflicts)]

    async def commit(self, tree: str, message: str, *parents: str) -> str:
        lineage = (word for parent in parents for word in ("-p", parent))
        return await self.git(*self.identity, "commit-tree", *lineage, "-m", message, tree)

    async def change(self, onto: str, head: str) -> Change:
        compare = ("diff-tree", "-r", "--no-renames", onto, head)
        words = (await self.git(*compare, "--name-status", "-z")).split("\0")
        paths = {path: how != "A" for how, path in zip(words[::2], words[1::2], strict=False)}
        recent = await self.git("rev-list", f"--max-count={RECENT_COMMITS}", onto)
        diff = await self.git(*compare, "--patch")
        return Change(onto, head, paths, diff, frozenset(recent.split()))

    async def move(self, old: str, new: str) -> bool:
        """False if the branch is no longer at `old`."""
        checkouts = await self.git("for-each-ref", "--format=%(worktreepath)", self.ref)
        if checkouts:
            raise UsageError(f"{self.name} is checked out in {checkouts}. Switch away from it.")
        try:
            await self.git("update-ref", self.ref, new, old)
        except UsageError:
            if await self.git.commit_of(self.ref) == old:
                raise
            return False
        return True


async def base_of(git: Git, name: str) -> str:
    """Where a new plan's branch starts."""
    if not (base := await git.commit_of("HEAD")):
        raise UsageError(f"{git.folder} has no commit yet.")
    if await git.commit_of(f"refs/heads/{name}"):
        raise UsageError(f"{git.folder} already has a branch {name}. Choose another --id.")
    if await git.maybe("merge-tree", "--write-tree", base, base) is None:
        raise UsageError("Plans need git 2.38 or later.")
    return base

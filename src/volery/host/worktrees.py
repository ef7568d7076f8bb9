"""A git worktree for one child. Whatever happens, the child's work is kept."""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from volery.host.confined_git import ConfinedGit, confined_git
from volery.host.git import Repository, repository_lock
from volery.host.processes import Supervisor
from volery.records.atomic import write_atomically
from volery.records.base import Record
from volery.records.errors import UsageError


class WorktreeResult(Record):
    branch: str
    """Holds the work. It is a side branch if a hook refused the commit."""
    head: str
    problem: str | None = None


class _Progress(Record):
    """Kept beside the folder, where the child cannot write."""

    branch: str
    base: str
    start: str
    ready: bool = False
    """The checkout is whole, so the folder may hold work."""
    result: WorktreeResult | None = None
    """The work is committed, so a file that is missing was not deleted by the child."""


async def open_worktree(
    supervisor: Supervisor, repo: Path, folder: Path, branch: str, base: str | None = None
) -> "Worktree":
    """Makes the worktree in `folder`, or takes it up again. An existing branch is continued."""
    try:
        repository = await Repository.around(supervisor, repo)
    except UsageError as error:
        raise UsageError(
            f"A worktree needs a git repository, and {repo} is none: {error}"
        ) from None
    git, base = repository.git, base or "HEAD"

    async def find_base() -> str:
        if "\0" in branch or await git.maybe("check-ref-format", "--branch", branch) != branch:
            raise UsageError(f"{branch!r} is not a valid name for a branch.")
        if "\0" in base or (commit := await git.commit_of(base)) is None:
            raise UsageError(f"The base {base!r} is not a commit in {repo}.")
        return commit

    return await Worktree(repository, folder, branch).open(find_base)


class Worktree:
    _progress: _Progress

    def __init__(self, repository: Repository, folder: Path, branch: str) -> None:
        self._git, self._metadata = repository.git, repository.metadata
        self.folder, self.branch = folder.resolve(), branch
        self.path = self.folder / repository.prefix
        """The child's workspace."""
        self._record = Path(f"{self.folder}.json")

    async def open(self, find_base: Callable[[], Awaitable[str]]) -> Self:
        """Only a new worktree asks for the commit to start from."""
        try:
            if self._record.exists():
                self._progress = msgspec.json.decode(self._record.read_bytes(), type=_Progress)
                await self._take_up()
            else:
                await self._begin(await find_base())
            if not self.path.resolve().is_relative_to(self.folder):
                raise UsageError(
                    f"On the branch {self.branch}, {self.path} leads out of the worktree."
                )
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot make a worktree in {self.folder}: {error}") from None
        return self

    async def finish(self, message: str) -> WorktreeResult:
        """Commits the changes and removes the folder. If it cannot commit, the folder stays."""
        result = self._progress.result
        try:
            if result is None:
                result = await self.commit(message)
                self._save(replace(self._progress, result=result))
            await self._remove(result.head)
        except (UsageError, OSError) as error:
            result = result or WorktreeResult(self.branch, self._progress.start)
            return replace(result, problem=f"The work stays in {self.folder}: {error}")
        return result

    async def commit(self, message: str) -> WorktreeResult:
        """Commits the changes so far, and keeps the folder for more."""
        tip = await self._tip() or self._progress.start
        async with self._confined(tip, self._index()) as git:
            result = await self._commit(git, tip, message)
            if not result.problem:  # only now does the repository have all that the index names
                shutil.copy2(git.file("index"), self._index())
            return result

    async def advance(self, head: str, to: str) -> None:
        """From the committed `head` to a descendant of it."""
        # Files first: were the branch ahead of them, the next commit would undo what it gained.
        await self._show(to, self._index())
        await self._git("update-ref", f"refs/heads/{self.branch}", to, head)

    async def discard(self) -> None:
        """For work that is committed, where what git ignores is of no worth."""
        self._save(replace(self._progress, ready=False))
        async with repository_lock(self._metadata):
            self._unregister()
        await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)
        self._record.unlink(missing_ok=True)

    async def _begin(self, base: str) -> None:
        if any(self.folder.glob("*")):
            raise UsageError(f"{self.folder} is not empty, so it cannot become a worktree.")
        tip = await self._tip()
        await self._check_out(_Progress(self.branch, base, tip or base), tip)

    async def _take_up(self) -> None:
        progress = self._progress
        if progress.branch != self.branch:
            raise UsageError(f"{self.folder} is the worktree of the branch {progress.branch}.")
        if progress.result:
            await self._remove(progress.result.head)
        if progress.result or not progress.ready or not self.folder.exists():
            await self._check_out(replace(progress, ready=False, result=None), await self._tip())

    async def _check_out(self, progress: _Progress, tip: str | None) -> None:
        self._save(progress)
        await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)
        async with repository_lock(self._metadata):
            self._unregister()
            where = (self.branch,) if tip else (progress.start, "-b", self.branch)
            await self._git("worktree", "add", "-q", "--no-checkout", str(self.folder), *where)
        try:
            await self._show(tip or progress.start)
        except BaseException:
            self._unregister()  # or the branch would stay taken
            raise
        self._save(replace(progress, ready=True))

    async def _show(self, commit: str, index: Path | None = None) -> None:
        async with self._confined(commit, index) as git:
            await git("read-tree", "--reset", "-u", commit)
            shutil.copy2(git.file("index"), self._index())

    async def _commit(self, git: ConfinedGit, tip: str, message: str) -> WorktreeResult:
        hooks = await git.hooks_of(self._progress.base)
        message = message.replace("\0", "").strip() or "Keep a child's changes"
        commit = ("commit", "--quiet", "--file=-")
        trees = await git.chain(
            ("add", "--all"),
            (*commit, "--allow-empty"),
            git.bundling(tip),
            ("rev-parse", "HEAD^{tree}", f"{tip}^{{tree}}"),
            input=message,
        )
        tree, _, old_tree = trees.partition("\n")
        if tree == old_tree:
            return WorktreeResult(self.branch, tip)
        if hooks is None:
            return WorktreeResult(self.branch, await self._publish(git, self.branch))

        # Put the work somewhere safe before a hook can touch it.
        aside = f"{self.branch}-refused-{tree[:8]}"
        saved = await self._publish(git, aside)
        try:
            await git("reset", "--soft", tip)
            await git.chain(commit, git.bundling(tip), input=message, hooks=hooks)
            head = await self._publish(git, self.branch)
        except UsageError as error:
            problem = f"A hook refused the commit, so the work is on {aside}. {error}"
            return WorktreeResult(aside, saved, problem)
        await self._git.maybe("update-ref", "-d", f"refs/heads/{aside}", saved)
        return WorktreeResult(self.branch, head)

    async def _publish(self, git: ConfinedGit, branch: str) -> str:
        async with repository_lock(self._metadata):
            await git.publish(branch, force=branch != self.branch)
        return await self._git("rev-parse", f"refs/heads/{branch}")

    async def _remove(self, head: str) -> None:
        """Deletes only what `head` holds. Ignored files and nested repositories are set aside."""
        if self.folder.exists():
            async with self._confined(head) as git:
                with suppress(UsageError):  # a hook changed a file, so all of them are set aside
                    await git("reset")
                    await git("read-tree", "-m", "-u", "HEAD", await git("mktree"))
            await asyncio.to_thread(_clear, self.folder)
        async with repository_lock(self._metadata):
            self._unregister()

    def _confined(
        self, head: str, index: Path | None = None
    ) -> AbstractAsyncContextManager[ConfinedGit]:
        return confined_git(self._git, self._metadata, self.folder, head, index)

    async def _tip(self) -> str | None:
        return await self._git.commit_of(f"refs/heads/{self.branch}")

    def _registrations(self) -> list[Path]:
        """Found from the repository's side, as the `.git` file lies within the child's reach."""
        found, stem = [], re.split(r"[^a-zA-Z0-9-]", self.folder.name)[0]  # git names it after that
        for link in self._metadata.glob(f"worktrees/{stem}*/gitdir"):
            with suppress(FileNotFoundError):
                target = os.path.normpath(link.parent / os.fsdecode(link.read_bytes().strip()))
                if Path(target).parent == self.folder:
                    found.append(link.parent)
        return found

    def _index(self) -> Path:
        if not (registrations := self._registrations()):
            raise UsageError(f"{self.folder} is no longer a worktree of {self._git.folder}.")
        return registrations[0] / "index"

    def _unregister(self) -> None:
        """`git worktree remove` would run in the child's files, and `prune` touches others'."""
        for registration in self._registrations():
            shutil.rmtree(registration)

    def _save(self, progress: _Progress) -> None:
        write_atomically(self._record, msgspec.json.encode(progress))
        self._progress = progress


def _clear(folder: Path) -> None:
    with suppress(OSError):
        (folder / ".git").unlink()
    if any(files for _, _, files in os.walk(folder)):
        folder.replace(tempfile.mkdtemp(prefix=f"{folder.name}.leftovers-", dir=folder.parent))
    else:
        shutil.rmtree(folder)

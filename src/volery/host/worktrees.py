"""A git worktree for one child. Whatever happens, the child's work is kept."""

import asyncio
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from volery.host.confined_git import ConfinedGit, confined_git
from volery.host.git import Git, repository_lock
from volery.host.processes import Supervisor
from volery.records.atomic import write_atomically
from volery.records.base import Record
from volery.records.errors import UsageError


class WorktreeResult(Record):
    branch: str
    """Holds the work. It is a side branch if a hook refused the commit."""
    head: str
    changed: bool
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
    git = Git(supervisor, repo)
    try:
        found = await git("rev-parse", "--git-common-dir", "--show-prefix")
    except UsageError as error:
        raise UsageError(
            f"A worktree needs a git repository, and {repo} is none: {error}"
        ) from None
    metadata, _, prefix = found.partition("\n")
    folder = folder.resolve()
    worktree = Worktree(folder / prefix, branch, folder, git, (repo / metadata).resolve())
    try:
        await worktree._open(base or "HEAD")
    except OSError as error:
        raise UsageError(f"Cannot make a worktree in {folder}: {error}") from None
    return worktree


@dataclass(frozen=True, slots=True)
class Worktree:
    path: Path
    """The child's workspace."""
    branch: str
    folder: Path
    _git: Git
    _metadata: Path

    async def finish(self, message: str) -> WorktreeResult:
        """Commits the changes and removes the folder. If it cannot commit, the folder stays."""
        progress = self._load()
        assert progress is not None
        try:
            if progress.result is None:
                progress.result = await self._commit(progress, message)
                self._save(progress)
            await self._remove(progress.result.head)
        except (UsageError, OSError) as error:
            problem = f"The work stays in {self.folder}: {error}"
            result = progress.result or WorktreeResult(self.branch, progress.start, changed=True)
            return msgspec.structs.replace(result, problem=problem)
        return progress.result

    async def commit(self, message: str) -> WorktreeResult:
        """Commits the changes so far, and keeps the folder for more."""
        progress = self._load()
        assert progress is not None
        return await self._commit(progress, message)

    async def advance(self, head: str, to: str) -> None:
        """From the committed `head` to a descendant of it."""
        # Files first: were the branch ahead of them, the next commit would undo what it gained.
        async with confined_git(self._git, self._metadata, self.folder, head, self._index()) as git:
            await git("read-tree", "--reset", "-u", to)
            shutil.copy2(git.file("index"), self._index())
        await self._git("update-ref", f"refs/heads/{self.branch}", to, head)

    async def discard(self) -> None:
        """For work that is committed, where what git ignores is of no worth."""
        if progress := self._load():
            self._save(msgspec.structs.replace(progress, ready=False))
        async with repository_lock(self._metadata):
            self._unregister()
        await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)
        Path(f"{self.folder}.json").unlink(missing_ok=True)

    async def _open(self, base: str) -> None:
        progress = self._load() or await self._begin(base)
        if progress.branch != self.branch:
            raise UsageError(f"{self.folder} is the worktree of the branch {progress.branch}.")
        if progress.result is not None:
            await self._remove(progress.result.head)
        if progress.result is not None or not progress.ready or not self.folder.exists():
            self._save(_Progress(self.branch, progress.base, progress.start))
            await self._check_out(progress.start)
            self._save(_Progress(self.branch, progress.base, progress.start, ready=True))
        if not self.path.resolve().is_relative_to(self.folder):
            raise UsageError(f"On the branch {self.branch}, {self.path} leads out of the worktree.")
        self.path.mkdir(parents=True, exist_ok=True)

    async def _begin(self, base: str) -> _Progress:
        name = self.branch
        if "\0" in name or await self._git.maybe("check-ref-format", "--branch", name) != name:
            raise UsageError(f"{name!r} is not a valid name for a branch.")
        if "\0" in base or (commit := await self._git.commit_of(base)) is None:
            raise UsageError(f"The base {base!r} is not a commit in {self._git.folder}.")
        if any(self.folder.glob("*")):
            raise UsageError(f"{self.folder} is not empty, so it cannot become a worktree.")
        return _Progress(name, commit, await self._tip() or commit)

    async def _check_out(self, start: str) -> None:
        await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)
        async with repository_lock(self._metadata):
            self._unregister()
            head = await self._tip()
            where = (self.branch,) if head else (start, "-b", self.branch)
            await self._git("worktree", "add", "-q", "--no-checkout", str(self.folder), *where)
        try:
            async with confined_git(self._git, self._metadata, self.folder, head or start) as git:
                await git("read-tree", "--reset", "-u", "HEAD")
                shutil.copy2(git.file("index"), self._index())
        except BaseException:
            self._unregister()  # or the branch would stay taken
            raise

    async def _commit(self, progress: _Progress, message: str) -> WorktreeResult:
        tip = await self._tip() or progress.start
        async with confined_git(self._git, self._metadata, self.folder, tip, self._index()) as git:
            result = await self._commit_in(git, progress, tip, message)
            if not result.problem:  # only now does the repository have all that the index names
                shutil.copy2(git.file("index"), self._index())
            return result

    async def _commit_in(
        self, git: ConfinedGit, progress: _Progress, tip: str, message: str
    ) -> WorktreeResult:
        hooks = await git.hooks_of(progress.base)
        await git("add", "--all")
        tree = await git("write-tree")
        if tree == await self._git("rev-parse", f"{tip}^{{tree}}"):
            return WorktreeResult(self.branch, tip, tip != progress.start)
        commit = ("commit", "--quiet", "--file=-")
        message = message.replace("\0", "").strip() or "Keep a child's changes"
        await git(*commit, input=message)
        if hooks is None:
            return WorktreeResult(self.branch, await self._publish(git, tip, self.branch), True)

        # Put the work somewhere safe before a hook can touch it.
        aside = f"{self.branch}-refused-{tree[:8]}"
        saved = await self._publish(git, tip, aside)
        try:
            await git("reset", "--soft", tip)
            await git(*commit, input=message, hooks=hooks)
            head = await self._publish(git, tip, self.branch)
        except UsageError as error:
            problem = f"A hook refused the commit, so the work is on {aside}. {error}"
            return WorktreeResult(aside, saved, True, problem)
        await self._git.maybe("update-ref", "-d", f"refs/heads/{aside}", saved)
        return WorktreeResult(self.branch, head, True)

    async def _publish(self, git: ConfinedGit, since: str, branch: str) -> str:
        async with repository_lock(self._metadata):
            await git.publish(since, branch, force=branch != self.branch)
        return await self._git("rev-parse", f"refs/heads/{branch}")

    async def _remove(self, head: str) -> None:
        """Deletes only what `head` holds. Ignored files and nested repositories are set aside."""
        if self.folder.exists():
            async with confined_git(self._git, self._metadata, self.folder, head) as git:
                with suppress(UsageError):  # a hook changed a file, so all of them are set aside
                    await git("reset")
                    await git("read-tree", "-m", "-u", "HEAD", await git("mktree"))
            await asyncio.to_thread(_clear, self.folder)
        async with repository_lock(self._metadata):
            self._unregister()

    async def _tip(self) -> str | None:
        return await self._git.commit_of(f"refs/heads/{self.branch}")

    def _registrations(self) -> list[Path]:
        """Found from the repository's side, as the `.git` file lies within the child's reach."""
        found = []
        for link in self._metadata.glob("worktrees/*/gitdir"):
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

    def _load(self) -> _Progress | None:
        with suppress(FileNotFoundError):
            return msgspec.json.decode(Path(f"{self.folder}.json").read_bytes(), type=_Progress)
        return None

    def _save(self, progress: _Progress) -> None:
        write_atomically(Path(f"{self.folder}.json"), msgspec.json.encode(progress))


def _clear(folder: Path) -> None:
    with suppress(OSError):
        (folder / ".git").unlink()
    if any(files for _, _, files in os.walk(folder)):
        folder.replace(tempfile.mkdtemp(prefix=f"{folder.name}.leftovers-", dir=folder.parent))
    else:
        shutil.rmtree(folder)

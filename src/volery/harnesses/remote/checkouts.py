"""Keeps a worker's copy of a child's checkout and the gateway's own alike.

The gateway's is the one that counts: it is committed, gated and handed on as a local child's is.
"""

import asyncio
import hashlib
import os
import secrets
import shutil
import socket
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from volery.harnesses.remote.wire import MAX_MESSAGE_BYTES, Source, check_size
from volery.host.confined_git import ConfinedGit, confined_git
from volery.host.git import Git, git_program, repository_lock
from volery.host.processes import Supervisor
from volery.host.worktrees import open_worktree
from volery.records.errors import UsageError

_LATEST = "refs/latest"


@dataclass(frozen=True, slots=True)
class Checkout:
    git: Git
    folder: Path
    metadata: Path
    index: Path
    head: str
    prefix: str

    @classmethod
    async def around(cls, workspace: Path, supervisor: Supervisor) -> "Checkout":
        found = await Git(supervisor, workspace)(
            *("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"),
            *("--git-path", "index", "HEAD", "--show-prefix"),
        )
        folder, metadata, index, head, prefix = found.split("\n")
        git = Git(supervisor, Path(metadata))
        return cls(git, Path(folder), Path(metadata), Path(index), head, prefix)

    async def source(self) -> Source:
        project = hashlib.sha256(os.fsencode(f"{socket.gethostname()}:{self.metadata}"))
        return Source(project.hexdigest(), self.head, self.prefix, await self.changes())

    async def pack(self, have: str | None) -> bytes:
        """The head commit with no history, and those of its files that `have` lacks."""
        wanted = f"--shallow {self.head}\n{self.head}\n"
        if have and await self.git.commit_of(have):
            wanted += f"^{have}^{{tree}}\n"
        return await _pipe(self.git, wanted.encode(), "pack-objects", "--revs", "--stdout", "-q")

    async def changes(self) -> bytes:
        """A patch from the head commit to the files as they are."""
        async with self._confined() as git:
            diff = ("diff-index", "--cached", "--binary", f"--output={git.scratch}/patch", "HEAD")
            await git.chain(("add", "--all"), diff)
            patch = git.file("patch")
            check_size(patch.stat().st_size)
            return patch.read_bytes()

    async def impose(self, changes: bytes) -> None:
        """Makes the files what `changes` says, whatever they were. So it is safe to repeat."""
        async with self._confined() as git:
            patch = git.scratch / "patch"
            patch.write_bytes(changes)
            wanted = await git.chain(
                ("read-tree", "--reset", "HEAD"),
                *([("apply", "--cached", str(patch))] if changes else []),
                ("write-tree",),
            )
            await git.chain(("add", "--all"), ("read-tree", "--reset", "-u", wanted))

    def make_workspace(self, prefix: str) -> Path:
        workspace = (self.folder / prefix).resolve()
        if not workspace.is_relative_to(self.folder):
            raise UsageError(f"The workspace {prefix} leads out of the checkout.")
        workspace.mkdir(parents=True, exist_ok=True)
        return workspace

    def _confined(self) -> AbstractAsyncContextManager[ConfinedGit]:
        return confined_git(self.git, self.metadata, self.folder, self.head, self.index)


@asynccontextmanager
async def copy_of(
    source: Source,
    fetch: Callable[[str | None], Awaitable[bytes]],
    supervisor: Supervisor,
    *,
    repositories: Path,
    work: Path,
) -> AsyncIterator[Checkout]:
    """A worktree for one attempt. The worker keeps the repository behind it for the next."""
    git = Git(supervisor, repositories / source.project)
    git.folder.mkdir(parents=True, exist_ok=True)
    async with repository_lock(git.folder):
        await _bring(git, source.head, fetch)
    name = secrets.token_hex(6)
    try:
        tree = await open_worktree(supervisor, git.folder, work / name / "tree", name, source.head)
        checkout = await Checkout.around(tree.folder, supervisor)
        if source.changes:
            await checkout.impose(source.changes)
        yield checkout
    finally:
        await asyncio.to_thread(shutil.rmtree, work / name, ignore_errors=True)
        async with repository_lock(git.folder):
            await git.maybe("worktree", "prune")
            await git.maybe("update-ref", "-d", f"refs/heads/{name}")


async def _bring(git: Git, head: str, fetch: Callable[[str | None], Awaitable[bytes]]) -> None:
    if not (git.folder / "HEAD").exists():
        await git("init", "--bare", f"--object-format={'sha256' if len(head) == 64 else 'sha1'}")
    if not await git.commit_of(head):
        pack = await fetch(await git.commit_of(_LATEST))
        with (git.folder / "shallow").open("a") as shallow:
            shallow.write(f"{head}\n")
        await _pipe(git, pack, "index-pack", "--stdin")
        await git("update-ref", _LATEST, head)


async def _pipe(git: Git, data: bytes, *arguments: str) -> bytes:
    argv = [git_program(), "-C", str(git.folder), *arguments]
    async with git.supervisor.spawn(argv, stdin=PIPE) as process:
        assert process.stdin and process.stdout
        process.stdin.write(data)
        process.stdin.close()
        try:
            await process.stdout.readexactly(MAX_MESSAGE_BYTES)
        except asyncio.IncompleteReadError as whole:
            out, (_, err) = whole.partial, await process.communicate()
        else:
            raise UsageError(f"The commit is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB.")
    if process.returncode:
        raise UsageError(f"git {arguments[0]} failed: {err.decode(errors='replace')[-2000:]}")
    return out

"""Running git on the operator's repository."""

import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from volery.host.confinement import system_program
from volery.host.processes import Completed, Supervisor, clean_environment, lock_exclusively
from volery.records.errors import UsageError

CONFIG_VARIABLES = ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")
IDENTITY = {"user.name": "Volery", "user.email": "volery@localhost"}
"""For a repository whose settings name no author."""
GRACE_SECONDS = 10
"""Killed before it has removed its lock files, git would block the operator's repository."""
_OVERRIDES = {
    "core.hooksPath": "/dev/null",
    "core.fsmonitor": "false",
    # In milliseconds. Lanes share the repository, and git itself would wait a second at most.
    "core.filesRefLockTimeout": "10000",
    "core.packedRefsTimeout": "10000",
}


def git_program() -> str:
    if (program := system_program("git")) is None:
        raise UsageError("git is not installed.")
    return program


def options(settings: dict[str, str]) -> list[str]:
    return [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]


def output_of(arguments: Sequence[str], done: Completed) -> str:
    if done.returncode:
        command = next(word for word in arguments if word[0] != "-" and "=" not in word)
        said = "it took too long" if done.timed_out else (done.stderr or done.stdout).strip()
        raise UsageError(f"git {command} failed: {said[-2000:] or f'status {done.returncode}'}")
    return done.stdout.removesuffix("\n")


@dataclass(frozen=True, slots=True)
class Git:
    """Unconfined, with hooks off: for refs, objects and settings.

    A command that reads or writes a child's files may run filters, so it belongs in `ConfinedGit`.
    """

    supervisor: Supervisor
    folder: Path
    _settings: dict[str, str] = field(default_factory=dict, init=False)

    async def __call__(self, *arguments: str, also: int = 0, limit: int = sys.maxsize) -> str:
        """`also` is an exit status that is no failure. Past `limit` bytes, the middle is cut."""
        done = await self._run(*options(_OVERRIDES), *arguments, limit=limit)
        return output_of(
            arguments, replace(done, returncode=0) if done.returncode == also else done
        )

    async def maybe(self, *arguments: str) -> str | None:
        """None where git fails."""
        done = await self._run(*options(_OVERRIDES), *arguments)
        return None if done.returncode else output_of(arguments, done)

    async def commit_of(self, name: str) -> str | None:
        return await self.maybe("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")

    async def settings(self) -> dict[str, str]:
        """As they were when first asked for."""
        if not self._settings:
            listing = output_of(["config"], await self._run("config", "--list", "-z"))
            for entry in filter(None, listing.split("\0")):
                key, has_value, value = entry.partition("\n")
                self._settings[key] = value if has_value else "true"
        return self._settings

    async def identity(self) -> list[str]:
        """The options that name an author, where the settings do not."""
        settings = await self.settings()
        return options({key: value for key, value in IDENTITY.items() if key not in settings})

    async def _run(self, *arguments: str, limit: int = sys.maxsize) -> Completed:
        env = clean_environment(os.environ) | {"LC_ALL": "C"}
        env |= {name: os.environ[name] for name in CONFIG_VARIABLES if name in os.environ}
        argv = [git_program(), "-C", str(self.folder), *arguments]
        return await self.supervisor.run(
            argv, cwd=Path("/"), env=env, max_output_bytes=limit, grace=GRACE_SECONDS
        )


@dataclass(frozen=True, slots=True)
class Repository:
    git: Git
    metadata: Path
    """The `.git` that all its worktrees share."""
    prefix: str
    """From the top of the checkout to git's folder."""

    @classmethod
    async def around(cls, supervisor: Supervisor, folder: Path) -> "Repository":
        git = Git(supervisor, folder)
        found = await git("rev-parse", "--git-common-dir", "--show-prefix")
        metadata, _, prefix = found.partition("\n")
        return cls(git, (folder / metadata).resolve(), prefix)


@asynccontextmanager
async def repository_lock(metadata: Path) -> AsyncIterator[None]:
    """git trips over a worktree that another git is still adding."""
    descriptor = os.open(metadata, os.O_RDONLY)
    try:
        await lock_exclusively(descriptor)
        yield
    finally:
        os.close(descriptor)

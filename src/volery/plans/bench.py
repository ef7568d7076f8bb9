"""Where set-up and gates run: confined, on files that come from commits alone."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

from volery.config.schema import Shell
from volery.host.access import Sandbox
from volery.host.confined_git import ConfinedGit, confined_git
from volery.host.confinement import run_confined, shell_command
from volery.host.git import Repository
from volery.host.processes import Completed
from volery.plans.bar import failure, log_of
from volery.plans.contract import Terms
from volery.records.errors import UsageError
from volery.tools.protocol import ToolContext
from volery.tools.shell import readable_paths

_LOG_BYTES = 1 << 20
_SHOWN_CHARACTERS = 3_000
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "XDG_DATA_HOME", "npm_config_cache")
_INDEX_VARIABLES = ("pip_index_url", "pip_cert", "uv_default_index", "npm_config_registry")


def variables(pairs: Iterable[tuple[str, str]], folder: Path, shell: Shell) -> dict[str, str]:
    """The plan's `env`, with `$PWD`, `$PATH` and its own earlier names filled in."""
    # Python takes a file for unchanged if its size is, within the same second.
    env = {"PYTHONDONTWRITEBYTECODE": "1", **shell.env}
    for name, value in pairs:
        known = {"PATH": os.environ.get("PATH", os.defpath), **env, "PWD": str(folder)}
        env[name] = Template(value).safe_substitute(known)
    return env


def _package_indexes() -> dict[str, str]:
    """The operator's mirrors, but for one whose address holds a password."""
    chosen = ((name, os.environ[name]) for name in os.environ if name.lower() in _INDEX_VARIABLES)
    return {name: value for name, value in chosen if "@" not in value}


def in_bash(command: str) -> list[str]:
    return shell_command(f"set -o pipefail\n{command}")


def tail(done: Completed) -> str:
    return log_of(done)[-_SHOWN_CHARACTERS:]


@dataclass(frozen=True, slots=True)
class Site:
    """A folder, and the terms on which commands run in it."""

    folder: Path
    terms: Terms
    context: ToolContext
    shell: Shell
    cache: Path
    readable: tuple[Path, ...] = ()
    hides_checkout: bool = True
    """So that no gate can test the operator's files in place of these."""
    log: list[str] = field(default_factory=list)

    async def run(self, command: str, *, is_setup: bool = False) -> Completed:
        context, env = self.context, variables(self.terms.env, self.folder, self.shell)
        readable = [*self.readable, self.cache, *readable_paths(self.shell)]
        hidden = [*context.hidden]
        (hidden if self.hides_checkout else readable).append(Path(self.terms.repo))
        network = "network" in self.terms.allow
        sandbox = Sandbox(self.folder, tuple(hidden), tuple(readable), network=network)
        if is_setup:
            self.cache.mkdir(parents=True, exist_ok=True)
            sandbox = replace(sandbox, writable=(self.cache,), network=True)
            env = dict.fromkeys(_CACHE_VARIABLES, str(self.cache)) | _package_indexes() | env
        done = await run_confined(
            context.supervisor,
            in_bash(command),
            sandbox,
            env=env,
            timeout=self.shell.timeout_seconds,
            max_output_bytes=_LOG_BYTES,
        )
        self.log.append(f"$ {command}\n{log_of(done)}\n[status {done.returncode}]")
        return done

    async def set_up(self) -> None:
        for command in self.terms.setup:
            if failed := failure(done := await self.run(command, is_setup=True)):
                raise UsageError(f"The set-up `{command}` {failed}:\n{tail(done)}")


@dataclass(frozen=True, slots=True)
class Bench:
    """A throwaway checkout. Nothing that a lane left uncommitted or ignored is in it."""

    site: Site
    git: ConfinedGit

    async def show(self, commit: str) -> None:
        self.site.log.append(f"# At {commit}")
        (self.git.scratch / "HEAD").write_text(f"{commit}\n")
        await self.git("read-tree", "--reset", "-u", commit)

    async def set_up_at(self, commit: str) -> None:
        """Set-up has the network, so that must be code which has been reviewed."""
        await self.show(commit)
        await self.site.set_up()

    async def borrow(self, commit: str, paths: Iterable[str]) -> None:
        self.site.log.append(f"# With the tests of {commit}")
        restore = ("--literal-pathspecs", "restore", "-SW", "-s", commit, "--pathspec-file-nul")
        await self.git(*restore, "--pathspec-from-file=-", input="\0".join(paths))


@asynccontextmanager
async def open_bench(repository: Repository, site: Site, head: str) -> AsyncIterator[Bench]:
    """It starts empty."""
    await asyncio.to_thread(shutil.rmtree, site.folder, ignore_errors=True)
    site.folder.mkdir(parents=True)
    try:
        async with confined_git(repository.git, repository.metadata, site.folder, head) as git:
            (site.folder / ".git").write_text(f"gitdir: {git.scratch}\n")
            yield Bench(replace(site, readable=(git.scratch, repository.metadata / "objects")), git)
    finally:
        await asyncio.to_thread(shutil.rmtree, site.folder, ignore_errors=True)

"""git on a child's files.

Filters and hooks may be a child's work, so they run confined and against a throwaway repository
that borrows the real one's objects. Only a bundle and an index ever come back out of it.
"""

import asyncio
import re
import shlex
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from volery.host.access import Sandbox
from volery.host.confinement import run_confined
from volery.host.git import IDENTITY, Git, git_program, output_of
from volery.records.errors import UsageError
from volery.records.tilde import expanded

MAX_SECONDS = 600
BORROWED_SETTINGS = re.compile(
    r"user\.(name|email)|filter\..*|core\.(autocrlf|eol|filemode|symlinks|ignorecase|precompose.*)"
)


@dataclass(frozen=True, slots=True)
class ConfinedGit:
    git: Git
    scratch: Path
    sandbox: Sandbox
    env: dict[str, str]
    hooks: Path
    """Relative where the repository keeps its hooks among its files."""

    async def __call__(self, *arguments: str, input: str = "") -> str:
        return await self.chain(arguments, input=input)

    async def chain(
        self, *commands: Sequence[str], hooks: Path | None = None, input: str = ""
    ) -> str:
        """Up to the first that fails, all in one sandbox, which costs more than git itself."""
        git = (git_program(), "-c", f"core.hooksPath={hooks or '/dev/null'}")
        argv = ["/bin/sh", "-c", " && ".join(shlex.join((*git, *words)) for words in commands)]
        done = await run_confined(
            self.git.supervisor, argv, self.sandbox, env=self.env, input=input, timeout=MAX_SECONDS
        )
        return output_of(commands[0], done)

    async def hooks_of(self, commit: str) -> Path | None:
        """The folder of hooks as they stand in `commit`, if there are any."""
        folder = self.hooks
        if not folder.is_absolute():
            if not await self.git.maybe("ls-tree", "--full-tree", commit, "--", str(folder)):
                return None
            copy = self.scratch / "base"
            await self(f"--work-tree={copy}", "restore", "-s", commit, "--", folder.parts[0])
            folder = copy / folder
        return folder if _hooks_in(folder) else None

    def bundling(self, since: str) -> Sequence[str]:
        """The command that packs the commits after `since`, for `publish`."""
        return "bundle", "create", "--quiet", str(self.scratch / "bundle"), "HEAD", f"^{since}"

    async def publish(self, branch: str, *, force: bool = False) -> None:
        """Moves the real `branch` to the head of the bundle."""
        await self.git(
            *("fetch", "--quiet", "--update-head-ok", "--no-tags", "--no-write-fetch-head"),
            *("--no-auto-gc", "--no-recurse-submodules", str(self.file("bundle"))),
            f"{'+' * force}HEAD:refs/heads/{branch}",
        )

    def file(self, name: str) -> Path:
        path = self.scratch / name
        if path.is_symlink() or not path.is_file():
            raise UsageError(f"A git hook or filter has replaced {path}.")
        return path


@asynccontextmanager
async def confined_git(
    git: Git, metadata: Path, folder: Path, head: str, index: Path | None = None
) -> AsyncIterator[ConfinedGit]:
    """`folder` is the work tree, and `metadata` the real repository's `.git`."""
    scratch = folder.with_name(f"{folder.name}.scratch")
    settings = await git.settings()
    hooks = expanded(settings.get("core.hookspath") or metadata / "hooks")
    if hooks.parts[:1] in ((".git",), ("..",), ()):
        hooks = (metadata.parent / hooks).resolve()
    ignored = expanded(settings.get("core.excludesfile", "~/.config/git/ignore"))
    borrowed = IDENTITY | {
        key: settings[key] for key in filter(BORROWED_SETTINGS.fullmatch, settings)
    }
    borrowed |= {"core.excludesFile": str(ignored.resolve()), "lfs.storage": str(metadata / "lfs")}
    borrowed |= {"gc.auto": "0", "maintenance.auto": "false"}
    env = {"GIT_DIR": str(scratch), "GIT_WORK_TREE": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
    env |= {"GIT_CONFIG_COUNT": str(len(borrowed))}
    for number, (key, value) in enumerate(borrowed.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}

    # A hook is often a link into the operator's checkout, which is otherwise hidden.
    readable = (metadata, ignored, *([hooks, *_hooks_in(hooks)] if hooks.is_absolute() else []))
    writable = (scratch, metadata / "lfs")
    sandbox = Sandbox(folder, (folder.parent,), readable, writable, hide_secret_files=False)
    try:
        await asyncio.to_thread(_lay_out, scratch, metadata, head, index)
        yield ConfinedGit(git, scratch, sandbox, env, hooks)
    finally:
        await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)


def _lay_out(scratch: Path, metadata: Path, head: str, index: Path | None) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    for name in ("objects/info", "refs", "base"):
        (scratch / name).mkdir(parents=True)
    (scratch / "objects/info/alternates").write_text(f"{metadata / 'objects'}\n")
    (scratch / "HEAD").write_text(f"{head}\n")
    if len(head) == 64:
        sha256 = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
        (scratch / "config").write_text(sha256)
    for name in ("info", "shallow"):
        if (metadata / name).exists():
            (scratch / name).symlink_to(metadata / name)
    if index is not None:
        shutil.copy2(index, scratch / "index")  # git compares its time with those of the files


def _hooks_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.suffix != ".sample"]

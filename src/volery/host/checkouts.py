"""How a working tree stands, read without running anything that a child could have written."""

import asyncio
import hashlib
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from volery.host.confinement import system_program
from volery.host.git import Git, options
from volery.host.processes import Supervisor
from volery.records.errors import UsageError
from volery.records.handoffs import Checkout


async def inspect_checkout(
    supervisor: Supervisor, folder: Path, hidden: Sequence[Path] = ()
) -> Checkout:
    """Only the paths below `folder` count, and none in the `hidden` folders."""
    git = Git(supervisor, folder)
    root = system_program("git") and await git.maybe("rev-parse", "--show-toplevel")
    hidden = [path for path in hidden if not Path(root or "/").is_relative_to(path)]
    if not root or _is_below(folder, hidden):
        return Checkout()
    metadata, branch, head, pushed, paths = await asyncio.gather(
        git.maybe("rev-parse", "--git-common-dir"),
        git.maybe("branch", "--show-current"),
        git.commit_of("HEAD"),
        git.maybe("merge-base", "--is-ancestor", "HEAD", "@{upstream}"),
        _uncommitted(git),
    )
    repository = (folder / (metadata or "")).resolve()
    name = (repository.parent if repository.name == ".git" else repository).name
    paths = [path for path in paths if not _is_below(Path(root, path), hidden)]
    dirty = await asyncio.to_thread(lambda: {path: _digest(Path(root, path)) for path in paths})
    return Checkout(root, name, branch or "", head or "", pushed is not None, dirty)


async def _uncommitted(git: Git) -> list[str]:
    # git would run a filter on a changed file, unconfined.
    filters = {key.rpartition(".")[0] for key in await git.settings() if key.startswith("filter.")}
    if any("=" in name for name in filters):
        raise UsageError(f'{git.folder} has a git filter with "=" in its name.')
    off = {f"{name}.{key}": "" for name in filters for key in ("clean", "process", "required")}
    listing = await git(
        "--no-optional-locks",
        *options(off),
        *("status", "--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=dirty"),
        ".",
    )
    return sorted({entry[3:] for entry in listing.split("\0") if entry})


def _is_below(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _digest(path: Path) -> str:
    """Empty for a path that is gone. A link is not followed."""
    try:
        mode = path.lstat().st_mode
        if not stat.S_ISREG(mode):
            target = os.fsencode(path.readlink()) if stat.S_ISLNK(mode) else b""
            return f"{mode:o}:{hashlib.sha256(target).hexdigest()}"
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return f"{mode:o}:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    except OSError:
        return ""

"""Which files the file tools may touch, and how they open them."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path

from volery.host.secret_files import is_secret
from volery.records.errors import ToolError
from volery.tools.protocol import ToolContext

MAX_PATH_LENGTH = 4096
_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def root_of(context: ToolContext) -> Path:
    if not context.workspace.is_dir():
        raise ToolError(f"The workspace {context.workspace} no longer exists.", "not_found")
    return context.workspace


class Workspace:
    def __init__(self, context: ToolContext) -> None:
        self.root = root_of(context)
        hidden = (path.resolve() for path in context.hidden)
        # A worktree lies inside a hidden folder, and is still its child's to use.
        self._hidden = tuple(f"{p}/".casefold() for p in hidden if p not in self.root.parents)

    def resolve(self, given: str, *, writing: bool = False) -> Path:
        """The real path, if a tool may touch it."""
        if "\0" in given or len(given) > MAX_PATH_LENGTH:
            raise ToolError(f"{given[:80]!r} is not a path.", "invalid_arguments")
        path = Path(os.path.realpath(self.root / given))
        if not path.is_relative_to(self.root):
            raise ToolError(f"{given} is outside the workspace.", "forbidden")
        slash = "/" if path.is_dir() else ""
        for name in (os.path.relpath(self.root / given, self.root), self.relative(path)):
            if self.conceals(name + slash):
                raise ToolError(f"{given} is off limits: it may hold secrets.", "forbidden")
            if writing and ".git" in name.casefold().split("/"):
                raise ToolError(f"{given} is git metadata, which is read-only.", "forbidden")
        return path

    def relative(self, path: Path) -> str:
        return str(path.relative_to(self.root))

    def conceals(self, relative: str) -> bool:
        whole = f"{os.path.normpath(f'{self.root}/{relative}')}/".casefold()
        # The address of a remote may hold a token.
        return (
            is_secret(relative) or whole.startswith(self._hidden) or whole.endswith("/.git/config/")
        )


@contextmanager
def folder_of(path: Path, *, create: bool = False) -> Iterator[int]:
    """Follows no symlink, so a command that swaps one in after `resolve` gains nothing."""
    folder = os.open("/", _PASS_THROUGH)
    try:
        for name in path.parent.parts[1:]:
            if create and not os.access(name, os.F_OK, dir_fd=folder):
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            outer, folder = folder, os.open(name, _PASS_THROUGH, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def open_regular(path: Path) -> BufferedReader:
    with folder_of(path) as folder:
        # O_NONBLOCK, or opening a FIFO would wait for a writer.
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(path.name or ".", flags, dir_fd=folder)
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        raise OSError(0, "Is a folder; glob lists it" if stat.S_ISDIR(mode) else "Is not a file")
    return os.fdopen(descriptor, "rb")

"""What a confined command sees of the file system, in terms that fit every OS."""

import os
import pwd
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from volery.host.secret_files import is_secret

PRIVATE = (
    *("/home", "/root", "/Users", "/Volumes", "/mnt", "/media", "/run", "/var/run", "/var/tmp"),
    *("/var/folders", "/etc/ssh", "/etc/ssl/private"),
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-"),
)
SYSTEM_FILES = ("/etc/resolv.conf", "/run/current-system")  # these lead into private folders
TOOLCHAINS = (
    *(".pyenv", ".nvm", ".volta", ".asdf", ".rbenv", ".rustup", ".sdkman/candidates", "go/pkg"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/mise", ".local/lib"),
    *(".local/share/pipx/venvs", ".local/pipx/venvs"),
)
DEPENDENCIES = ("node_modules", "site-packages")  # public code, and most of the files there are


class Access(Enum):
    NONE = "none"
    READ = "read"
    WRITE = "write"


@dataclass(frozen=True, slots=True)
class Sandbox:
    workspace: Path
    """Writable, but for its git metadata and secret files. Commands start here."""
    hidden: tuple[Path, ...] = ()
    """The workspace and the paths below may lie inside one of these."""
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    network: bool = False
    hide_secret_files: bool = True
    """Off only for Volery's own git commands, which must see every file that they commit."""


def access_rules(sandbox: Sandbox, search_path: str) -> dict[Path, Access]:
    """Exceptions to "all is readable", outermost first. The nearest rule above a path holds."""
    workspace = sandbox.workspace.resolve()
    hidden = [path.resolve() for path in sandbox.hidden]
    homes = {Path.home().resolve(), Path(tempfile.gettempdir()).resolve(), Path("/tmp").resolve()}
    with suppress(KeyError):
        homes.add(Path(pwd.getpwuid(os.getuid()).pw_dir).resolve())
    private = {path.resolve() for path in (*homes, *map(Path, PRIVATE))} - {Path("/")}

    def too_wide(path: Path) -> bool:
        return any(other.is_relative_to(path) for other in private)

    top = next((p for p in (workspace, *workspace.parents) if (p / ".git").exists()), workspace)
    top = workspace if too_wide(top) else top
    rules = {path: Access.NONE for path in private if not path.is_relative_to(workspace)}
    for path in _programs(search_path):
        if not too_wide(path) and not any(map(path.is_relative_to, [*hidden, workspace])):
            rules[path] = Access.READ
    rules |= {path.resolve(): Access.READ for path in (top, *sandbox.readable)}
    rules[workspace] = Access.WRITE
    rules |= dict.fromkeys(_shared_metadata(top, workspace), Access.READ)
    if sandbox.hide_secret_files:
        rules |= _protected_in(top, hidden)
    else:
        rules[top / ".git"] = Access.READ
    rules |= dict.fromkeys(hidden, Access.NONE)
    rules |= {path.resolve(): Access.WRITE for path in sandbox.writable}
    return {path: rules[path] for path in sorted(rules) if os.access(path, os.F_OK)}


def _programs(search_path: str) -> Iterator[Path]:
    """Toolchains are often installed in the home folder, which is hidden."""
    yield from (Path(os.path.realpath(name)) for name in SYSTEM_FILES)
    yield from (Path(os.path.realpath(Path.home() / name)) for name in TOOLCHAINS)
    yield Path(sys.base_prefix).resolve()
    for folder in map(Path, search_path.split(os.pathsep)):
        if folder.is_absolute():
            marks = (folder.parent / name for name in ("pyvenv.cfg", "conda-meta"))
            whole = any(os.access(mark, os.F_OK) for mark in marks)
            yield Path(os.path.realpath(folder.parent if whole else folder))


def _shared_metadata(top: Path, workspace: Path) -> Iterator[Path]:
    """The repository behind a worktree or a submodule.

    A command may have written the `.git` file, so it counts only if the other side agrees.
    """
    link = top / ".git"
    with suppress(OSError, ValueError):
        if not link.is_file():
            return
        target = (top / link.read_text().removeprefix("gitdir:").strip()).resolve()
        if target.is_relative_to(workspace):
            return
        if any(target.is_relative_to(parent / ".git" / "modules") for parent in top.parents):
            yield target
        elif (target / (target / "gitdir").read_text().strip()).resolve() == link:
            yield (target / (target / "commondir").read_text().strip()).resolve()


def _protected_in(top: Path, hidden: list[Path]) -> dict[Path, Access]:
    found: dict[Path, Access] = {}
    skipped, inside = set(map(str, hidden)), len(str(top))
    waiting = [str(top)]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                if entry.name == ".git":
                    rule = Access.READ
                elif is_secret(entry.path[inside:] + "/" * is_folder):
                    rule = Access.NONE
                else:
                    if is_folder and entry.name not in DEPENDENCIES and entry.path not in skipped:
                        waiting.append(entry.path)
                    continue
                # A link that a command has made must not reveal, or hide, what lies outside.
                if top in (path := Path(os.path.realpath(entry))).parents and not any(
                    path.is_relative_to(other) for other in hidden if top in other.parents
                ):
                    found[path] = Access.NONE if found.get(path) is Access.NONE else rule
    return found

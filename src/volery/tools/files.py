"""The tools `read`, `write` and `edit`."""

import hashlib
import io
import os
import stat
import sys
import threading
from codecs import BOM_UTF8
from contextlib import suppress
from itertools import islice
from pathlib import Path

from volery.records.errors import ToolError
from volery.tools.define import Arguments, Count
from volery.tools.protocol import ToolContext, ToolResult
from volery.tools.sizes import MAX_BYTES, paged, too_large
from volery.tools.workspace import Workspace, folder_of, open_regular

_CHANGING = threading.Lock()  # so that two edits of one file both land


class Read(Arguments):
    path: str
    offset: Count = 1
    limit: Count = sys.maxsize
    page: Count = 1


class Write(Arguments):
    path: str
    content: str


class Edit(Arguments):
    path: str
    old_text: str
    new_text: str
    replace_all: bool = False


def file_digest(path: Path) -> str:
    """Empty where there is no file to read."""
    try:
        with open_regular(Path(os.path.realpath(path))) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def read(arguments: Read, context: ToolContext) -> ToolResult:
    path = Workspace(context).resolve(arguments.path)
    content = _content(path)
    if b"\0" in content:
        raise ToolError(f"{arguments.path} is not UTF-8 text.")
    lines = islice(io.BytesIO(content), min(arguments.offset - 1, MAX_BYTES), None)
    chosen = io.BytesIO()  # a join would take 80 bytes for each line
    chosen.writelines(islice(lines, min(arguments.limit, MAX_BYTES)))
    text = paged(chosen.getvalue().decode("utf-8-sig", "replace"), arguments.page, context)
    return ToolResult(text, None if text else "(empty)", _digests(path, content))


def write(arguments: Write, context: ToolContext) -> ToolResult:
    path = Workspace(context).resolve(arguments.path, writing=True)
    with _CHANGING:
        try:
            with open_regular(path) as file:
                before = file.read(1 << 16)
        except FileNotFoundError:
            before = b""
        content = _in_style_of(before, arguments.content)
        if before.startswith(BOM_UTF8):
            content = BOM_UTF8 + content.removeprefix(BOM_UTF8)
        _replace(path, content)
    value = {"path": arguments.path, "bytes": len(content)}
    return ToolResult(value, files=_digests(path, content))


def edit(arguments: Edit, context: ToolContext) -> ToolResult:
    path = Workspace(context).resolve(arguments.path, writing=True)
    if not arguments.old_text:
        raise ToolError("oldText is empty. Use write to make a file.", "invalid_arguments")
    with _CHANGING:
        before = _content(path)
        old, new = (
            _in_style_of(before, arguments.old_text),
            _in_style_of(before, arguments.new_text),
        )
        if old not in before:  # the file may mix its line endings
            old, new = arguments.old_text.encode(), arguments.new_text.encode()
        count = before.count(old)
        if count == 0:
            raise ToolError(f"oldText is not in {arguments.path}. It must match exactly.")
        if count > 1 and not arguments.replace_all:
            raise ToolError(
                f"oldText is in {arguments.path} {count} times. Give more of it, or set replaceAll."
            )
        if len(before) + count * (len(new) - len(old)) > MAX_BYTES:
            raise too_large("The edited file")
        content = before.replace(old, new)
        _replace(path, content)
    value = {"path": arguments.path, "replaced": count}
    return ToolResult(value, files=_digests(path, content))


def _content(path: Path) -> bytes:
    with open_regular(path) as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise too_large(path.name, "Use grep or shell on it.")
        return file.read()


def _digests(path: Path, content: bytes) -> dict[str, str]:
    return {str(path): hashlib.sha256(content).hexdigest()}


def _in_style_of(existing: bytes, text: str) -> bytes:
    """Models write bare newlines, also into a file that has CRLF."""
    if existing.count(b"\r\n") * 2 > existing.count(b"\n"):
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    return text.encode()


def _replace(path: Path, content: bytes) -> None:
    """A reader, or a crash, sees the old file or the new one."""
    if len(content) > MAX_BYTES:
        raise too_large("The content")
    draft = f".volery-{os.urandom(8).hex()}"
    with folder_of(path, create=True) as folder:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with os.fdopen(os.open(draft, flags, 0o666, dir_fd=folder), "wb") as file:
                with suppress(FileNotFoundError):
                    mode = os.stat(path.name, dir_fd=folder, follow_symlinks=False).st_mode
                    os.fchmod(file.fileno(), stat.S_IMODE(mode) & 0o777)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)

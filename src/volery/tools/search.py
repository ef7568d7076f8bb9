"""The tools `glob` and `grep`."""

import os
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from volery.records.errors import ToolError
from volery.tools.define import Arguments, Count
from volery.tools.protocol import ToolContext, ToolResult
from volery.tools.sizes import MAX_BYTES, page_of, too_large
from volery.tools.workspace import Workspace, open_regular

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_SECONDS = 60
MAX_RESULTS = 200_000
SHOWN_OF_A_LINE = 400
BLOCK_BYTES = 1 << 20

Rules: TypeAlias = "tuple[tuple[str, GitIgnoreSpec], ...]"
"""The .gitignore files in force, each with its folder, the nearest first."""


class Glob(Arguments):
    pattern: str
    page: Count = 1


class Grep(Arguments):
    pattern: str
    path: str = "."
    glob: str = ""
    page: Count = 1


def glob(arguments: Glob, context: ToolContext) -> ToolResult:
    from volery.tools.patterns import glob_matcher

    pattern = arguments.pattern.removeprefix(f"{context.workspace}/").removeprefix("./")
    *folders, last = pattern.split("/")
    fixed = next((n for n, name in enumerate(folders) if set(name) & set("*?[{\\")), len(folders))
    start, rest = "".join(f"{n}/" for n in folders[:fixed]), "/".join([*folders[fixed:], last])
    matches = glob_matcher(rest or "*")
    search = _Search(context)
    top = search.workspace.resolve(start)
    depth = MAX_RESULTS if "**" in rest else rest.count("/")
    prefix = _prefix(search.workspace, top)
    found = search.files(top, depth) if top.is_dir() else ()
    paths = sorted(search.count(_text(name)) for name in found if matches(name[len(prefix) :]))
    return _result(paths, lambda: paths, arguments.page, context)


def grep(arguments: Grep, context: ToolContext) -> ToolResult:
    from volery.tools.patterns import glob_matcher, line_regex

    regex = line_regex(arguments.pattern)
    wanted = glob_matcher(f"**/{arguments.glob.removeprefix('./') or '*'}")
    search = _Search(context)
    top = search.workspace.resolve(arguments.path)
    if top.is_dir():
        names = sorted(filter(wanted, search.files(top)))
    else:
        open_regular(top).close()  # says what is wrong with it
        names = [search.workspace.relative(top)]
    hits = [
        {"path": _text(name), "line": number, "text": search.count(line)}
        for name in names
        for number, line in search.lines(name, regex)
    ]

    def shown() -> list[str]:
        return [f"{hit['path']}:{hit['line']}:{_shorten(str(hit['text']))}" for hit in hits]

    return _result(hits, shown, arguments.page, context)


class _Search:
    """One pass over the workspace, within the limits of time and size."""

    def __init__(self, context: ToolContext) -> None:
        self.workspace = Workspace(context)
        self._deadline = time.monotonic() + MAX_SECONDS
        self._results = self._size = 0

    def count(self, result: str) -> str:
        self._results += 1
        self._size += len(result)
        if self._results > MAX_RESULTS:
            raise ToolError(f"Over {MAX_RESULTS:,} results. Narrow the search.", "too_large")
        if self._size > MAX_BYTES:
            raise too_large("The result", "Narrow the search.")
        return result

    def files(self, top: Path, depth: int = MAX_RESULTS) -> Iterator[str]:
        """Relative paths. Like git, it does not follow a symlink to a folder."""
        root = self.workspace.root
        rules: Rules = ()
        for folder in reversed(top.parents):
            if folder.is_relative_to(root):
                rules = self._with_rules_of(_prefix(self.workspace, folder), rules)
        if _ignored(_prefix(self.workspace, top), rules):
            rules = ()  # whoever names an ignored folder wants to see into it
        waiting = [(_prefix(self.workspace, top), rules, depth)]
        while waiting:
            self._check_time()
            prefix, rules, depth = waiting.pop()
            rules = self._with_rules_of(prefix, rules)
            with suppress(OSError), os.scandir(root / prefix) as entries:
                for entry in entries:
                    is_folder = entry.is_dir(follow_symlinks=False)
                    name = prefix + entry.name + "/" * is_folder
                    if (
                        entry.name == ".git"
                        or self.workspace.conceals(name)
                        or _ignored(name, rules)
                    ):
                        continue
                    if is_folder and depth:
                        waiting.append((name, rules, depth - 1))
                    elif entry.is_file(follow_symlinks=False) or self._links_to_a_file(entry):
                        yield name

    def lines(self, name: str, regex: Any) -> Iterator[tuple[int, str]]:
        """Those that match, with their numbers. A binary file has none."""
        path = self.workspace.root / name
        path = self.workspace.resolve(name) if path.is_symlink() else path
        with suppress(OSError), open_regular(path) as file:
            number = 1
            while block := file.read(BLOCK_BYTES):
                self._check_time()
                if b"\0" in block:
                    return
                block += file.readline(MAX_BYTES)
                if len(block) >= BLOCK_BYTES + MAX_BYTES:
                    raise too_large(f"A line of {name}", "Leave that file out.")
                block = block.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n").removesuffix(b"\n")
                counted = position = 0
                while position <= len(block) and (match := regex.search(block, position)):
                    start = block.rfind(b"\n", 0, match.start()) + 1
                    end = len(block) if (end := block.find(b"\n", match.start())) < 0 else end
                    number += block.count(b"\n", counted, start)
                    yield number, block[start:end].decode(errors="replace")
                    counted, position = start, end + 1
                number += block.count(b"\n", counted) + 1

    def _links_to_a_file(self, entry: os.DirEntry[str]) -> bool:
        with suppress(ToolError, OSError):
            return entry.is_symlink() and self.workspace.resolve(entry.path).is_file()
        return False

    def _with_rules_of(self, prefix: str, rules: Rules) -> Rules:
        from volery.tools.patterns import ignore_rules

        try:
            with open_regular(self.workspace.root / prefix / ".gitignore") as file:
                return ((prefix, ignore_rules(file.read(BLOCK_BYTES))), *rules)
        except OSError:
            return rules

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise ToolError(f"The search took over {MAX_SECONDS} s. Narrow it.", "timeout")


def _ignored(name: str, rules: Rules) -> bool:
    for prefix, spec in rules:
        if (verdict := spec.check_file(_text(name[len(prefix) :])).include) is not None:
            return verdict
    return False


def _prefix(workspace: Workspace, folder: Path) -> str:
    return "" if folder == workspace.root else f"{workspace.relative(folder)}/"


def _text(name: str) -> str:
    """JSON cannot hold a file name that is not UTF-8."""
    return os.fsencode(name).decode(errors="replace")


def _shorten(line: str) -> str:
    return line if len(line) <= SHOWN_OF_A_LINE else f"{line[:SHOWN_OF_A_LINE]} [cut]"


def _result(
    value: object, lines: Callable[[], list[str]], page: int, context: ToolContext
) -> ToolResult:
    if context.for_model:
        return ToolResult(page_of("\n".join(lines()) or "No matches.", page))
    return ToolResult(value)

"""Regular expressions, globs and .gitignore files, all on RE2, which runs in linear time."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import re2  # type: ignore[import-untyped]
from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from volery.records.errors import ToolError

MAX_PATTERN_LENGTH = 10_000
_GLOB_TOKEN = re.compile(r"\*\*/|\*\*$|\\.|\[[^]/]{1,200}\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def line_regex(pattern: str) -> Any:
    """For bytes. No match crosses the end of a line."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise ToolError(f"A pattern may have {MAX_PATTERN_LENGTH:,} characters.", "too_large")
    options = re2.Options()
    options.log_errors, options.never_nl, options.never_capture = False, True, True
    try:
        return re2.compile(b"(?m)" + pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise ToolError(
            f"Bad pattern: {cause}. The syntax is RE2, with no lookaround or backreference.",
            "invalid_arguments",
        ) from None


def glob_matcher(pattern: str) -> Callable[[str], bool]:
    """Knows `*`, `?`, `[a-z]`, `**/` and `{a,b}`, and takes any other sign as itself."""
    parts, depth = [], 0
    for token in _GLOB_TOKEN.findall(pattern[: MAX_PATTERN_LENGTH + 1]):
        if token == "{":
            depth, token = depth + 1, "(?:"
        elif depth and token == "}":
            depth, token = depth - 1, ")"
        elif depth and token == ",":
            token = "|"
        elif token.startswith("[") and len(token) > 1:
            token = token.replace("[!", "[^", 1)
        else:
            token = _WILDCARDS.get(token) or re2.escape(token[-1])
        parts.append(token)
    if depth:
        raise ToolError("Bad pattern: a { is not closed.", "invalid_arguments")
    regex = line_regex("".join(parts))
    return lambda path: regex.fullmatch(path.encode(errors="replace")) is not None


def ignore_rules(content: bytes) -> GitIgnoreSpec:
    patterns = []
    for line in content.decode("utf-8-sig", "replace").splitlines():
        with suppress(ValueError, re.error, FutureWarning):  # git, too, skips a bad line
            patterns.append(GitIgnoreSpecPattern(line))
    return GitIgnoreSpec(patterns, backend="re2")

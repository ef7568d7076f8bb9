"""TypeScript to JavaScript. The transformer gives no positions, so they are worked out here."""

import bisect
import contextlib
import difflib
import re
from collections.abc import Iterator
from pathlib import Path

import wasmtime

from volery.records.errors import ScriptError
from volery.scripts.engines.javascript import wasm
from volery.scripts.engines.javascript.sandbox import Sandbox

SourceMap = list[list[tuple[int, int]]]
"""For each line of output, the columns at which a line of the source takes over."""

_STRIP_TYPESCRIPT = 1 | 1 << 8
_MAX_MEMORY_BYTES = 256 << 20
# Top-level `return` parses only in a function.
_HEAD, _TAIL = "async function script() {", "\n}"
# But there `export` is not understood. It is swapped for rare spaces, which the parser drops from
# code and keeps in a prompt, where they are swapped back.
_EXPORT = re.compile(
    r"(?<![.\w$])export(?=\s*\{\s*\}|\s+(?:const|let|var|async|function|class|abstract|declare"
    r"|enum|interface|type)\b)"
)
_BLANKED_EXPORT = "\u2006\u205f" * 3
_WORD = re.compile(rb"[\w$]+")


class _Rejected(Exception):
    pass


def strip_types(name: str, source: str, cache_dir: Path) -> tuple[str, SourceMap]:
    source = re.sub(r"\A\ufeff?(#!.*)?", "", re.sub(r"\r\n?", "\n", source))
    source = _EXPORT.sub(_BLANKED_EXPORT, source)
    code = wasm.bundled("_transform.wasm")
    with contextlib.closing(Sandbox(code, cache_dir, _MAX_MEMORY_BYTES)) as sandbox:
        try:
            try:
                output = _transform(sandbox, _HEAD + source + _TAIL)
            except _Rejected as error:
                line = _failing_line(sandbox, source, str(error))
                raise ScriptError(f"SyntaxError: {error}\n    at {name}:{line}") from None
        except (wasmtime.Trap, MemoryError):
            raise ScriptError(f"{name} is too large or too deeply nested to compile.") from None
    body = output[output.index(_HEAD) + len(_HEAD) : output.rindex("}")]
    body = body.replace(_BLANKED_EXPORT, "export")
    return body, _map_lines(source, body)


def _transform(sandbox: Sandbox, text: str) -> str:
    name, source = sandbox.put("qjst_alloc", b"script.ts"), sandbox.put("qjst_alloc", text.encode())
    status = sandbox.call("qjst_transform", *name, *source, _STRIP_TYPESCRIPT)
    slot = "qjst_error" if status else "qjst_result"
    at, size = sandbox.call(f"{slot}_ptr"), sandbox.call(f"{slot}_len")
    result = str(sandbox.memory()[at : at + size], "utf-8")
    sandbox.call("qjst_free", *source)
    if status:
        raise _Rejected(result.partition("script.ts: ")[2] or result)
    return result


def _failing_line(sandbox: Sandbox, source: str, message: str) -> int:
    """The first line at which the source can be cut and still give that error."""
    lines = source.rstrip().split("\n")

    if "`EOF`" in message:
        return len(lines)

    def error_in(text: str) -> str | None:
        try:
            _transform(sandbox, _HEAD + text)
        except _Rejected as error:
            return str(error)
        return None

    def stops_parser(count: int) -> bool:
        # An error that the cut itself caused changes when an open template or expression goes on.
        head = "\n".join(lines[:count])
        return error_in(head) == error_in(head + "\n//`\n0") == message

    def is_noted(count: int) -> bool:
        # Lesser errors show only if the parser gets to the end, so close what may be open.
        head = "\n".join(lines[:count])
        ends = [""] if message == "Unexpected token" else ["", "}", "})", "}}"]
        return any(error_in(head + "\n" + end + _TAIL) == message for end in ends)

    fails = stops_parser if stops_parser(len(lines)) else is_noted
    return bisect.bisect_left(range(len(lines)), True, lo=1, key=fails)


def _map_lines(source: str, output: str) -> SourceMap:
    """Stripping types keeps the other words in order, so a diff shows where each came from."""
    old, new = list(_words(source)), list(_words(output))
    origins = dict(_align([word for word, _, _ in new], [word for word, _, _ in old]))
    marks: SourceMap = [[] for _ in range(output.count("\n") + 1)]
    for index, (_, line, column) in enumerate(new):
        if index in origins:
            origin = old[origins[index]][1] + 1
            if not marks[line] or marks[line][-1][1] != origin:
                marks[line].append((column, origin))
    for line in range(len(marks)):
        marks[line] = marks[line] or [(0, marks[line - 1][-1][1] if line else 1)]
    return marks


def _words(text: str) -> Iterator[tuple[bytes, int, int]]:
    for line, content in enumerate(text.encode().split(b"\n")):
        for word in _WORD.finditer(content):
            yield word[0], line, word.start()


def _align(new: list[bytes], old: list[bytes]) -> Iterator[tuple[int, int]]:
    """Pairs of indexes. difflib stays quick by skipping common words, so gaps get a second look."""
    for tag, start, stop, old_start, old_stop in difflib.SequenceMatcher(
        None, new, old
    ).get_opcodes():
        if tag == "equal":
            yield from zip(range(start, stop), range(old_start, old_stop), strict=True)
        elif tag == "replace" and stop - start < len(new):
            for here, there in _align(new[start:stop], old[old_start:old_stop]):
                yield start + here, old_start + there

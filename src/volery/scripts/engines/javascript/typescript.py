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
_WORD = re.compile(rb"[\w$]+")


class _Rejected(Exception):
    pass


def strip_types(name: str, source: str, cache_dir: Path) -> tuple[str, SourceMap]:
    source = re.sub(r"\A\ufeff?(#!.*)?", "", re.sub(r"\r\n?", "\n", source))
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
    return body, _map_lines(source, body)


def _transform(sandbox: Sandbox, text: str) -> str:
    name, source = sandbox.put("qjst_alloc", b"script.ts"), sandbox.put("qjst_alloc", text.encode())
    status = sandbox.call("qjst_transform", *name, *source, _STRIP_TYPESCRIPT)
    slot = "qjst_error" if status else "qjst_result"
    at, size = sandbox.call(f"{slot}_ptr"), sandbox.call(f"{slot}_len")
    result = str(sandbox.memory()[at : at + size], "utf-8")
    sandbox.call("qjst_free", *source)
    if status:
        raise _Rejected(result)
    return result


def _failing_line(sandbox: Sandbox, source: str, message: str) -> int:
    """The first line at which the source can be cut and still give that error."""
    lines = source.rstrip().split("\n")

    def fails(count: int) -> bool:
        try:
            # A parser that gets past the cut trips on this character, with another error.
            _transform(sandbox, _HEAD + "\n".join(lines[:count]) + "\n\x01")
        except _Rejected as error:
            return str(error) == message
        return False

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

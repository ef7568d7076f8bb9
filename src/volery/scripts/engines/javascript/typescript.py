"""TypeScript to JavaScript. The transformer gives no positions, so they are worked out."""

import bisect
import contextlib
import re
from pathlib import Path

import wasmtime

from volery.records.errors import ScriptError
from volery.scripts.engines.javascript import wasm
from volery.scripts.engines.javascript.sandbox import Sandbox
from volery.scripts.engines.javascript.source_map import SourceMap, map_lines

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
    return body, map_lines(source, body)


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

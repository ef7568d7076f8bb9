"""JSON5 text, read for its value and for where each key stands in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import pyjson5

from volery.records.base import Json
from volery.records.errors import UsageError

_TOKEN = re.compile(
    r"""
    (?P<comment> //[^\r\n\u2028\u2029]* | /\*.*?(?:\*/|\Z) )
    | "(?:[^"\\]|\\.)*+"? | '(?:[^'\\]|\\.)*+'?
    | [][{}:,]
    | [^][{}:,"'/\s\ufeff]+
    """,
    re.VERBOSE | re.DOTALL,
)
_MAX_DEPTH = 32
_CAUSES = {
    "Unclosed": "what starts here is never closed",
    "hexadecimal": "a backslash in a string must be doubled",
    "JSON5Value": "expected a value; text needs quotes",
    "Stray": "there is a comma too many",
    "'comma'": "expected a comma or a closing bracket",
    "'colon'": "expected a colon",
    "Extra data": "there is more after the closing brace",
    "nesting": f"it nests more than {_MAX_DEPTH} deep",
}


@dataclass
class Span:
    """Where a value stands. `lead` is where its key starts, and `comma` where its comma is."""

    lead: int
    start: int
    end: int
    comma: int | None = None
    members: list["Span"] = field(default_factory=list)


def read_document(text: str, origin: str) -> tuple[Json, Span | None]:
    """The value and its layout. A text with only comments is `{}`, and has no layout."""
    tokens = [token for token in _TOKEN.finditer(text) if not token["comment"]]
    clean = _lower_literals(text, tokens) if tokens else text + "\n{}"
    try:
        value = pyjson5.decode(clean, _MAX_DEPTH)
    except pyjson5.Json5DecoderException as error:
        # The library's message quotes the text, which may be a key that lacks its quotes.
        near = re.search(r"near (\d+)", error.message or "")
        cause = next((v for k, v in _CAUSES.items() if k in str(error.message)), "not valid JSON5")
        place = _place(text, int(near[1]) - 1) if near else ""
        raise UsageError(f"{origin}{place}: {cause}.") from None
    if not tokens:
        return value, None
    rest = iter(tokens)
    return value, _outline(next(rest), rest, origin)


def _lower_literals(text: str, tokens: list[re.Match[str]]) -> str:
    """`True` as a value means true, but as a key it stays as it is."""
    letters = list(text)
    for token, following in pairwise(tokens):
        if token[0].lower() in ("true", "false", "null") and following[0] != ":":
            letters[token.start() : token.end()] = token[0].lower()
    return "".join(letters)


def _outline(first: re.Match[str], rest: Iterator[re.Match[str]], origin: str) -> Span:
    span = Span(first.start(), first.start(), first.end())
    if first[0] not in ("{", "["):
        return span
    keys: set[str] = set()
    while (token := next(rest))[0] not in ("}", "]"):
        if token[0] == ",":
            span.members[-1].comma = token.start()
            continue
        lead = token.start()
        if first[0] == "{":
            [key] = pyjson5.decode(f"{{{token[0]}:0}}")
            if key in keys:
                raise UsageError(f'{origin}{_place(token.string, lead)}: "{key}" is set twice.')
            keys.add(key)
            _colon, token = next(rest), next(rest)
        span.members.append(_outline(token, rest, origin))
        span.members[-1].lead = lead
    span.end = token.end()
    return span


def _place(text: str, offset: int) -> str:
    lines = re.split(r"\r\n?|\n", text[: max(offset, 0)])
    return f", line {len(lines)}, column {len(lines[-1]) + 1}"

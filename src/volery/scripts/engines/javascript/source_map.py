"""Which line of TypeScript each part of its JavaScript came from."""

import difflib
import re
from collections.abc import Iterator

SourceMap = list[list[tuple[int, int]]]
"""For each line of output, the columns at which a line of the source takes over."""
_Mark = tuple[int, int, int]
"""A line and column of the output, and their line in the source. Only the last counts from 1."""

_WORD = re.compile(rb"[\w$]+")
_MAX_DIFFED_BYTES = 128 << 10  # a diff's time grows faster than its text
_LOOKAHEAD_BYTES = 4096


def map_lines(source: str, output: str) -> SourceMap:
    """Stripping types keeps the other words in order, so each can be found again."""
    old, new = source.encode(), output.encode()
    marks: SourceMap = [[] for _ in range(output.count("\n") + 1)]
    for line, column, origin in (_diff if len(old) <= _MAX_DIFFED_BYTES else _skim)(old, new):
        if not marks[line] or marks[line][-1][1] != origin:
            marks[line].append((column, origin))
    for line in range(len(marks)):
        marks[line] = marks[line] or [(0, marks[line - 1][-1][1] if line else 1)]
    return marks


def _diff(source: bytes, output: bytes) -> Iterator[_Mark]:
    old, new = list(_words(source)), list(_words(output))
    for here, there in _align([word for word, _, _ in new], [word for word, _, _ in old]):
        yield *new[here][1:], old[there][1] + 1


def _skim(source: bytes, output: bytes) -> Iterator[_Mark]:
    """Takes each word's next occurrence, so words that the transformer added can mislead it."""
    at, origin = 0, 1
    for word, line, column in _words(output):
        if (found := source.find(word, at, at + _LOOKAHEAD_BYTES)) >= 0:
            origin += source.count(b"\n", at, found)
            at = found + len(word)
            yield line, column, origin


def _words(text: bytes) -> Iterator[tuple[bytes, int, int]]:
    for line, content in enumerate(text.split(b"\n")):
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

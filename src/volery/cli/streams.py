"""The standard streams, made safe for whatever writes to them: click, rich or Volery itself."""

import io
import os
import select
import sys
from typing import TYPE_CHECKING

from volery.records.errors import VoleryError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_STDOUT, _STDERR = 1, 2


def guard_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # as after `>&-`: the next file would take its number
            number = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, mode, closefd=False))
    sys.stdout = _guarded(_STDOUT, sys.stdout.encoding)
    sys.stderr = _guarded(_STDERR, sys.stderr.encoding)


def _guarded(number: int, encoding: str) -> io.TextIOWrapper:
    raw = _Output(number, "w", closefd=False)
    return io.TextIOWrapper(raw, encoding, "backslashreplace", write_through=True)


class _Output(io.FileIO):
    """Only a lost result is an error, and not if its reader has seen enough, as `head` does."""

    def write(self, data: "ReadableBuffer", /) -> int:
        rest = whole = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self.fileno(), rest) :]
            except BlockingIOError:  # any process that shares the stream can make it so
                select.select([], [self], [])
            except OSError as error:
                if self.fileno() == _STDERR or isinstance(error, BrokenPipeError):
                    break
                raise VoleryError(f"Cannot write to standard output: {error.strerror}.") from None
        return len(whole)

"""Standard input for the SDK, which by itself would read a line of any length."""

import io
import sys

import anyio

from volery.mcp.connection import MAX_MESSAGE_BYTES


class _Messages(io.StringIO):
    def readline(self, _size: int = -1, /) -> str:  # type: ignore[override]
        line = sys.stdin.buffer.readline(MAX_MESSAGE_BYTES + 1)
        if len(line.removesuffix(b"\n")) > MAX_MESSAGE_BYTES:
            raise OSError(f"It sent a message of more than {MAX_MESSAGE_BYTES >> 20} MiB.")
        return line.decode(errors="replace")


def limited_input() -> anyio.AsyncFile[str]:
    return anyio.wrap_file(_Messages())

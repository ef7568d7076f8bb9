"""Lines of JSON over a Unix socket: how other processes reach a swarm's owner."""

import asyncio
import socket
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

import msgspec

from volery.records.base import Json

Handler: TypeAlias = Callable[[Json], AsyncGenerator[Json]]
_MAX_LINE = 16 * 1024 * 1024


@asynccontextmanager
async def listening(path: Path, handler: Handler) -> AsyncIterator[None]:
    """Answer each connection's one request with all that the handler yields."""
    callers: set[asyncio.Task[None]] = set()

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError, ValueError):
            async with aclosing(handler(msgspec.json.decode(await reader.readline()))) as replies:
                async for reply in replies:
                    writer.write(msgspec.json.encode(reply) + b"\n")
                    await writer.drain()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(converse(reader, writer))
        callers.add(task)
        task.add_done_callback(callers.discard)
        task.add_done_callback(lambda _: writer.close())

    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with _short(path) as address:
        listener.bind(address)
    server = await asyncio.start_unix_server(accept, sock=listener, limit=_MAX_LINE)
    try:
        yield
    finally:
        server.close()
        path.unlink(missing_ok=True)
        for task in callers:
            task.cancel()
        await asyncio.gather(*callers, return_exceptions=True)


async def call(path: Path, request: Json) -> AsyncGenerator[Json]:
    """Yields the owner's replies until it hangs up, and nothing if nobody listens."""
    try:
        with _short(path) as address:
            reader, writer = await asyncio.open_unix_connection(address, limit=_MAX_LINE)
    except (FileNotFoundError, ConnectionError):
        return
    try:
        writer.write(msgspec.json.encode(request) + b"\n")
        with suppress(ConnectionError):
            while (line := await reader.readline()).endswith(b"\n"):
                yield msgspec.json.decode(line)
    finally:
        writer.close()


@contextmanager
def _short(path: Path) -> Iterator[str]:
    """A socket's address may be only about 100 bytes long, so go through a short link."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        link = Path(folder, "to")
        link.symlink_to(path.parent)
        yield str(link / path.name)

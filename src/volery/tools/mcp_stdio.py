"""An MCP server as a supervised subprocess. The SDK's own would run on after a kill -9."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import mcp_types as types
from mcp.shared.message import SessionMessage

from volery.config.schema import McpServer
from volery.host.processes import Supervisor
from volery.records.tilde import expanded

_KEPT_BYTES = 1 << 16


class StdioServer:
    def __init__(self, server: McpServer, supervisor: Supervisor) -> None:
        self._server, self._supervisor = server, supervisor
        self._stderr = b""

    @property
    def last_words(self) -> str:
        return self._stderr.decode(errors="replace")[-1000:]

    @asynccontextmanager
    async def transport(self, on_hang_up: Callable[[], None]) -> AsyncIterator[Any]:
        server = self._server
        async with self._supervisor.spawn(
            [server.command or "", *server.args],
            cwd=expanded(server.cwd) if server.cwd else None,
            env=server.env,
            stdin=asyncio.subprocess.PIPE,
        ) as process:
            assert process.stdin and process.stdout and process.stderr
            stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
            received, incoming = anyio.create_memory_object_stream[SessionMessage]()
            outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

            async def receive() -> None:
                with received, suppress(ValueError, OSError, anyio.BrokenResourceError):
                    async for line in stdout:
                        with suppress(ValueError):  # many servers also log to standard output
                            message = types.jsonrpc_message_adapter.validate_json(line)
                            await received.send(SessionMessage(message))
                on_hang_up()

            async def send() -> None:
                async for item in to_send:
                    line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                    if not stdin.is_closing():
                        stdin.write(f"{line}\n".encode())

            async def keep_last_words() -> None:
                while chunk := await stderr.read(_KEPT_BYTES):
                    self._stderr = (self._stderr + chunk)[-_KEPT_BYTES:]

            with received, incoming, outgoing, to_send:
                async with anyio.create_task_group() as pumps:
                    for pump in (receive, send, keep_last_words):
                        pumps.start_soon(pump)
                    yield incoming, outgoing
                    pumps.cancel_scope.cancel()

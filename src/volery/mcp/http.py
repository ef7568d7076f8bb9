"""MCP over streamable HTTP, as an ASGI app. Whoever mounts it checks the token and the origin."""

import asyncio
import logging
import secrets

import anyio
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, StreamableHTTPServerTransport
from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Message, Receive, Scope, Send

from volery.gateway.gateway import Gateway, new_header
from volery.mcp.connection import MAX_MESSAGE_BYTES, serve
from volery.mcp.parent import Parent
from volery.records.swarms import Grant, SwarmKind

IDLE_SECONDS = 30 * 60
"""A client that has had no request or stream open for this long has gone away."""
_MAX_SESSIONS = 1_000


class HttpEndpoint:
    """One swarm for each session.

    The SDK's own session manager does not say when a session ends, and also speaks the revision
    of MCP that has no sessions. Here a client of that revision falls back to the handshake.
    """

    def __init__(self, gateway: Gateway, grant: Grant, idle_seconds: float = IDLE_SECONDS) -> None:
        self._gateway, self._grant, self._idle_seconds = gateway, grant, idle_seconds
        self._transports: dict[str, StreamableHTTPServerTransport] = {}
        self._sessions: set[asyncio.Task[None]] = set()
        self._limited = RequestBodyLimitMiddleware(self._route, MAX_MESSAGE_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._limited(scope, receive, send)

    async def aclose(self) -> None:
        """Ends every session and its streams. Unfinished swarms pause."""
        for transport in list(self._transports.values()):
            await transport.terminate()
        await asyncio.gather(*self._sessions)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        key = Headers(scope=scope).get(MCP_SESSION_ID_HEADER)
        if key in self._transports:
            await self._transports[key].handle_request(scope, receive, send)
        elif key is not None:
            await PlainTextResponse("There is no such session.", 404)(scope, receive, send)
        elif len(self._transports) >= _MAX_SESSIONS:
            await PlainTextResponse("Too many sessions are open.", 503)(scope, receive, send)
        else:
            await self._greet(scope, receive, send)

    async def _greet(self, scope: Scope, receive: Receive, send: Send) -> None:
        key, connected, is_accepted = secrets.token_hex(16), asyncio.Event(), False
        transport = StreamableHTTPServerTransport(key, idle_timeout=self._idle_seconds)
        self._transports[key] = transport
        session = asyncio.create_task(self._serve(key, connected))
        self._sessions.add(session)
        session.add_done_callback(self._sessions.discard)

        async def watched(message: Message) -> None:
            nonlocal is_accepted
            if message["type"] == "http.response.start":
                is_accepted = message["status"] < 400
            await send(message)

        try:
            await connected.wait()
            await transport.handle_request(scope, receive, watched)
        finally:
            if not is_accepted:
                await transport.terminate()

    async def _serve(self, key: str, connected: asyncio.Event) -> None:
        transport = self._transports[key]
        header = new_header(None, SwarmKind.MCP, "MCP over HTTP", self._grant)
        header.served = True
        try:
            async with transport.connect() as streams, anyio.create_task_group() as tasks:
                tasks.start_soon(_end_when_idle, transport)
                connected.set()
                await serve(Parent(self._gateway, header), *streams)
                tasks.cancel_scope.cancel()
        except Exception:
            logging.getLogger(__name__).exception("The MCP session of %s broke", header.id)
        finally:
            del self._transports[key]


async def _end_when_idle(transport: StreamableHTTPServerTransport) -> None:
    assert transport.idle_scope
    with transport.idle_scope:
        await anyio.sleep_forever()
    await transport.terminate()

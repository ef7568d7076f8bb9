"""One connection to one MCP server, on the official SDK."""

import asyncio
import hashlib
import json
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client, MCPError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from volery.config.schema import McpServer
from volery.host.processes import Supervisor
from volery.records.base import Json, to_json
from volery.records.errors import ToolError, UsageError
from volery.records.messages import ToolSpec
from volery.records.redaction import redact
from volery.tools.mcp_stdio import StdioServer
from volery.tools.policy import mcp_prefix, plain_name
from volery.tools.protocol import Effect, Tool, ToolContext, ToolResult
from volery.tools.sizes import MAX_BYTES, PAGE_CHARACTERS, too_large

START_SECONDS = 60
CALL_MILLISECONDS = 600_000
CLOSE_SECONDS = 0.5
MAX_NAME_LENGTH = 64  # OpenAI's limit, the lowest
MAX_SHOWN = 3 * PAGE_CHARACTERS  # no pages: to call again may repeat a side effect

# Left without a handler, the SDK prints tracebacks of faults that reach the caller anyway.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Connection:
    def __init__(
        self, name: str, server: McpServer, supervisor: Supervisor, secrets: frozenset[str]
    ) -> None:
        self._name, self._server, self._secrets = name, server, secrets
        self._stdio = StdioServer(server, supervisor)
        self._holder: asyncio.Task[None] | None = None
        self._opened: asyncio.Future[Client | str]
        self._closing = asyncio.Event()
        self._offered: list[types.Tool] = []

    async def tools(self) -> list[Tool]:
        if not self._offered:
            await self._client()
        return [self._tool(offered) for offered in self._offered]

    async def aclose(self) -> None:
        if (holder := self._holder) is not None:
            self._closing.set()
            await asyncio.wait([holder], timeout=CLOSE_SECONDS)
            holder.cancel()
            await asyncio.wait([holder])

    async def _client(self) -> Client:
        """Connects again if the server has gone."""
        if self._holder is not None and self._closing.is_set():
            await asyncio.wait([self._holder])
        if self._holder is None or self._holder.done():
            self._opened = asyncio.get_running_loop().create_future()
            self._closing = asyncio.Event()
            self._holder = asyncio.create_task(self._hold())
        opened = await asyncio.shield(self._opened)
        if isinstance(opened, str):
            raise UsageError(self._redact(f"The MCP server {self._name} did not start: {opened}"))
        return opened

    async def _hold(self) -> None:
        """The SDK must be entered and left by one task, and that cannot be any caller's."""
        cause = "it was closed"
        try:
            async with AsyncExitStack() as stack, asyncio.timeout(START_SECONDS) as limit:
                client = await stack.enter_async_context(Client(self._transport()))
                self._offered = await _list_tools(client)
                limit.reschedule(None)
                self._opened.set_result(client)
                await self._closing.wait()
        except Exception as error:
            cause = f"{_cause(error)} {self._stdio.last_words}".strip()
        finally:
            if not self._opened.done():
                self._opened.set_result(cause)

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        url, headers = self._server.url or "", self._server.headers
        async with AsyncExitStack() as stack:
            if self._server.type == "stdio":
                yield await stack.enter_async_context(self._stdio.transport(self._closing.set))
            elif self._server.type == "sse":
                yield await stack.enter_async_context(sse_client(url, headers))
            else:
                http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None))
                await stack.enter_async_context(http)
                yield await stack.enter_async_context(streamable_http_client(url, http_client=http))

    def _tool(self, offered: types.Tool) -> Tool:
        name = mcp_prefix(self._name) + plain_name(offered.name)
        if len(name) > MAX_NAME_LENGTH:
            name = f"{name[: MAX_NAME_LENGTH - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        spec = ToolSpec(name, offered.description or "", {"properties": {}} | offered.input_schema)
        return Tool(spec, Effect.EXTERNAL, partial(self._call, offered.name), self._name)

    async def _call(
        self, name: str, arguments: dict[str, Json], context: ToolContext
    ) -> ToolResult:
        try:
            client = await self._client()
        except UsageError as error:
            raise ToolError(str(error)) from None
        try:
            seconds = (self._server.timeout or CALL_MILLISECONDS) / 1000
            result = await client.call_tool(name, arguments, read_timeout_seconds=seconds)
        except Exception as error:
            unanswered = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT)
            unknown = isinstance(error, MCPError) and error.code in unanswered
            message = self._redact(f"{name} on the MCP server {self._name}: {_cause(error)}")
            raise ToolError(message, "outcome_unknown" if unknown else "tool_failed") from None

        structured = result.structured_content
        text = self._redact("\n".join(map(_text_of, result.content)) or to_json(structured or {}))
        shown = text if len(text) <= MAX_SHOWN else f"{text[:MAX_SHOWN]}\n[Cut. Ask for less.]"
        if result.is_error:
            raise ToolError(shown)
        if context.for_model:
            return ToolResult(shown)
        whole = text if structured is None else self._redact(to_json(structured))
        if len(whole) > MAX_BYTES:
            raise too_large(f"{name} ran, but its result")
        return ToolResult(whole if structured is None else json.loads(whole))

    def _redact(self, text: str) -> str:
        return redact(text, self._secrets)


async def _list_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    page = await client.list_tools()
    offered = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        offered += page.tools
    return offered


def _text_of(block: types.ContentBlock) -> str:
    inner = getattr(block, "resource", block)
    if (text := getattr(inner, "text", None)) is not None:
        return str(text)
    return f"[{block.type} {getattr(inner, 'uri', 'left out')}]"


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return "no answer in time." if isinstance(error, TimeoutError) else str(error) or repr(error)

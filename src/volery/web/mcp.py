"""MCP over HTTP. Its SDK takes a second to import, so that waits for the first client."""

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING

from starlette.types import Receive, Scope, Send

from volery.gateway.gateway import Gateway
from volery.records.swarms import Grant

if TYPE_CHECKING:
    from volery.mcp.http import HttpEndpoint


class McpOnDemand:
    def __init__(self, gateway: Gateway, grant: Grant) -> None:
        self._gateway, self._grant = gateway, grant
        self._endpoint: HttpEndpoint | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._endpoint:
            module = await asyncio.to_thread(import_module, "volery.mcp.http")
            self._endpoint = self._endpoint or module.HttpEndpoint(self._gateway, self._grant)
        await self._endpoint(scope, receive, send)

    async def aclose(self) -> None:
        if self._endpoint:
            await self._endpoint.aclose()

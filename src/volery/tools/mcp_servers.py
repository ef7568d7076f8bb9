"""The tools of the configured MCP servers."""

import asyncio
import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from volery.config.schema import McpServer
from volery.host.processes import HARMLESS_VARIABLES, Supervisor, clean_environment
from volery.records.errors import UsageError
from volery.records.redaction import worth_hiding
from volery.tools.protocol import Tool

if TYPE_CHECKING:
    from volery.tools.mcp_connection import Connection

VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
SECRET_NAME = re.compile("key|token|secret|passw|auth|credential|cookie", re.IGNORECASE)


class McpServers:
    """One connection to each server, opened at first use and shared by all callers."""

    def __init__(
        self, servers: dict[str, McpServer], supervisor: Supervisor, environ: Mapping[str, str]
    ) -> None:
        self._servers, self._supervisor, self._environ = servers, supervisor, environ
        self._connections: list[Connection] = []

    async def tools(self) -> list[Tool]:
        """Raises UsageError for a server that will not start."""
        if self._servers and not self._connections:
            from volery.tools.mcp_connection import Connection

            self._connections = [
                Connection(name, self._expanded(name, server), self._supervisor, self.secrets())
                for name, server in self._servers.items()
            ]
        offers = await asyncio.gather(*(connection.tools() for connection in self._connections))
        tools: dict[str, Tool] = {}
        for tool in (tool for offer in offers for tool in offer):
            if tools.setdefault(tool.spec.name, tool) is not tool:
                raise UsageError(f"Two MCP tools are both called {tool.spec.name}.")
        return [tools[name] for name in sorted(tools)]  # a steady order keeps prompts cached

    def secrets(self) -> frozenset[str]:
        """What the servers are given that must not be stored or printed."""
        found = set()
        for server in self._servers.values():
            for variable, _ in VARIABLE.findall(msgspec.json.encode(server).decode()):
                value = self._environ.get(variable, "")
                ordinary = variable in HARMLESS_VARIABLES or value.startswith("/")
                if SECRET_NAME.search(variable) or not ordinary:
                    found.add(value)
            for name, text in (server.env | server.headers).items():
                if SECRET_NAME.search(name):
                    value = VARIABLE.sub(lambda match: self._value_of(match) or "", text)
                    found |= {value, value.rpartition(" ")[2]}  # also without "Bearer"
        return worth_hiding(found)

    async def aclose(self) -> None:
        await asyncio.gather(*(connection.aclose() for connection in self._connections))

    def _value_of(self, match: re.Match[str]) -> str | None:
        value = self._environ.get(match[1])
        return value if match[2] is None else value or match[2]

    def _expanded(self, name: str, server: McpServer) -> McpServer:
        def value_of(match: re.Match[str]) -> str:
            if (value := self._value_of(match)) is None:
                raise UsageError(f"mcpServers.{name} uses ${{{match[1]}}}, which is not set.")
            return value

        kind = server.type or ("stdio" if server.command or not server.url else "http")
        if not (server.command if kind == "stdio" else server.url):
            raise UsageError(
                f"mcpServers.{name} needs a {'command' if kind == 'stdio' else 'url'}."
            )
        expand = partial(VARIABLE.sub, value_of)
        return McpServer(
            type=kind,
            command=server.command and expand(server.command),
            args=list(map(expand, server.args)),
            env=clean_environment(self._environ) | {k: expand(v) for k, v in server.env.items()},
            cwd=server.cwd and expand(server.cwd),
            url=server.url and expand(server.url),
            headers={key: expand(value) for key, value in server.headers.items()},
            timeout=server.timeout,
        )

"""A small MCP server: on stdio, or with `http` or `sse` on a loopback port that it prints."""

import asyncio
import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("sample", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int) -> dict[str, int]:
    """Adds."""
    return {"sum": a + b, "pid": os.getpid()}


@server.tool(name="env.get", structured_output=False)
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool(structured_output=False)
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]


@server.tool()
async def misbehave(how: str) -> str:
    if how == "die":
        os._exit(1)
    if how == "hang":
        await asyncio.Event().wait()
    raise ToolError("no such luck")


if __name__ == "__main__":
    if sys.argv[1:]:
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
        uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
    else:
        print("A line that is no message", flush=True)
        server.run()

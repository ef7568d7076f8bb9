"""Parents for tests: an MCP client of the official SDK, and children that end on cue."""

import asyncio
import json
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.shared.memory import create_client_server_memory_streams

from tests.support.model_server import Say, echo, until
from tests.support.volery import PROGRAM
from volery.gateway.gateway import Gateway, new_header
from volery.mcp.connection import serve
from volery.mcp.parent import Parent
from volery.records.swarms import Grant, SwarmKind

HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}


class Cues:
    """A model's `respond`. A prompt that starts with "hold" is answered once it is released."""

    def __init__(self, otherwise=echo):
        self._otherwise = otherwise
        self.released = set()

    async def __call__(self, request):
        if request.prompt.startswith("hold"):
            await until(lambda: {request.prompt, "all"} & self.released)
        return self._otherwise(request)


def calling(tool, **arguments):
    return Say(calls=[(tool, arguments)])


def results(request):
    return [json.loads(text) for text in request.tool_results]


def send(process, **message):
    process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    process.stdin.flush()


class Caller:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        return json.loads(result.content[0].text)

    async def spawn(self, task, **arguments):
        answer = await self("sessions_spawn", task=task, **{"collect": True} | arguments)
        assert answer["status"] == "accepted", answer
        return answer["runId"]

    async def wait(self, *ids, seconds=60):
        return await self("agents_wait", ids=ids, timeoutSeconds=seconds)

    async def result(self, run_id):
        [completed] = (await self.wait(run_id))["completed"]
        return completed

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}


@asynccontextmanager
async def connect(volery, swarm_id="s", **flags):
    """To a server in this process, which spares the start of another."""
    grant = Grant(workspace=str(volery.workspace), **flags)
    gateway = Gateway(volery.env)
    parent = Parent(gateway, new_header(swarm_id, SwarmKind.MCP, "test", grant))
    if gateway.archive.has(swarm_id):
        await parent.hold.take_up()

    @asynccontextmanager
    async def transport():
        async with create_client_server_memory_streams() as (ours, theirs):
            serving = asyncio.create_task(serve(parent, *theirs))
            try:
                yield ours
            finally:
                await ours[1].aclose()
                await serving

    async with Client(transport()) as client:
        yield Caller(client)


@asynccontextmanager
async def launch(volery, *flags, **options):
    """To `volery mcp`."""
    server = StdioServerParameters(
        command=str(PROGRAM), args=["mcp", *flags], env=volery.env, cwd=volery.workspace
    )
    with (volery.folder / "mcp.err").open("a") as errors:
        async with Client(stdio_client(server, errors), **options) as client:
            yield Caller(client)
    assert "Traceback" not in (volery.folder / "mcp.err").read_text()

import asyncio
import io
import json
import socket
from contextlib import asynccontextmanager

import aiohttp
import uvicorn
from mcp import Client

from tests.support.model_server import until
from tests.support.parents import HELLO, Caller, Cues
from volery.gateway.gateway import Gateway
from volery.mcp.http import HttpEndpoint
from volery.records.swarms import Grant

JSON = "application/json"
ACCEPT = {"Accept": f"{JSON}, text/event-stream"}
GREETING = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}


@asynccontextmanager
async def serving(volery, **options):
    grant = Grant(workspace=str(volery.workspace), opted_in=False)
    endpoint = HttpEndpoint(Gateway(volery.env), grant, **options)
    server = uvicorn.Server(uvicorn.Config(endpoint, lifespan="off", ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            await endpoint.aclose()
            server.should_exit = True
            await running


def statuses(volery):
    return sorted(summary.status for summary in Gateway(volery.env).archive.listing()[0])


async def test_each_session_has_its_own_swarm_which_pauses_when_it_ends(volery, model):
    cues = model.respond = Cues()
    volery.configure({"tools": {"swarm": True}})
    async with serving(volery) as url, Client(url) as staying:
        async with Client(url) as leaving:
            foreign = await Caller(leaving).spawn("hold")
        call = Caller(staying)
        assert (await call.wait(foreign))["errors"] == [{"runId": foreign, "error": "not_owner"}]
        await until(lambda: statuses(volery) == ["paused", "running"])
        cues.released.add("all")
        assert (await call.result(await call.spawn("hi")))["result"] == "hi"
    assert statuses(volery) == ["done", "paused"]


async def test_the_gate_follows_the_settings_at_once(volery):
    async with serving(volery) as url, Client(url) as client:
        call = Caller(client)
        assert set(await call.tools()) == {"sessions_spawn", "subagents"}
        assert (await call("sessions_spawn", task="x", collect=True))["status"] == "forbidden"
        volery.configure({"tools": {"swarm": True}})
        assert "agents_wait" in await call.tools()
        assert (await call.result(await call.spawn("x")))["status"] == "done"


async def test_a_session_that_falls_silent_ends(volery):
    async with serving(volery, idle_seconds=0.05) as url, aiohttp.ClientSession() as http:
        async with http.post(url, json=GREETING, headers=ACCEPT) as reply:
            await reply.read()
        headers = ACCEPT | {"Mcp-Session-Id": reply.headers["Mcp-Session-Id"]}
        async with asyncio.timeout(30):
            while reply.status != 404:
                await asyncio.sleep(0.1)
                ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
                async with http.post(url, json=ping, headers=headers) as reply:
                    await reply.read()


async def test_a_request_too_large_and_a_session_too_many_are_refused(volery, monkeypatch):
    monkeypatch.setattr("volery.mcp.http._MAX_SESSIONS", 1)
    async with serving(volery) as url, aiohttp.ClientSession(headers=ACCEPT) as http:
        codes = []
        for size in ((32 << 20) + 1, 32 << 20, 0):
            body = io.BytesIO(json.dumps(GREETING).encode().ljust(size))
            async with http.post(url, data=body, headers={"Content-Type": JSON}) as reply:
                codes.append(reply.status)
    assert codes == [413, 200, 503]

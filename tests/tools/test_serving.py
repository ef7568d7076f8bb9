import asyncio

import pytest
from mcp import Client, MCPError

from volery.records.errors import ToolError
from volery.records.messages import ToolSpec
from volery.tools.serving import Answer, Resource, build_server


def specs():
    return [ToolSpec(name, "Does it.", {"type": "object"}) for name in ("look", "change")]


async def echo(call):
    if call.name == "change":
        raise ToolError("not today")
    return Answer(call.name, structured=call.arguments)


async def test_tools_are_listed_with_what_they_can_do():
    async with Client(build_server(specs, echo, read_only=["look"], instructions="Hi")) as client:
        look, change = (await client.list_tools()).tools
        assert client.instructions == "Hi"
    assert (look.annotations.read_only_hint, look.annotations.destructive_hint) == (True, False)
    assert change.annotations is None


async def test_an_error_is_a_result_that_the_model_can_read():
    async with Client(build_server(specs, echo)) as client:
        good = await client.call_tool("look", {"a": 1})
        bad = await client.call_tool("change")
    assert (good.is_error, good.content[0].text) == (False, "look")
    assert good.structured_content == {"a": 1}
    assert (bad.is_error, bad.content[0].text) == (True, "not today")


async def test_a_long_call_reports_progress_and_can_be_cancelled():
    notes, cancelled = asyncio.Queue(), asyncio.Event()

    async def wait(call):
        call.status = lambda: "3 of 5 done"
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    async def note(progress, total, message):
        notes.put_nowait((progress, message))

    async with Client(build_server(specs, wait, progress_seconds=0.01)) as client:
        calling = asyncio.create_task(client.call_tool("look", progress_callback=note))
        assert [await notes.get(), await notes.get()] == [(1, "3 of 5 done"), (2, "3 of 5 done")]
        calling.cancel()
        await cancelled.wait()


async def test_resources_are_listed_and_read():
    types = Resource("volery://agents.d.ts", "agents.d.ts", "declare const agents")
    async with Client(build_server(specs, echo, resources=[types])) as client:
        [listed] = (await client.list_resources()).resources
        assert (await client.read_resource(listed.uri)).contents[0].text == types.text
        with pytest.raises(MCPError, match="no resource"):
            await client.read_resource("volery://other")

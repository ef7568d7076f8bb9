"""pydantic-ai's `openai-chat` provider stands for the rest, as a variable can point it here."""

import pytest

from tests.support.model_client import READ
from tests.support.model_server import KEY, Cut, Fail, Say, Stall
from volery.records.errors import Fault
from volery.records.messages import ToolMessage, Usage

pytest.importorskip("pydantic_ai")


@pytest.fixture
def other(connect, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("NO_PROXY", "*")
    return lambda **keys: connect(name="openai-chat/m", baseUrl=None, **keys)


async def test_a_conversation_with_tools(other, server):
    client = other()
    server.respond = lambda _: Say("Looking.", [("read", {"path": "a"})], reasoning="a thought")
    reply = await client.ask(tools=[READ])
    [call] = reply.message.calls
    assert ("".join(client.heard), call.arguments) == ("Looking.", '{"path": "a"}')
    assert reply.usage == Usage(10, 5, pytest.approx(35e-6))
    await client.ask("hello", reply.message, ToolMessage(call.id, "read", "text"), tools=[READ])
    request = server.requests[1]
    assert (request.system, request.tools, request.last) == ("Be brief.", ["read"], "text")
    assert b"a thought" in request.raw


async def test_usage_is_estimated_when_there_is_none(other, server):
    server.respond = lambda _: Say("x" * 400, input_tokens=None)
    usage = (await other().ask("y" * 4000, response_schema=READ.schema)).usage
    assert (usage.input_tokens > 1000, usage.output_tokens) == (True, 100)


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (Fail(429, headers={"Retry-After": "3"}), Fault.THROTTLED),
        (Fail(401, f"Bad key {KEY}"), Fault.CREDENTIALS),
        (Fail(500), Fault.TRANSIENT),
        (Cut(), Fault.TRANSIENT),
    ],
)
async def test_faults_are_not_retried(other, server, reply, fault):
    server.respond = lambda _: reply
    error = await other().error()
    assert (error.fault, len(server.requests), KEY in str(error)) == (fault, 1, False)


async def test_a_stall(other, server):
    server.respond = lambda _: Stall()
    assert "stalled" in str(await other(stallSeconds=0.3).error())

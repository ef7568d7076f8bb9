"""The ways in which servers that imitate OpenAI differ from it."""

import pytest

from tests.support.model_server import Raw, Say
from volery.records.errors import Fault
from volery.records.messages import Stop, ToolMessage


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def call(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


A, B = '{"a":1}', '{"b":2}'
TWO_CALLS = {
    "all index 0": [call("f", A, index=0, id="1"), call("f", B, index=0, id="2")],
    "no index": [call("f", A[:3], id="1"), call(None, A[3:]), call("f", B, id="2")],
    "no index or id": [call("f", A), call("f", B[:3]), call(None, B[3:])],
    "one id for all": [call("f", A, index=0, id="1"), call("f", B, index=1, id="1")],
    "name on every delta": [call("f", part, index=0, id="1") for part in (A[:3], A[3:], B)],
    "new id on every delta": [
        *(call("f", A[:3], index=0, id="1"), call("", A[3:], index=0, id="2")),
        call("f", B, index=1, id="3"),
    ],
    "interleaved": [
        *(call("f", A[:3], index=0, id="1"), call("f", B[:3], index=1, id="2")),
        *(call(None, A[3:], index=0), call(None, B[3:], index=1)),
    ],
    "objects": [call("f", {"a": 1}, index=0), call("f", {"b": 2}, index=1)],
}


@pytest.mark.parametrize("quirk", TWO_CALLS)
async def test_calls_are_told_apart(connect, server, quirk):
    server.respond = lambda _: Raw([*TWO_CALLS[quirk], "[DONE]"])
    calls = (await connect().ask()).message.calls
    assert [(call.name, call.arguments) for call in calls] == [("f", A), ("f", B)]
    assert len({call.id for call in calls if call.id}) == 2


async def test_content_outranks_the_finish_reason(connect, server):
    server.respond = lambda _: Say(calls=[("f", {})], stop="stop")
    assert len((await connect().ask()).message.calls) == 1
    server.respond = lambda _: Say("text", stop="tool_calls")
    said = (await connect().ask()).message
    assert (said.text, said.calls, said.stop) == ("text", (), Stop.COMPLETE)


async def test_a_stream_that_just_stops_is_not_a_reply(connect, server):
    server.respond = lambda _: Raw([delta(content="half")])
    assert (await connect().error()).fault is Fault.TRANSIENT


async def test_geminis_signature_goes_back_and_its_thinking_is_counted(connect, server):
    extra = {"google": {"thought_signature": "c2ln"}}
    usage = {"usage": {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 107}}
    events = [call("f", A, extra_content=extra), call("f", B), delta("stop") | usage]
    server.respond = lambda _: Raw(events)
    client = connect()
    reply = await client.ask()
    assert reply.usage.output_tokens == 100
    for _ in range(2):
        await client.ask("hello", reply.message, ToolMessage("1", "f", "done"))
        sent = server.requests[-1].body["messages"][2]["tool_calls"]
        assert [call.get("extra_content") for call in sent] == [extra, None]


async def test_openrouters_reasoning_cache_marks_and_bill(connect, server):
    block = {"type": "reasoning.text", "index": 0}
    parts = [{"text": "so "}, {"text": "it is"}, {"signature": "c2ln"}]
    events = [delta(reasoning_details=[block | part]) for part in parts]
    server.respond = lambda _: Raw([*events, delta("stop", content="x") | {"usage": {"cost": 0.5}}])
    client = connect(name="openrouter/anthropic/claude-haiku-4.5")
    reply = await client.ask()
    await client.ask("hello", reply.message, "more")
    system, _, said, _ = server.requests[1].body["messages"]
    assert said["reasoning_details"] == [block | {"text": "so it is", "signature": "c2ln"}]
    assert system["content"][0]["cache_control"] == {"type": "ephemeral"}
    assert reply.usage.cost_usd == 0.5


async def test_a_server_that_does_not_stream(connect, server):
    body = b'{"choices": [{"message": {"content": "whole"},\n"finish_reason": "stop"}]}'
    server.respond = lambda _: Raw([body], headers={"Content-Type": "application/json"})
    assert (await connect().ask()).message.text == "whole"

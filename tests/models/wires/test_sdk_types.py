"""The vendors' SDKs vouch for both ends: what Volery sends, and what the scripted server does."""

import collections.abc
import types
import typing

import pytest
import typing_extensions
from anthropic.types import RawMessageStreamEvent, message_create_params
from openai.types.chat import ChatCompletionChunk, completion_create_params
from openai.types.responses import ResponseStreamEvent, response_create_params
from pydantic import TypeAdapter

from tests.support.model_client import READ
from tests.support.model_server import Say
from tests.support.model_wires import WIRES
from volery.records.messages import AssistantMessage, ToolCall, ToolMessage

PARAMS = {
    "openai-completions": completion_create_params.CompletionCreateParamsStreaming,
    "openai-responses": response_create_params.ResponseCreateParamsStreaming,
    "anthropic-messages": message_create_params.MessageCreateParamsStreaming,
}
EVENTS = {
    "openai-completions": ChatCompletionChunk,
    "openai-responses": ResponseStreamEvent,
    "anthropic-messages": RawMessageStreamEvent,
}
EVERYTHING = Say("Looking.", [("read", {"path": "a"})], reasoning="hm")


def fits(value, kind):
    """Stricter than pydantic, which checks an Iterable lazily and lets unknown keys pass."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fits(value, args[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, arg) for arg in args)
    if origin is typing.Literal:
        return value in args
    if typing_extensions.is_typeddict(kind):
        fields = typing.get_type_hints(kind, include_extras=True)
        required = {k for k, field in fields.items() if typing.get_origin(field) is typing.Required}
        keys_fit = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return keys_fit and all(fits(item, fields[key]) for key, item in value.items())
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(fits(item, args[0]) for item in value)
    return isinstance(value, origin or kind)


@pytest.mark.parametrize("thinking", [None, "off", "minimal", "max"])
@pytest.mark.parametrize("older", [False, True])
async def test_requests_fit_the_sdks_types(connect, server, api, thinking, older):
    ids = ("claude-opus-5", "claude-haiku-4-5") if "anthropic" in api else ("gpt-6-sol", "o3")
    client = connect(api, f"lab/{ids[older]}", models=[{"id": ids[older], "maxTokens": 4000}])
    # OpenAI itself sends no reasoning on Chat Completions.
    server.respond = lambda _: "Looking." if api == "openai-completions" else EVERYTHING
    said = (await client.ask()).message
    foreign = AssistantMessage("Next.", (ToolCall("call_1", "read", "{}"),))
    await client.ask(
        *("hello", said, *(ToolMessage(call.id, "read", "text") for call in said.calls)),
        *("more", foreign, ToolMessage("call_1", "read", "gone", True)),
        tools=[READ],
        thinking=thinking,
        fast_mode=True,
        response_schema=READ.schema,
    )
    body = server.requests[1].body
    assert fits(body, PARAMS[api])
    assert not fits(body | {"tools": [{**body["tools"][0], "extra": 1}]}, PARAMS[api])


@pytest.mark.parametrize("wire", WIRES, ids=lambda wire: wire.api)
def test_scripted_streams_fit_the_sdks_types(wire):
    body = {"model": "m", "stream_options": {"include_usage": True}}
    events = [e for e in wire.events(EVERYTHING, body) if e not in ("[DONE]", {"type": "ping"})]
    assert len(TypeAdapter(list[EVENTS[wire.api]]).validate_python(events)) > 8

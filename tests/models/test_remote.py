import asyncio
import json
import socket

import pytest

from tests.support.model_client import READ
from tests.support.model_server import (
    KEY,
    Broken,
    Cut,
    Fail,
    ModelServer,
    Raw,
    Say,
    Slow,
    Stall,
    until,
)
from volery.models import streams
from volery.records.errors import Fault
from volery.records.messages import (
    AssistantMessage,
    RateHint,
    Stop,
    ToolCall,
    ToolMessage,
    ToolSpec,
    Usage,
)


async def test_text_streams_and_is_priced(connect, server, api):
    client = connect(api)
    reply = await client.ask("héllo \u2028 wörld")
    assert reply.message == AssistantMessage("héllo \u2028 wörld")
    assert client.heard == ["héllo ", "\u2028 wörld"]
    assert reply.usage == Usage(10, 5, pytest.approx(35e-6))
    [request] = server.requests
    assert request.system == "Be brief."
    assert KEY in request.headers.get("x-api-key", request.headers.get("Authorization"))


async def test_tool_calls_go_round(connect, server, api):
    client = connect(api)
    server.respond = lambda _: Say("Looking.", [("read", {"path": "a"}), ("read", {"path": "b"})])
    said = (await client.ask(tools=[READ])).message
    assert [json.loads(call.arguments) for call in said.calls] == [{"path": "a"}, {"path": "b"}]
    results = [ToolMessage(call.id, "read", f"text {n}") for n, call in enumerate(said.calls)]
    await client.ask("hello", said, *results, tools=[READ])
    request = server.requests[1]
    assert (request.tools, request.tool_results) == (["read"], ["text 0", "text 1"])
    assert (request.messages[1].text, len(request.messages[1].calls)) == ("Looking.", 2)


@pytest.mark.parametrize(("sent", "kept"), [("", "{}"), ('{"path": ', '{"path":'), ("[1]", "[1]")])
async def test_bad_arguments_reach_the_caller_but_never_go_back(connect, server, api, sent, kept):
    client = connect(api)
    server.respond = lambda _: Say(calls=[("read", sent)])
    said = (await client.ask()).message
    assert said.calls[0].arguments == kept
    await client.ask("hello", said, ToolMessage(said.calls[0].id, "read", "no", True))
    assert server.requests[1].messages[1].calls == [("read", "{}")]


@pytest.mark.parametrize("stop", [Stop.CUT_OFF, Stop.FILTERED])
async def test_a_reply_that_ends_early_says_why(connect, server, api, stop):
    server.respond = lambda _: Say("half", stop=stop.value)
    assert (await connect(api).ask()).message == AssistantMessage("half", stop=stop)


async def test_reasoning_goes_back_only_to_the_model_that_made_it(connect, server, api):
    server.respond = lambda _: Say(calls=[("read", {})], reasoning="a private thought")
    client = connect(api)
    said = (await client.ask()).message
    assert (said.text, client.heard) == ("", [])
    history = "hello", said, ToolMessage(said.calls[0].id, "read", "text")
    await client.ask(*history)
    await connect(api, "lab/other").ask(*history)
    _, same, other = server.requests
    signature = b"" if api == "openai-completions" else b"signed:"
    assert signature + b"a private thought" in same.raw
    assert b"thought" not in other.raw
    assert same.messages[1].calls == other.messages[1].calls == [("read", "{}")]


async def test_usage_is_estimated_when_the_stream_has_none(connect, server, api):
    server.respond = lambda _: Say("x" * 400, input_tokens=None)
    usage = (await connect(api).ask("y" * 4000)).usage
    assert (usage.input_tokens, usage.output_tokens) == (server.requests[0].size // 4, 100)
    assert usage.cost_usd > 0


async def test_cached_tokens_count_as_input_at_their_own_price(connect, server, api):
    server.respond = lambda _: Say("x", input_tokens=1000, cached_tokens=900, output_tokens=10)
    models = [{"id": "m", "cost": {"input": 1, "output": 5, "cacheRead": 0.1}}]
    reply = await connect(api, models=models).ask()
    assert reply.usage == Usage(1000, 10, pytest.approx(240e-6))


async def test_siblings_differ_only_at_the_end(connect, server, api):
    client = connect(api)
    for prompt in ("AAAA", "BBBB"):
        await client.ask(prompt, tools=[READ])
    first, second = (request.raw for request in server.requests)
    assert first.replace(b"AAAA", b"BBBB") == second
    assert first.index(b"AAAA") > max(first.index(b"Be brief."), first.index(b"Read a file."))


@pytest.mark.parametrize("after", [0, 2])
async def test_a_cut_or_stalled_stream_is_transient(connect, server, api, after):
    server.respond = lambda _: Cut(after=after)
    assert (await connect(api).error()).fault is Fault.TRANSIENT
    server.respond = lambda _: Stall(after=after)
    error = await connect(api, stallSeconds=0.05).error()
    assert (error.fault, str(error)) == (Fault.TRANSIENT, "lab/m: stalled: nothing came for 0.05 s")


async def test_a_slow_stream_outlives_the_stall_limit(connect, server):
    events = [b": keep-alive\n\n"] * 60 + [{"choices": [{"delta": {"content": "hi"}}]}, "[DONE]"]
    server.respond = lambda _: Slow(Raw(events), 0.02)
    assert (await connect(stallSeconds=1).ask()).message.text == "hi"


@pytest.mark.parametrize("trouble", [Cut, Stall])
async def test_a_whole_reply_survives_its_connection(connect, server, trouble, monkeypatch):
    monkeypatch.setattr(streams, "LINGER_SECONDS", 0.05)
    last = {"choices": [{"delta": {"content": "paid for"}, "finish_reason": "stop"}]}
    server.respond = lambda _: trouble(Slow(Raw([last]), 0), after=1)
    assert (await connect().ask()).message.text == "paid for"


@pytest.mark.parametrize("events", [[], ["{not json"], [b"data: \xff\n\n"], ["[" * 100_000], ["1"]])
async def test_an_empty_or_garbled_stream_is_transient(connect, server, api, events):
    server.respond = lambda _: Raw(events)
    assert (await connect(api).error()).fault is Fault.TRANSIENT


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("server_error", Fault.TRANSIENT),
        ("overloaded_error", Fault.THROTTLED),
        ("insufficient_quota", Fault.QUOTA),
        ("context_length_exceeded", Fault.CONTEXT),
    ],
)
async def test_an_error_inside_a_200_stream(connect, server, api, code, fault):
    server.respond = lambda _: Broken(Fail(500, "its own words", code=code))
    error = await connect(api).error()
    assert (error.fault, str(error)) == (fault, "lab/m: the stream failed: its own words")


async def test_an_error_in_a_200_body(connect, server, api):
    body = b'{"error": {"message": "busy", "code": 429}}'
    server.respond = lambda _: Raw([body], headers={"Content-Type": "application/json"})
    assert (await connect(api).error()).fault is Fault.THROTTLED


async def test_a_refusal_is_sent_once_and_carries_its_wait(connect, server, api):
    server.respond = lambda _: Fail(429, "Easy now.", {"Retry-After": "7"})
    error = await connect(api).error()
    assert (error.fault, error.retry_after, len(server.requests)) == (Fault.THROTTLED, 7, 1)
    assert str(error) == "lab/m: HTTP 429: Easy now."


async def test_secrets_that_a_server_repeats_are_hidden(connect, server, api):
    server.respond = lambda _: Fail(401, f"Bad key {KEY} for team-secret-1\x1b[2J")
    client = connect(
        api,
        apiKey=None,
        apiKeyEnv="K",
        environ={"K": f"{KEY}\r\n"},
        headers={"X-Team": "team-secret-1"},
    )
    assert str(await client.error()) == (
        "lab/m: HTTP 401: Bad key [redacted] for [redacted] [2J (the key is from K)"
    )
    assert server.requests[0].headers["X-Team"] == "team-secret-1"


@pytest.mark.parametrize("environ", [{}, {"LAB_KEY": " "}, {"LAB_KEY": "two\nlines"}])
async def test_a_missing_or_mangled_key_names_its_variable(connect, server, environ):
    error = await connect(apiKey=None, apiKeyEnv="LAB_KEY", environ=environ).error()
    assert (error.fault, server.requests) == (Fault.CREDENTIALS, [])
    assert "LAB_KEY" in str(error)


async def test_a_redirect_is_not_followed(connect, server):
    with ModelServer() as other:
        server.respond = lambda _: Fail(307, headers={"Location": f"{other.url}/chat/completions"})
        error = await connect().error()
    assert (error.fault, other.requests) == (Fault.UNAVAILABLE, [])
    assert other.url in str(error)


async def test_a_wrong_base_url_is_named(connect, server):
    assert f"{server.url}/v2" in str(await connect(baseUrl=f"{server.url}/v2").error())
    server.respond = lambda _: Raw([b"<html>"], headers={"Content-Type": "text/html"})
    assert "Check baseUrl" in str(await connect().error())


async def test_a_server_that_is_down_is_transient(connect):
    with ModelServer() as gone:
        pass
    assert (await connect(baseUrl=gone.url).error()).fault is Fault.TRANSIENT


async def test_an_oversized_reply_is_refused(connect, server, monkeypatch):
    monkeypatch.setattr(streams, "MAX_REPLY_BYTES", 1 << 20)
    server.respond = lambda _: Raw([b"data: " + b"x" * (2 << 20)])
    error = await connect().error()
    assert (error.fault, str(error)) == (Fault.REQUEST, "lab/m: the reply is over 1 MiB")


async def test_the_tightest_window_is_the_hint(connect, server):
    headers = {
        "X-RateLimit-Remaining-Requests": "50",
        "X-RateLimit-Reset-Requests": "1s",
        "X-RateLimit-Remaining-Tokens": "45",
        "X-RateLimit-Reset-Tokens": "1m30s",
    }
    server.respond = lambda _: Say("x", headers=headers)
    assert (await connect().ask()).rate == RateHint(3, 90)


async def test_connections_have_no_cap_and_close_on_cancel(connect, server):
    server.respond = lambda _: Stall()
    client = connect()
    asks = [asyncio.create_task(client.ask()) for _ in range(110)]
    await until(lambda: server.in_flight == 110)
    for ask in asks:
        ask.cancel()
    await asyncio.wait(asks)
    await until(lambda: server.in_flight == 0)
    assert all(ask.cancelled() for ask in asks)


async def test_an_empty_reply_does_not_spoil_the_conversation(connect, server):
    call = AssistantMessage(" ", (ToolCall("1", "read", "{}"),))
    history = "a", AssistantMessage(), "b", call, ToolMessage("1", "read", "text"), "c"
    await connect("anthropic-messages").ask(*history)
    turns = server.requests[0].body["messages"]
    kinds = [[block["type"] for block in turn["content"]] for turn in turns]
    assert kinds == [["text", "text"], ["tool_use"], ["tool_result", "text"]]


async def test_a_lost_connection_is_told_in_plain_words(connect, server):
    server.respond = lambda _: Cut()
    assert "was cut in the middle of the reply" in str(await connect().error())
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        told = str(await connect(baseUrl=f"http://{address}").error())
    assert address.partition(":")[2] in told and "Is the server running?" in told


async def test_half_an_emoji_does_not_spoil_a_reply(connect, server):
    chunk = '{"choices":[{"delta":{"content":"a\\ud83d \\ud83d\\ude00"},"finish_reason":"stop"}]}'
    server.respond = lambda _: Raw([chunk, "[DONE]"])
    assert (await connect("openai-completions").ask()).message.text == "a\ufffd \U0001f600"


@pytest.mark.parametrize("count", [10**30, -500])
async def test_a_nonsense_token_count_is_estimated(connect, server, count):
    server.respond = lambda _: Say("x", input_tokens=count, cached_tokens=count)
    usage = (await connect("openai-completions").ask()).usage
    assert 0 < usage.input_tokens < 1000
    assert 0 < usage.cost_usd < 0.001


async def test_tools_that_only_python_finds_equal_are_each_sent(connect, server, api):
    client = connect(api)
    for value in (1, True):
        await client.ask(tools=[ToolSpec("pick", "", {"const": value})])
    assert b'"const":1' in server.requests[0].raw and b'"const":true' in server.requests[1].raw

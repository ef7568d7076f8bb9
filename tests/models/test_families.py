import pytest

from tests.support.model_server import Raw
from volery.models.families import family_of
from volery.records.messages import AssistantMessage


@pytest.mark.parametrize(
    ("model", "thinking", "effort"),
    [
        ("gpt-4.1", "high", None),
        ("gpt-5-mini", "off", "minimal"),
        ("gpt-5.4", "minimal", "low"),
        ("gpt-5.4", "max", "xhigh"),
        ("gpt-6-sol", "off", "none"),
        ("gpt-6.1-sol", "off", "low"),
        ("claude-opus-5", "off", "none"),
        ("claude-opus-5-5", "off", "low"),
        ("unheard-of", "xhigh", "xhigh"),
        ("unheard-of", None, None),
    ],
)
def test_the_nearest_accepted_effort(model, thinking, effort):
    assert family_of(model).effort(thinking) == effort


@pytest.mark.parametrize(
    ("api", "model", "sent"),
    [
        ("openai-completions", "m", {"reasoning_effort": "high", "service_tier": "priority"}),
        ("openai-responses", "m", {"reasoning": {"effort": "high"}, "service_tier": "priority"}),
        (
            "anthropic-messages",
            "claude-opus-5",
            {
                "thinking": {"type": "adaptive"},
                "output_config": {"effort": "high"},
                "speed": "fast",
            },
        ),
        ("anthropic-messages", "m", {"thinking": {"type": "enabled", "budget_tokens": 6144}}),
    ],
)
async def test_thinking_and_fast_mode_reach_the_wire(connect, server, api, model, sent):
    client = connect(api, f"lab/{model}")
    await client.ask(thinking="high", fast_mode=True)
    await client.ask()
    assert sent.items() <= server.requests[0].body.items()
    assert not sent.keys() & server.requests[1].body.keys()


@pytest.mark.parametrize(
    ("name", "fast"),
    [("anthropic/claude-opus-5", True), ("anthropic/claude-haiku-4-5", False), ("lab/m", False)],
)
async def test_auto_takes_the_fast_tier_where_there_is_one(connect, server, name, fast):
    await connect("anthropic-messages", name).ask(fast_mode="auto")
    [request] = server.requests
    assert ("speed" in request.body, "anthropic-beta" in request.headers) == (fast, fast)


async def test_a_listed_model_is_priced_by_the_tier_that_served_it(connect, server):
    client, costs = connect("openai-responses", "openai/gpt-5"), []
    for tier in ("default", "priority"):
        response = {"usage": {"input_tokens": 1000, "output_tokens": 100}, "service_tier": tier}
        server.respond = lambda _, r=response: Raw([{"type": "response.completed", "response": r}])
        costs.append((await client.ask(fast_mode=True)).usage.cost_usd)
    assert costs == pytest.approx([0.00225, 0.0045])
    assert (client.model.priced, client.model.context_window) == (True, 400_000)


async def test_a_model_without_a_price_has_no_cost(connect):
    for client in connect(name="lab/gpt-5"), connect(name="openai/unheard-of"):
        assert (client.model.priced, (await client.ask()).usage.cost_usd) == (False, None)


async def test_claude_caches_the_shared_prefix_and_then_the_conversation(connect, server):
    client = connect("anthropic-messages")
    await client.ask()
    await client.ask("hello", AssistantMessage("hi"), "more")
    assert [request.raw.count(b"cache_control") for request in server.requests] == [1, 2]
    assert "cache_control" in server.requests[0].body["system"][0]

"""What a swarm does, whichever language drives it.

To run it under other options, import all of this module and define the fixture `options` anew.
"""

import itertools
import signal
import threading
from collections import Counter

import pytest

from tests.behaviour.fronts import Front
from tests.support.model_server import Fail, Stall, structured, until
from tests.support.volery import wait_for

PROMPTS = [f"item {number}" for number in range(12)]


@pytest.fixture
def options():
    """Given to every call."""
    return {}


@pytest.fixture(params=["javascript", "python", "library"])
def front(request, volery, options):
    return Front(request.param, volery, options)


def asked(model):
    return Counter(request.last for request in model.requests)


def counts(volery):
    return {status: count for status, count in volery.summary("job")["counts"].items() if count}


def test_a_fan_out_keeps_its_order_and_its_caps(front, model, volery):
    async def respond(request):
        await until(lambda: model.peak >= 3)
        return structured({"n": int(request.prompt.split()[1])})

    model.respond = respond
    volery.configure({"tools": {"swarm": {"maxChildrenPerGroup": 5}}})
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    done = front.run("fanOut", {"max_concurrent": 3}, prompts=PROMPTS, more={"schema": schema})
    assert done.json == [{"n": number} for number in range(12)]
    assert (done.code, model.peak, len(model.requests)) == (0, 3, 12)
    assert "== Fan out\nunder way\n" in done.err
    assert {child["phase"] for child in volery.children("job")} == {"Fan out"}


def test_identical_prompts_give_separate_results_that_are_kept(front, model):
    numbers = itertools.count()
    model.respond = lambda _: f"answer {next(numbers)}"
    first = front.run("fanOut", prompts=["same"] * 3).json
    assert sorted(first) == ["answer 0", "answer 1", "answer 2"]
    assert front.resume().json == first
    assert len(model.requests) == 3


def test_a_race_goes_on_with_its_winner_and_the_losers_are_killed(front, model, volery):
    model.respond = lambda request: Stall() if "slow" in request.prompt else request.prompt
    done = front.run("race", prompts=["slow 1", "quick", "slow 2"])
    assert (done.code, done.out) == (0, "after quick\n")
    assert counts(volery) == {"done": 2, "killed": 2}


def test_each_failure_reaches_its_own_caller_with_its_cause(front, model):
    replies = {"good": "fine", "bad": Fail(400, "no thanks"), "odd": "prose", "late": Stall()}
    model.respond = lambda request: replies[request.prompt]
    more = {"odd": {"schema": {"type": "integer"}}, "late": {"timeoutSeconds": 0.2}}
    done = front.run("settle", calls=[[prompt, more.get(prompt, {})] for prompt in replies])
    good, bad, odd, late = done.json
    assert (done.code, good) == (0, "fine")
    assert bad[:2] == odd[:2] == ["SwarmAgentError", "failed"]
    assert "no thanks" in bad[2]
    assert odd[3] and not bad[3]
    assert late[:2] == ["SwarmAgentError", "timeout"]


def test_a_failure_that_nobody_catches_fails_the_swarm(front, model, volery):
    model.respond = lambda _: Fail(400, "no thanks")
    done = front.run("fanOut", prompts=["bad"])
    assert (done.code, done.out) == (1, "")
    assert "no thanks" in done.err
    assert volery.summary("job")["status"] == "failed"


def test_the_total_cap_holds_until_it_is_raised(front, model):
    capped = front.run("fanOut", {"max_total": 5}, prompts=PROMPTS)
    assert capped.code and "maxTotalPerGroup" in capped.err
    assert len(model.requests) <= 5
    assert front.resume({"max_total": 12}).json == PROMPTS
    assert asked(model) == Counter(PROMPTS)


def test_a_spent_budget_pauses_until_it_is_raised(front, model, volery):
    paused = front.run("fanOut", {"max_tokens": 60, "max_concurrent": 2}, prompts=PROMPTS)
    assert paused.code == 3 and "maxTokens" in paused.err
    assert 4 <= len(model.requests) <= 5
    assert "failed" not in counts(volery)
    assert front.resume({"max_tokens": 1000}).json == PROMPTS
    assert asked(model) == Counter(PROMPTS)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT], ids=["kill-9", "ctrl-c"])
def test_finished_work_outlives_the_process(front, model, volery, blow):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    early, struck = PROMPTS[:5], threading.Event()

    async def respond(request):
        await until(lambda: request.prompt in early or struck.is_set())
        return request.prompt

    model.respond = respond
    process = front.start("fanOut", {"max_concurrent": 2}, prompts=PROMPTS)
    wait_for(lambda: len(model.requests) == 7)  # a slot frees only once its result is stored
    process.send_signal(blow)
    struck.set()
    assert process.finish().code == (3 if blow is signal.SIGINT else -blow)
    assert front.resume().json == PROMPTS
    assert all(asked(model)[prompt] == 1 for prompt in early)
    assert len(model.requests) <= 14
    assert counts(volery) == {"done": 12}


def test_a_session_remembers_its_turns_across_kill_9(front, model):
    struck = threading.Event()

    async def recite(request):
        await until(lambda: request.last != "b" or struck.is_set())
        return "+".join(turn.text for turn in request.messages if turn.role == "user")

    model.respond = recite
    process = front.start("chat", prompts=["a", "b", "c"])
    wait_for(lambda: len(model.requests) == 2)
    process.kill()
    process.finish()
    struck.set()
    assert front.resume().json == ["a", "a+b", "a+b+c"]
    assert asked(model)["a"] == 1
    assert "Be brief" in model.requests[-1].system

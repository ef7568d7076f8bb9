import json
import stat

import pytest

from tests.support.accounts import (
    SPENT,
    accepted,
    declare,
    monthly,
    packet_in,
    packets,
    payer,
    standings,
    writes_files,
)
from tests.support.model_server import KEY, Fail, Say, structured
from tests.support.repository import git, make_repository
from volery.harnesses.prompts import INTENT_MISSING

ONE = "return await agents.run('Write the files')"
FLAGS = ("--id", "a", "--allow", "write")
CROWDED = {"input_tokens": 70_000}


def written(volery):
    return sorted(path.name for path in volery.workspace.glob("*.txt"))


def test_a_child_whose_account_turns_critical_finishes_on_another_vendor(volery, model):
    declare(volery, model, one=("x", monthly(1000)), sibling=("x", monthly(10**6)), other="y")
    make_repository(volery.workspace, {"script.js": ONE})
    model.respond = writes_files(4, input_tokens=455)
    done = volery.run(ONE, *FLAGS, "--pool", "one,sibling,other", "--json")

    assert done.json["value"] == "all written"
    assert done.json["counts"]["done"] == 1
    assert written(volery) == ["1.txt", "2.txt", "3.txt", "4.txt"]
    assert [payer(request) for request in model.requests] == ["one"] * 3 + ["other"] * 3
    assert ["handoff" in request.tools for request in model.requests[:4]] == [0, 0, 1, 0]
    [opening] = model.requests[3].messages
    assert opening.text.startswith("Write the files")

    [packet] = accepted(volery)
    assert packet == packet_in(model.requests[3])
    assert stat.S_IMODE(packets(volery)[0].stat().st_mode) == 0o600
    assert packet["reason"] == "capacity_critical"
    assert (packet["plan"], packet["branch"], packet["pushed"]) == ("a", "main", False)
    assert packet["head"] == git(volery.workspace, "rev-parse", "HEAD")
    assert packet["dirty"] == ["1.txt", "2.txt"]
    assert (packet["done"], packet["next"]) == (["wrote 1", "wrote 2"], ["write the rest"])
    assert packet["from"]["profile"] == "one"
    assert [entry["leases"] for entry in standings(volery).values()] == [0, 0, 0]


def test_with_nowhere_better_work_stays_on_a_critical_account(volery, model):
    declare(volery, model, one="x", two="y")
    volery.env["VOLERY_CAPACITY_CAP"] = "@one=8,@two=5"
    model.respond = writes_files(2)
    assert volery.run(ONE, *FLAGS, "--pool", "one,two").out == "all written\n"
    assert [payer(request) for request in model.requests] == ["one"] * 3
    assert packets(volery) == []


def test_a_task_several_windows_long_finishes_with_no_account_declared(volery, model):
    work = writes_files(12)

    def respond(request):
        size = 25_000 * sum(bool(message.calls) for message in request.messages) + 25_000
        assert size <= 100_000
        reply = work(request)
        reply.input_tokens = size
        return reply

    model.respond = respond
    assert volery.run(ONE, *FLAGS).out == "all written\n"
    assert len(written(volery)) == 12
    assert [packet["reason"] for packet in accepted(volery)] == ["context_pressure"] * 4
    assert {packet["head"] for packet in accepted(volery)} == {""}
    assert not (volery.home / "shared.db").exists()


def test_the_threshold_of_context_is_a_setting(volery, model):
    volery.configure({"handoff": {"contextPct": 80}})
    model.respond = writes_files(2, **CROWDED)
    assert volery.run(ONE, *FLAGS).out == "all written\n"
    assert packets(volery) == []


def test_a_child_refused_in_mid_turn_gets_a_packet_without_intent(volery, model):
    declare(volery, model, one="x", sibling="x", other="y")
    work = writes_files(3)
    model.respond = lambda r: SPENT if payer(r) == "one" and r.tool_results[1:] else work(r)
    assert volery.run(ONE, *FLAGS, "--pool", "one,sibling,other").out == "all written\n"

    assert [payer(request) for request in model.requests] == ["one"] * 3 + ["other"] * 2
    assert not any("handoff" in request.tools for request in model.requests)
    [packet] = accepted(volery)
    assert (packet["reason"], packet["next"]) == ("usage_limit", [INTENT_MISSING])
    assert packet["verified"] == packet["decisions"] == []
    assert "2.txt" in packet["done"][-2]


def test_a_context_that_overflows_unforeseen_hands_off_unasked(volery, model):
    work, too_long = writes_files(3), Fail(400, "maximum context length exceeded")
    model.respond = lambda request: too_long if request.tool_results[1:] else work(request)
    assert volery.run(ONE, *FLAGS).out == "all written\n"
    [packet] = accepted(volery)
    assert (packet["reason"], packet["next"]) == ("context_pressure", [INTENT_MISSING])


@pytest.mark.parametrize(
    "answer",
    [Say("Fine, I stop."), structured(0), Say(calls=[("handoff", {"done": ["all"], "next": []})])],
)
def test_what_an_attempt_says_instead_of_its_intent_is_no_result(volery, model, answer):
    def respond(request):
        if packet_in(request):
            return structured(42)
        if "handoff" in request.tools:
            return answer
        return Say(calls=[("glob", {"pattern": "*"})], **CROWDED)

    model.respond = respond
    script = "return await agents.run('Count', { schema: { type: 'integer' } })"
    assert volery.run(script, *FLAGS).out == "42\n"
    assert accepted(volery)[0]["next"] == [INTENT_MISSING]
    assert len(model.requests) <= 4


@pytest.mark.parametrize(
    ("path", "limit"), [("same", "handoff.maxWithoutProgress"), ("{}", "after 6 turns")]
)
def test_handoffs_do_not_let_a_child_run_for_ever(volery, model, path, limit):
    def respond(request):
        if "handoff" in request.tools:
            return Say(calls=[("handoff", {"next": ["again"]})])
        return Say(calls=[("glob", {"pattern": path.format(len(model.requests))})], **CROWDED)

    volery.configure({"agents": {"defaults": {"maxTurns": 6}}})
    model.respond = respond
    failed = volery.run(ONE, *FLAGS)
    assert failed.code == 1
    assert limit in failed.err
    assert len(model.requests) <= 11


def test_a_session_goes_on_from_its_handoff(volery, model):
    def respond(request):
        if "handoff" in request.tools:
            return Say(calls=[("handoff", {"done": ["the word is heron"], "next": ["answer"]})])
        return Say("ok", **CROWDED if request.last == "first" else {})

    model.respond = respond
    script = """const session = await agents.session("Be brief.");
        for (const text of ["first", "second", "third"]) await session.send(text);"""
    assert volery.run(script, *FLAGS).code == 0
    opening, _, third = model.requests[-1].messages
    assert all(word in opening.text for word in ("first", "second", "heron"))
    assert (third.text, len(model.requests)) == ("third", 4)


def test_a_successor_works_in_the_same_worktree(volery, model):
    make_repository(volery.workspace, {"script.js": ""})
    model.respond = writes_files(2, **CROWDED)
    script = "return await agents.run('Write', { isolation: 'worktree', branch: 'work' })"
    assert volery.run(script, *FLAGS).out == "all written\n"
    assert [(p["branch"], p["dirty"]) for p in accepted(volery)][-1] == ("work", ["1.txt", "2.txt"])
    assert git(volery.workspace, "diff", "--name-only", "main", "work") == "1.txt\n2.txt"


def test_a_packet_is_written_without_secrets(volery, model):
    token = "ghp_" + "a1" * 18

    def respond(request):
        if "handoff" in request.tools:
            return Say(calls=[("handoff", {"done": [f"saw {KEY}"], "next": [f"use {token}"]})])
        return "over" if packet_in(request) else Say(calls=[("glob", {"pattern": "*"})], **CROWDED)

    model.respond = respond
    assert volery.run(ONE, *FLAGS).out == "over\n"
    [path] = packets(volery)
    packet = json.loads(path.read_text())
    assert (packet["done"], packet["next"]) == (["saw [redacted]"], ["use [redacted]"])

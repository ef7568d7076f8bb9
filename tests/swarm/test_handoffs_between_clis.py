"""The real Claude Code and Codex, which read their quota from the scripted model's headers."""

import asyncio
import time

import pytest

from tests.support.accounts import accepted, declare, monthly, payer, standings, writes_files
from tests.support.clis import environment, log_in, own_login, quota, usage_limit
from tests.support.model_server import Say
from volery.harnesses.prompts import INTENT_MISSING

ONE = "return await agents.run('Write the files')"
FLAGS = ("--id", "a", "--allow", "write")


@pytest.fixture
def pool(volery, model, tmp_path):
    declare(volery, model, native=("x", monthly(10_000)))
    volery.env |= environment()
    for cli in ("claude", "codex"):
        home = str(log_in(cli, tmp_path / cli, model))
        volery.configure({"accounts": {cli: {"harness": cli, "home": home}}})


def payers(model):
    paid = [payer(request) for request in model.requests]
    return [name for at, name in enumerate(paid) if paid[at - 1 : at] != [name]]


@pytest.mark.usefixtures("pool")
def test_work_goes_from_native_to_claude_code_to_codex_and_back(volery, model):
    volery.configure({"accounts": {"last": {"model": "x/m", "apiKeyEnv": "KEY_last"}}})
    volery.env["KEY_last"] = "dummy-token-of-last"
    work = writes_files(6)

    def respond(request):
        reply, name = work(request), payer(request)
        if name == "native":
            reply.input_tokens = 4_600
        elif name != "last":
            reply.headers = quota(name, used_pct=95)
        return reply

    model.respond = respond
    done = volery.run(ONE, *FLAGS, "--pool", "native,claude,codex,last", "--json")
    assert (done.json["value"], done.json["counts"]["done"]) == ("all written", 1)
    assert payers(model) == ["native", "claude", "codex", "last"]
    assert len(list(volery.workspace.glob("*.txt"))) == 6
    told = [(p["from"]["profile"], p["reason"], p["next"]) for p in accepted(volery)]
    assert told == [(name, "capacity_critical", ["write the rest"]) for name in payers(model)[:3]]
    for name, vendor in (("claude", "anthropic"), ("codex", "openai")):
        entry = standings(volery)[name]
        assert (entry["vendor"], entry["headroomPct"], entry["source"]) == (vendor, 5, "vendor")


@pytest.mark.usefixtures("pool")
@pytest.mark.parametrize(("first", "second"), [("claude", "codex"), ("codex", "claude")])
def test_a_cli_refused_in_mid_turn_hands_off_unasked(volery, model, first, second):
    work = writes_files(2)
    model.respond = lambda r: (
        usage_limit(first) if payer(r) == first and r.tool_results else work(r)
    )
    assert volery.run(ONE, *FLAGS, "--pool", f"{first},{second}").out == "all written\n"
    assert payers(model) == [first, second]
    [packet] = accepted(volery)
    assert (packet["reason"], packet["next"]) == ("usage_limit", [INTENT_MISSING])
    assert standings(volery)[first]["resetsAt"] == pytest.approx(time.time() + 3600, abs=180)


def test_a_subscription_that_is_not_declared_is_waited_for(volery, model, tmp_path):
    volery.env |= own_login("claude", tmp_path / "claude", model)
    answer = Say("awake", headers=quota("claude", used_pct=1))
    model.respond = lambda _: (
        answer if model.requests[1:] else usage_limit("claude", time.time() + 4)
    )
    assert volery.run(ONE, "--model", "claude/default").out == "awake\n"
    assert standings(volery)["claude"]["headroomPct"] == 99


@pytest.mark.usefixtures("pool")
def test_a_codex_home_has_one_writer_at_a_time_even_under_two_swarms(volery, model):
    async def respond(_):
        await asyncio.sleep(0.5)
        return "done"

    model.respond = respond
    volery.write("two.js", "return await Promise.all([agents.run('a'), agents.run('b')])")
    swarms = [volery.start("run", "two.js", "--pool", "codex", "--allow", "write") for _ in "ab"]
    assert [swarm.finish().json for swarm in swarms] == [["done", "done"]] * 2
    assert model.peak == 1

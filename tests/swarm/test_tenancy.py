import signal
import time
from collections import Counter

import pytest

from tests.support.accounts import (
    SPENT,
    accepted,
    declare,
    monthly,
    packets,
    payer,
    spent_for,
    standings,
    writes_files,
)
from tests.support.model_server import Say, Stall
from tests.support.volery import wait_for

ONE = "return await agents.run('Write the files')"
FLAGS = ("--id", "a", "--allow", "write")


def many(count):
    prompts = [str(n) for n in range(count)]
    return f"return await Promise.all({prompts}.map((prompt) => agents.run(prompt)))"


def test_no_request_leaves_the_pool_and_checks_add_none(volery, model):
    declare(volery, model, one=("x", monthly(10**6)), two=("y", monthly(10**6)), outside="x")
    done = volery.run(many(40), "--pool", "one,two", "--model", "lab/m")
    assert done.json == [str(n) for n in range(40)]
    paid = Counter(map(payer, model.requests))
    assert (set(paid), paid.total()) == ({"one", "two"}, 40)
    assert standings(volery)["one"]["headroomPct"] == round(100 - paid["one"] * 15 / 10**4, 2)


def test_a_named_model_runs_only_on_an_account_of_its_provider(volery, model):
    declare(volery, model, one="x", two="y")
    script = "return await agents.run('hi', { model: args })"
    assert volery.run(script, "--pool", "one,two", "--args", '"y/big"').out == "hi\n"
    refused = volery.run(script, "--pool", "one,two", "--args", '"lab/m"')
    assert "No account of the pool serves lab/m" in refused.err
    assert [(payer(r), r.body["model"]) for r in model.requests] == [("two", "big")]


def test_an_account_without_its_key_does_not_use_the_providers(volery, model):
    declare(volery, model, one="x")
    del volery.env["KEY_one"]
    paused = volery.run(ONE, "--pool", "one")
    assert (paused.code, model.requests) == (3, [])
    assert "Set KEY_one" in paused.err


@pytest.mark.parametrize("results_before", [0, 1])
def test_a_refused_task_waits_for_the_reset_and_not_for_a_sibling(volery, model, results_before):
    declare(volery, model, one=("x", monthly(10**6)), sibling="x")
    work, times = writes_files(2), []

    def respond(request):
        times.append(time.time())
        return spent_for(1) if len(times) == results_before + 1 else work(request)

    model.respond = respond
    script = "return await agents.run('Write', { timeoutSeconds: 60 })"
    done = volery.run(script, *FLAGS, "--pool", "one,sibling")
    assert done.out == "all written\n"
    assert "Sleeping until it resets" in done.err
    assert [payer(request) for request in model.requests] == ["one"] * 4
    assert times[results_before + 1] - times[results_before] >= 1
    assert packets(volery) == []


@pytest.mark.parametrize("refusal", [SPENT, spent_for(13 * 3600)])
def test_a_resume_does_not_take_a_refused_task_to_a_sibling_either(volery, model, refusal):
    declare(volery, model, one=("x", monthly(10**6)), sibling="x")
    model.respond = lambda request: refusal if payer(request) == "one" else "done"
    paused = volery.run(ONE, *FLAGS, "--pool", "one,sibling")
    assert paused.code == 3
    assert ("--wait-for-reset 13h" in paused.err) == (refusal is not SPENT)
    assert standings(volery)["one"]["verdict"] == "critical"
    assert volery("resume", "a").code == 3
    model.respond = lambda _: "done"
    assert volery("resume", "a").out == "done\n"
    assert {payer(request) for request in model.requests} == {"one"}
    assert standings(volery)["one"]["verdict"] == "ok"


def test_a_reset_is_waited_out_with_no_account_and_off_the_clock(volery, model):
    model.respond = lambda request: spent_for(3) if len(model.requests) == 1 else request.prompt
    assert volery.run("return await agents.run('hi', { timeoutSeconds: 2.5 })").out == "hi\n"
    assert not (volery.home / "shared.db").exists()


def test_resets_that_never_come_end_in_a_pause(volery, model):
    model.respond = lambda _: spent_for(1)
    assert (volery.run(ONE).code, len(model.requests)) == (3, 4)


def test_a_sleeping_swarm_holds_no_lease_and_pauses_on_a_signal(volery, model):
    declare(volery, model, one="x")
    model.respond = lambda _: spent_for(3600)
    process = volery.start_run(many(3), "--pool", "one", "--max-concurrent", "1", "--json")
    wait_for(lambda: "Sleeping until" in process.err)
    wait_for(lambda: standings(volery)["one"]["leases"] == 0)
    process.send_signal(signal.SIGTERM)
    paused = process.finish()
    assert (paused.code, paused.json["counts"]["queued"], len(model.requests)) == (3, 3, 1)


def test_a_limit_is_metered_across_processes(volery, model):
    declare(volery, model, one=("x", {"usd": 0.3, "per": "month"}))
    model.respond = lambda _: Say("ok", input_tokens=55_000)
    flags = ("--pool", "one", "--max-concurrent", "1", "--wait-for-reset", "0", "--json")
    assert volery.run(many(4), *flags).code == 0
    paused = volery.run(many(4), *flags)
    assert (paused.code, paused.json["counts"]["done"], len(model.requests)) == (3, 2, 6)
    assert "spent its limit for the month. The earliest reset is at" in paused.json["error"]


def test_a_spent_limit_moves_the_work_without_one_more_request(volery, model):
    declare(volery, model, one=("x", monthly(100)), two="x")
    model.respond = writes_files(2, input_tokens=200)
    assert volery.run(ONE, *FLAGS, "--pool", "one,two").out == "all written\n"
    assert [payer(request) for request in model.requests] == ["one", "two", "two"]
    assert accepted(volery)[0]["reason"] == "capacity_critical"


def test_leases_end_with_their_process(volery, model):
    declare(volery, model, one="x")
    model.respond = lambda _: Stall()
    process = volery.start_run(many(3), "--pool", "one")
    wait_for(lambda: standings(volery)["one"]["leases"] == 3)
    process.kill()
    process.finish()
    assert standings(volery)["one"]["leases"] == 0


def test_reuse_finds_a_result_whichever_account_paid(volery, model):
    declare(volery, model, one="x", two="y")
    assert volery.run(many(4), "--pool", "one,two", "--id", "a").code == 0
    assert volery.run(many(4), "--pool", "one,two", "--reuse", "a").code == 0
    assert sorted(map(payer, model.requests)) == ["one", "one", "two", "two"]

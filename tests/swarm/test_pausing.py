import asyncio

import pytest

from tests.support.model_server import Fail, Say, Stall, until
from tests.support.volery import wait_for

FORTY = "return await Promise.all(Array.from({ length: 40 }, (_, n) => agents.run(`${n}`)))"
ALL = [str(n) for n in range(40)]


@pytest.mark.parametrize(
    "trouble",
    [
        Fail(401, "Incorrect API key"),
        Fail(429, "You exceeded your current quota", code="insufficient_quota"),
        Fail(404, "The model m does not exist", code="model_not_found"),
    ],
)
def test_trouble_with_an_account_pauses_and_fails_nobody(volery, model, trouble):
    answered = []

    def respond(request):
        if len(answered) >= 15:
            return trouble
        answered.append(request.prompt)
        return request.prompt

    model.respond = respond
    paused = volery.run(FORTY, "--id", "a", "--json")
    assert (paused.code, paused.json["failures"], paused.json["counts"]["done"]) == (3, [], 15)
    assert trouble.message in paused.err
    model.respond = lambda request: answered.append(request.prompt) or request.prompt
    assert volery("resume", "a").json == ALL
    assert sorted(answered) == sorted(ALL)


def test_a_model_that_one_call_names_wrongly_fails_only_that_child(volery, model):
    missing = Fail(404, "The model x does not exist", code="model_not_found")
    model.respond = lambda r: missing if r.body["model"] == "x" else "ok"
    script = """
    const wrong = await agents.run("a", { model: "lab/x" }).catch(error => error.status);
    return [wrong, await agents.run("b")];
    """
    assert volery.run(script).json == ["failed", "ok"]


@pytest.mark.parametrize(
    ("flag", "low", "high"), [("--max-tokens", "150", "1000"), ("--max-cost", "0.00034", "1")]
)
def test_a_budget_holds_across_a_resume(volery, model, flag, low, high):
    paused = volery.run(FORTY, "--id", "a", "--max-concurrent", "4", flag, low)
    assert paused.code == 3 and f"volery resume a {flag}" in paused.err
    sent = len(model.requests)
    assert 10 <= sent <= 13
    assert volery("resume", "a").code == 3
    assert len(model.requests) == sent
    assert volery("resume", "a", flag, high).json == ALL
    assert len(model.requests) == 40


def test_a_server_that_admits_two_at_once_is_not_stormed(volery, model):
    inside, refused = [], []

    async def respond(request):
        if len(inside) >= 2:
            refused.append(request)
            return Fail(429, "Too many at once")
        inside.append(request)
        await asyncio.sleep(0.02)
        inside.remove(request)
        return request.prompt

    model.respond = respond
    assert volery.run(FORTY, "--max-concurrent", "32").json == ALL
    assert len(refused) < 60


def test_stop_ends_every_child_and_sends_nothing_more(volery, model):
    model.respond = lambda _: Stall()
    process = volery.start_run(FORTY, "--id", "a")
    wait_for(lambda: len(model.requests) == 8)
    stopped = volery("stop", "a", "--json")
    assert (stopped.json["status"], stopped.json["counts"]["killed"]) == ("stopped", 40)
    assert {f["error"] for f in stopped.json["failures"]} == {"The operator stopped the swarm."}
    assert process.finish().code == 1
    assert volery("resume", "a").code == 1
    assert len(model.requests) == 8


def test_stop_ends_a_swarm_that_nobody_owns(volery, model):
    model.respond = lambda _: Fail(401)
    volery.run(FORTY, "--id", "a")
    assert volery("stop", "a", "--json").json["counts"]["killed"] == 40


def test_one_child_can_be_stopped(volery, model):
    model.respond = lambda _: Stall()
    process = volery.start_run('return agents.run("a").catch(e => e.status)', "--id", "a")
    wait_for(lambda: model.requests)
    assert volery("stop", "a.1").code == 0
    assert process.finish().out == "killed\n"


def test_stop_cuts_short_a_pause_that_waits_for_a_reply(volery, model):
    async def respond(request):
        await until(lambda: len(model.requests) == 2)
        return Stall() if request.prompt == "a" else Fail(401)

    model.respond = respond
    script = 'setTimeout(() => {}, 1e9); await Promise.all(["a", "b"].map(w => agents.run(w)))'
    process = volery.start_run(script, "--id", "a")
    wait_for(lambda: len(model.requests) == 2 and volery.summary("a")["counts"]["queued"])
    assert volery("stop", "a", "--json").json["counts"]["killed"] == 2
    assert process.finish().code == 1 and volery.summary("a")["status"] == "stopped"


def test_pauses_at_any_point_repeat_no_request_and_no_side_effect(volery, model):
    def respond(request):
        edit = {"path": f"child{request.prompt}", "oldText": "x", "newText": "x+"}
        return "done" if request.tool_results else Say(calls=[("edit", edit)])

    model.respond = respond
    files = [volery.write(f"{who}{n}", "x") for who in ("child", "script") for n in range(6)]
    script = """
    await Promise.all([0, 1, 2, 3, 4, 5].map(async n => {
      const chat = await agents.session("Edit.");
      await chat.send(`${n}`);
      await tools.edit({ path: `script${n}`, oldText: "x", newText: "x+" });
      await chat.send("Again");
    }));
    """
    flags = ("--id", "a", "--allow", "write", "--max-concurrent", "3", "--max-tokens", "1")
    done = volery.run(script, *flags)
    while done.code == 3:
        done = volery("resume", "a", "--max-tokens", 15 * len(model.requests) + 20)
    assert (done.code, len(model.requests)) == (0, 18)
    assert {(volery.workspace / name).read_text() for name in files} == {"x+"}

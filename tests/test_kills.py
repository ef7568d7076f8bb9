"""Kill -9 at seeded moments, and resume: nothing is lost, and nothing is doubled.

VOLERY_TEST_KILLS sets the number of kills for each scenario, and VOLERY_TEST_SEED the first seed.
A scenario is a generator: it yields its `Work`, is sent what `survive` returns, and checks that.
"""

import asyncio
import inspect
import itertools
import json
import os
import random
import re
import shutil
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from tests.support import accounts, plans
from tests.support.model_server import Fail, ModelServer, Say
from tests.support.parents import calling, results
from tests.support.programs import require
from tests.support.repository import git
from tests.support.volery import Volery, wait_for
from volery.records.messages import AssistantMessage
from volery.store.reading import SwarmReader

KILLS = int(os.environ.get("VOLERY_TEST_KILLS", "4"))
SEED = int(os.environ.get("VOLERY_TEST_SEED", "0"))
WIDTH = 4


@dataclass
class Work:
    command: tuple
    respond: Callable
    is_last: Callable = lambda request: request.last == "last"
    """Whether the process shuts down once this request is answered."""
    at_once: int = WIDTH + 1
    """The most requests in flight: one in each slot, and a parent's or a lead's."""


class Numbered:
    """A model's `respond` that ends each reply with its number, by which the store shows it."""

    def __init__(self, work, seed):
        self._work, self._delays = work, random.Random(seed)
        self.answered, self.endings = [], 0

    async def __call__(self, request):
        await asyncio.sleep(self._delays.random() * 0.02)
        reply = self._work.respond(request)
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, Fail):
            return reply
        reply = Say(reply) if isinstance(reply, str) else reply
        self.answered.append(request)
        self.endings += self._work.is_last(request)
        return replace(reply, text=f"{reply.text} #{len(self.answered) - 1}")


def stored(volery):
    """Each child's replies, or None with no swarm. From a copy, to leave recovery to the resume."""
    with tempfile.TemporaryDirectory(dir=volery.folder) as scratch:
        if not [shutil.copy(file, scratch) for file in volery.home.glob("swarms/a/swarm.db*")]:
            return None
        with closing(SwarmReader(Path(scratch, "swarm.db"))) as read:
            if read.is_blank:
                return None
            return {
                child.number: [
                    message
                    for attempt in read.attempts(child.number)
                    for step in read.steps(child.number, attempt.number)
                    for message in step.messages
                    if isinstance(message, AssistantMessage)
                ]
                for child in read.children()
            }


def wait_for_a_moment(process, model, chance, start_up):
    """Returns which kind of moment it is, and how long a start-up last took."""
    began, answered, endings = time.monotonic(), len(model.answered), model.endings

    def answers(count):
        enough = answered + count
        wait_for(lambda: len(model.answered) >= enough or model.endings > endings or has_left())

    def has_left():
        return process.poll() is not None

    if chance.random() < 0.25:
        time.sleep(start_up * chance.triangular(0, 1, 1))  # at first it only imports
        return "start-up" if len(model.answered) == answered else "work", start_up
    answers(1)
    start_up = time.monotonic() - began
    answers(chance.randint(1, 12))
    time.sleep(chance.random() ** 2 * 0.1)
    return "shut-down" if model.endings > endings else "work", start_up


def survive(volery, server, work, seed, kills):
    """Runs the work to its end, under as many kills as `kills` lacks. Checks what always holds."""
    chance, start_up, before = random.Random(seed), 0.4, kills.total()
    model = server.respond = Numbered(work, seed)
    kept = None
    while True:
        begin = (*work.command, "--id", "a", "--max-concurrent", WIDTH)
        process = volery.start(*(begin if kept is None else ("resume", "a")), "--json")
        if kills.total() < KILLS:
            moment, start_up = wait_for_a_moment(process, model, chance, start_up)
            process.kill()
        done = process.finish()
        earlier, kept = kept, stored(volery)
        for child, replies in (earlier or {}).items():
            assert kept[child][: len(replies)] == replies, "a stored reply was lost"
        if done.code != -signal.SIGKILL:
            break
        kills[moment] += 1

    assert done.code == 0, done.err
    numbers = [int(reply.text.rpartition("#")[2]) for reply in itertools.chain(*kept.values())]
    asked = Counter(model.answered[number].raw for number in numbers)
    assert max(asked.values()) == 1, "a request was made again though its reply was stored"
    assert len(model.answered) - len(numbers) <= work.at_once * (kills.total() - before)
    return done.json["value"], kept


def unnumbered(text):
    return re.sub(r" #\d+", "", text)


# Every prompt is unique to one pass through the script, so one that was launched from a path that
# the script then did not take shows up as a child that nothing accounts for.
ITEMS = 24
TWO_STAGES = """
const ask = async name => {
  const prompt = `${name} ${Math.random()} ${Date.now()}`;
  return { prompt, answer: await agents.run(prompt) };
};
const item = async n => {
  const pair = [ask(`${n}a`), ask(`${n}b`)];
  const winner = await Promise.race(pair);
  if (Math.random() < 0.3) await new Promise(wake => setTimeout(wake, Math.random() * 20));
  const chat = await agents.session("Second stage");
  const prompt = `${n}c after ${winner.prompt} ${Math.random()}`;
  return [...await Promise.all(pair), { prompt, answer: await chat.send(prompt) }];
};
const items = await Promise.all(Array.from({ length: args }, (_, n) => item(n)));
return [...items.flat(), { prompt: "last", answer: await agents.run("last") }];
"""
TWO_STAGES_IN_PYTHON = """
import asyncio, random

async def ask(name, ended):
    prompt = f"{name} {random.random()}"
    ended.append({"prompt": prompt, "answer": await agents.run(prompt)})

async def item(n):
    ended = []
    await asyncio.gather(ask(f"{n}a", ended), ask(f"{n}b", ended))
    if random.random() < 0.3:
        await asyncio.sleep(random.random() * 0.02)
    chat = await agents.session("Second stage")
    prompt = f"{n}c after {ended[0]['prompt']} {random.random()}"
    return [*ended, {"prompt": prompt, "answer": await chat.send(prompt)}]

items = await asyncio.gather(*[item(n) for n in range(args)])
last = {"prompt": "last", "answer": await agents.run("last")}
[call for calls in items for call in calls] + [last]
"""


def javascript(volery, server, name="script.js", source=TWO_STAGES):
    command = ("run", volery.write(name, source), "--args", ITEMS)
    calls, _ = yield Work(command, lambda request: f"to {request.prompt}")

    assert all(unnumbered(call["answer"]) == f"to {call['prompt']}" for call in calls)
    prompts = sorted(call["prompt"] for call in calls)
    assert len(prompts) == 3 * ITEMS + 1
    assert sorted(child["prompt"] for child in volery.children("a")) == prompts
    assert sorted({request.prompt for request in server.requests}) == prompts


def python(volery, server):
    return javascript(volery, server, "script.py", TWO_STAGES_IN_PYTHON)


SESSIONS = """
const reports = {};
await Promise.all([..."abcd"].map(async name => {
  const chat = await agents.session("Keep a log");
  for (const turn of [0, 1, 2, 3]) {
    reports[name + turn] = await chat.send(name + turn);
    const command = `echo own-${name}${turn} >> log; echo logged`;
    reports[`own-${name}${turn}`] = await tools.shell({ command }).then(_ => "logged", e => e.code);
  }
  await chat.close();
}));
await agents.run("last");
return reports;
"""


def sessions(volery, _):
    def respond(request):
        said = [message.text for message in request.messages if message.role == "user"]
        if said == ["last"]:
            return "over"
        assert said == [f"{said[0][0]}{turn}" for turn in range(len(said))]
        if request.messages[-1].role == "user":
            return calling("shell", command=f"echo {said[-1]} >> log; echo logged")
        return request.last

    require("bwrap")
    command = ("run", volery.write("script.js", SESSIONS), "--allow", "shell")
    reports, children = yield Work(command, respond)

    ran = Counter((volery.workspace / "log").read_text().split())
    assert (len(reports), len(children)) == (32, 17)
    for name, report in reports.items():
        assert ran[name] in ((0, 1) if "outcome_unknown" in report else (1,)), (name, report)


def parent(volery, _):
    """Children by script and by tool, each with two leaves. One more fails above a live leaf."""

    def respond(request):
        name, said = request.prompt, results(request)
        if "." in name:
            return name
        if name == "doomed":
            return Fail(400, "No.") if said else calling("sessions_spawn", task="doomed.orphan")
        if not said:
            below = [f"{name}.1"] if name != "top" else ["a", "b", "c", "d", "doomed"]
            spawns = [("sessions_spawn", {"task": task, "collect": True}) for task in below]
            if name == "top":
                spawns.append(("sessions_spawn", {"task": "top.announcer"}))
            tasks = json.dumps([*"efgh"] if name == "top" else [f"{name}.2"])
            code = f"return Promise.all({tasks}.map(task => agents.run(task)))"
            return Say(calls=[*spawns, ("exec", {"code": code})])
        heard = {end["runId"]: end["result"] for one in said for end in one.get("completed", ())}
        spawned = [one["runId"] for one in said if "runId" in one][:5]
        if pending := [run_id for run_id in spawned if run_id not in heard]:
            return calling("agents_wait", ids=pending, timeoutSeconds=600)
        [script] = [one["value"] for one in said if "value" in one]
        mail = re.findall(r"top\.announcer", str([m.text for m in request.messages[1:]]))
        return unnumbered(" ".join([*filter(None, heard.values()), *script, *mail]))

    async def never_for_the_orphan(request):
        return await asyncio.Future() if request.prompt == "doomed.orphan" else respond(request)

    def is_last(request):
        return request.prompt == "top" and "top.announcer" in request.last

    volery.configure({"agents": {"defaults": {"subagents": {"maxSpawnDepth": 2}}}})
    # Each group has slots of its own, so all sixteen leaves and the announcer may run together.
    answer, _ = yield Work(("ask", "top"), never_for_the_orphan, is_last, at_once=18)

    leaves = [*(f"{name}.{n}" for name in "abcdefgh" for n in (1, 2)), "top.announcer"]
    assert sorted(unnumbered(answer).split()) == leaves
    children = volery.children("a")
    done = sorted(child["prompt"] for child in children if child["status"] == "done")
    assert done == sorted(["top", *"abcdefgh", *leaves])
    doomed, orphan = (child for child in children if child["status"] != "done")
    assert (doomed["prompt"], orphan["error"]) == ("doomed", "Its parent ended as failed.")


HANDOFFS = """
const said = await Promise.all([..."abc"].map(name => agents.run(`Write the files, ${name}`)));
await agents.run("last");
return said;
"""


def handoffs(volery, server):
    """Accounts turn critical, one is refused, and contexts fill."""

    def respond(request):
        if request.prompt == "last":
            return "over"
        if accounts.payer(request) == "v1" and request.tool_results:
            return accounts.SPENT
        size = 70_000 if request.tool_results[2:] else 10_000
        return accounts.writes_files(10, input_tokens=size)(request)

    limited = {f"v{n}": (f"v{n}", accounts.monthly(150_000)) for n in range(6)}
    accounts.declare(volery, server, **limited, spare="spare")
    flags = ("--allow", "write", "--pool", ",".join([*limited, "spare"]))
    command = ("run", volery.write("script.js", HANDOFFS), *flags)
    said, children = yield Work(command, respond)

    assert [*map(unnumbered, said)] == ["all written"] * 3
    assert len(children) == 4
    for child in (1, 2, 3):
        calls = [call for reply in children[child] for call in reply.calls if call.name == "write"]
        paths = [json.loads(call.arguments)["path"] for call in calls]
        assert paths == [f"{n + 1}.txt" for n in range(10)]
    packets = accounts.accepted(volery)
    assert len(packets) == len(accounts.packets(volery))
    assert {"capacity_critical", "usage_limit"} & {packet["reason"] for packet in packets}
    assert not any(entry["leases"] for entry in accounts.standings(volery).values())


PLAN = """\
## A: One
gate: cat A.txt
## B: Two
gate: cat B.txt
## C: Three
after: A
## D: Four
after: B, C
gate: cat A.txt B.txt C.txt D.txt
"""


def plan(volery, _):
    def is_last(request):
        scene = plans.Scene(request)
        return scene.role == "lead" and "D: done" in scene.message

    def respond(request):
        if "outcome_unknown" in request.last:
            return Say("Once more", calls=request.messages[-2].calls)
        return cast(request)

    repo, cast = volery.workspace, plans.Cast()
    plans.lay_out(volery, PLAN)
    _, children = yield Work(("plan", "run", "PLAN.md", *plans.ALLOW), respond, is_last)

    assert "".join(plans.landed(repo, "a")) in ("ABCD", "BACD", "ACBD")
    assert [git(repo, "show", f"volery/a:{task}.txt") for task in "ABCD"] == [*"ABCD"]
    replies = [r for r in itertools.chain(*children.values()) if "Once more" not in r.text]
    calls = Counter(call.name for reply in replies for call in reply.calls)
    assert (calls["write"], calls["structured_output"]) == (4, 4)  # lanes, and their reviews
    assert git(repo, "branch", "--format=%(refname:short)").split() == ["main", "volery/a"]
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    assert git(repo, "status", "--porcelain") == ""


@pytest.mark.timeout(180 + 10 * KILLS)
@pytest.mark.parametrize("scenario", [javascript, python, sessions, parent, handoffs, plan])
def test_nothing_is_lost_or_doubled(scenario, tmp_path, engine_cache):
    kills, seeds = Counter(), itertools.count(SEED)
    while kills.total() < KILLS:
        (folder := tmp_path / f"seed-{(seed := next(seeds))}").mkdir()
        with (
            ModelServer() as server,
            closing(Volery(folder, engine_cache, server.settings())) as volery,
        ):
            volery.env["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
            checks = scenario(volery, server)
            ending = survive(volery, server, next(checks), seed, kills)
            with suppress(StopIteration):
                checks.send(ending)
        print(f"{scenario.__name__}, to seed {seed}: {kills.total()} kills, {dict(kills)}")

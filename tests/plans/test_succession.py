import asyncio
import json
import os
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from tests.support.accounts import SPENT, declare, monthly, payer
from tests.support.clis import own_login
from tests.support.model_server import Fail, Stall, until
from tests.support.parents import launch
from tests.support.plans import ALLOW, Cast, landed, lane, lay_out, lead, run_plan, stages, view
from tests.support.programs import require
from tests.support.serving import Server
from tests.support.volery import wait_for

RUN = ("plan", "run", "PLAN.md", "--id", "p", *ALLOW)


def payers(cast, role):
    return [*dict.fromkeys(payer(scene.request) for scene in cast.scenes if scene.role == role)]


def test_a_lead_at_its_usage_limit_is_succeeded_where_it_said(volery, model):
    def limited(scene):
        if payer(scene.request) != "a":
            return lead(scene)
        return SPENT if "A: done" in scene.message else [("successor", {"account": "d"})]

    declare(volery, model, a="one", b="two", c="two", d="three")
    cast = model.respond = Cast(lead=limited)

    done = run_plan(volery, "---\npool: [a, b, c, d]\n---\n## A: One")

    assert done.code == 0, done.err
    assert (payers(cast, "lead"), payers(cast, "A")) == (["a", "d"], ["b"])
    assert payers(cast, "reviewer") in (["a"], ["d"])  # not c, which has the lane's vendor
    assert "capacity=unknown @b" in cast.heard("lead")[1]
    (handoff,) = view(volery)["handoffs"]
    packet = json.loads(Path(handoff["packet"]).read_text())
    assert (handoff["epoch"], packet["epoch"], packet["reason"]) == (2, 1, "usage_limit")
    assert packet["lanes"] == [{"task": "A", "stage": "ready", "account": "b"}]
    assert handoff["packet"] in done.out


def test_a_lane_that_runs_low_hands_off_at_its_rework_with_its_own_plan(volery, model):
    def tiring(scene):
        is_first = payer(scene.request) == "b"
        return [("outline", {"text": "First read, then write."})] if is_first else lane(scene)

    # A turn is two requests of 15 tokens.
    declare(volery, model, a="one", b=("two", monthly(38)), c=("two", monthly(10**6)))
    cast = model.respond = Cast(A=tiring)

    done = run_plan(volery, "---\npool: [a, b, c]\n---\n## A: One")

    assert done.code == 0, done.err
    assert [(h["reason"], h["account"]) for h in view(volery)["handoffs"]] == [
        ("capacity_low", "c")
    ]
    assert "Read it first:\nFirst read, then write." in cast.heard("A")[-1]
    assert "You changed nothing" in cast.heard("A")[-1]
    assert "A: plan ready\n\nA: handoff /" in cast.heard("lead")[-1]


def test_a_lead_that_fails_or_ignores_an_ask_twice_is_taken_over(volery, model):
    def unreliable(scene):
        epoch = sum("You lead the plan" in said for said in cast.heard("lead"))
        if epoch == 1:
            return Fail(400, "No.")
        return [] if epoch == 2 else lead(scene)

    def asker(scene):
        return lane(scene) if scene.turn else [("ask", {"to": "lead", "text": "Which?"})]

    cast = model.respond = Cast(lead=unreliable, A=asker)

    done = run_plan(volery, "## A: One")

    assert done.code == 0, done.err
    assert "It let the ask A1 time out twice." in done.err
    assert [(h["reason"], h["epoch"]) for h in view(volery)["handoffs"]] == [
        ("takeover", 2),
        ("takeover", 3),
    ]
    assert "lead replies to A1" in cast.heard("A")[1]


def programs_below(root, name):
    listing = subprocess.check_output([require("ps"), "-axo", "pid=,ppid=,comm="], text=True)
    rows = [line.split(None, 2) for line in listing.splitlines()]
    family = {str(root)}
    while more := {pid for pid, parent, _ in rows if parent in family} - family:
        family |= more
    return [int(pid) for pid, _, program in rows if pid in family and name in Path(program).name]


def test_kill_9_of_a_lane_and_of_the_lead(volery, model):
    def dies_once(part):
        def play(scene):
            if scene.role in killed or "Nothing needs you" in scene.message:
                return part(scene)
            killed.add(scene.role)
            return Stall()

        return play

    killed = set()
    model.respond = Cast(A=dies_once(lane), lead=dies_once(lead))
    volery.env |= own_login("claude", volery.folder / "claude", model)
    lay_out(volery, "## A: One\ngate: cat A.txt")
    process = volery.start(*RUN, "--model", "claude/default")
    for role in ("A", "lead"):
        wait_for(lambda: role in killed)  # noqa: B023
        for pid in wait_for(lambda: programs_below(process.pid, "claude")):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    assert process.finish().code == 0, process.err
    assert landed(volery.workspace) == ["A"]


def test_a_standby_server_adopts_a_detached_plan_when_its_owner_is_killed(volery, model):
    released = threading.Event()

    async def slow(scene):
        await until(released.is_set)
        return lane(scene)

    cast = model.respond = Cast(B=slow)
    lay_out(volery, "## A: One\n## B: Two\nafter: A")
    owner = Server(volery).ready()
    standby = Server(volery)
    assert volery(*RUN, "--detach").code == 0
    wait_for(lambda: cast.heard("B"))

    owner.process.kill()
    released.set()

    standby.ready().until("p", "done")
    assert landed(volery.workspace) == ["A", "B"]
    assert len(cast.heard("A")) == 1


async def test_a_lead_from_outside(volery, model):
    async def say(tool, **arguments):
        result = await call.client.call_tool(tool, {"plan": "p"} | arguments)
        return result.content[0].text

    async def until_done(task, epoch):
        while f"{task}: done" not in await say("plan_wait", epoch=epoch):
            pass

    def merge(task, epoch):
        return say("plan_act", epoch=epoch, act="merge", arguments={"task": task})

    cast = model.respond = Cast()
    lay_out(volery, "## A: One\n## B: Two\nafter: A")
    process = volery.start(*RUN, "--outside-lead")
    await asyncio.to_thread(wait_for, lambda: "Swarm p" in process.err)
    async with launch(volery) as call:
        assert "Your epoch is 1." in await say("plan_claim")
        assert "a claim does not depose it" in await say("plan_claim")
        await until_done("A", 1)

        assert (await asyncio.to_thread(volery, "plan", "vacate", "p")).code == 0
        assert "A: done" in await say("plan_claim")
        assert "Step down" in await merge("A", 1)
        assert "Step down" in await say("plan_wait", epoch=1)
        assert "did not allow push" in await say("plan_act", epoch=2, act="push")
        assert stages(volery)["A"] == "ready"
        assert "It will land" in await merge("A", 2)
        await until_done("B", 2)
        assert not cast.heard("lead")

    assert (await asyncio.to_thread(process.finish)).code == 0
    assert landed(volery.workspace) == ["A", "B"]
    assert view(volery)["lead"]["epoch"] == 3

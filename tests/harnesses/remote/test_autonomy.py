"""Handoffs and plans, with the work on other machines."""

from tests.support.accounts import accepted, declare, monthly, payer, writes_files
from tests.support.plans import Cast, landed, run_plan, write
from tests.support.programs import require
from tests.support.repository import git, make_repository
from tests.support.volery import wait_for

PLAN = """\
---
allow: [write, shell, merge]
placement: cloud:pool
env: {WHERE: "$PWD"}
---
# One step

## T1: Take two turns
gate: test -f second

Write two files.
"""


def test_a_successor_on_another_host_goes_on_from_the_same_files(volery, model, pool):
    require("bwrap")
    make_repository(volery.workspace, {"README": "hello\n"})
    machines = pool.machine(), pool.machine()
    for machine in (volery, *machines):
        declare(machine, model, one=("x", monthly(1000)), other="y")
    del volery.env["KEY_one"], volery.env["KEY_other"]
    first = machines[0].start("worker", "pool", "--allow", "write")
    work = writes_files(4, input_tokens=455)

    def respond(request):
        if "handoff" in request.tools:
            first.terminate()
            wait_for(lambda: "Draining" in first.err)
            machines[1].start("worker", "pool", "--allow", "write")
        return work(request)

    model.respond = respond
    options = "{placement: 'cloud:pool', isolation: 'worktree', branch: 'fix'}"
    flags = ["--id", "a", "--allow", "write", "--pool", "one,other"]
    done = volery.run(f"return await agents.run('Write the files', {options})", *flags)
    assert done.out == "all written\n", done.err
    assert [payer(request) for request in model.requests] == ["one"] * 3 + ["other"] * 3
    assert [packet["dirty"] for packet in accepted(volery)] == [["1.txt", "2.txt"]]
    files = git(volery.workspace, "ls-tree", "--name-only", "fix").split()
    assert files == ["1.txt", "2.txt", "3.txt", "4.txt", "README"]


def test_a_remote_lane_reworks_what_its_gate_refused(volery, model, pool):
    rework = [("shell", {"command": '{ cat first; echo "$WHERE"; } > second'})]
    model.respond = Cast(T1=lambda scene: rework if scene.turn else [write("first", "one\n")])
    machine = pool.machine()
    machine.start("worker", "pool", "--allow", "write,shell")
    done = run_plan(volery, PLAN)
    assert done.code == 0, done.err
    assert landed(volery.workspace) == ["T1"]
    assert git(volery.workspace, "show", "volery/p:second").startswith(f"one\n{machine.home}/")

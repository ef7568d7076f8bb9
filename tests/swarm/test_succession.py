"""A handoff that is cut short at each of its steps."""

import json
import sys

import pytest

from tests.support.accounts import (
    accepted,
    declare,
    monthly,
    packet_in,
    packets,
    payer,
    standings,
    writes_files,
)
from tests.support.dying import holding, run_until_stored
from tests.support.repository import git, make_repository

ONE = "return await agents.run('Write the files')"
ON_DISK = """
from volery.swarm import succession

async def save(path, data, real=succession._save):
    await real(path, data)
    if path.name == %r:
        die()

succession._save = save
"""
STORED = {
    "asked": holding("attempts", '"askedAt"'),
    "intent stated": holding("steps", '"name":"handoff"'),
    "packet stored": holding("attempts", '"sha256"'),
    "successor stored": holding("attempts", '"acceptedBy"'),
}
WRITTEN = {"packet on disk": "a.1-1.json", "acceptance on disk": "a.1-1.accepted.json"}


@pytest.fixture
def kill_after(volery, model):
    declare(volery, model, one=("x", monthly(1000)), other="y")
    make_repository(volery.workspace, {"script.js": ONE})
    model.respond = writes_files(3, input_tokens=455)

    def run_until(step):
        flags = ("--id", "a", "--allow", "write", "--pool", "one,other")
        rows, patch = STORED.get(step, "steps WHERE 0"), ON_DISK % WRITTEN.get(step)
        run_until_stored(volery, rows, "run", "script.js", *flags, patch=patch)

    return run_until


@pytest.mark.parametrize("step", [*STORED, *WRITTEN])
def test_a_kill_leaves_one_successor_every_file_and_no_lease(volery, model, kill_after, step):
    kill_after(step)
    assert [entry["leases"] for entry in standings(volery).values()] == [0, 0]
    assert volery("resume", "a").out == "all written\n"

    assert [payer(request) for request in model.requests] == ["one"] * 3 + ["other"] * 2
    assert sorted(path.name for path in volery.workspace.glob("*.txt")) == [
        "1.txt",
        "2.txt",
        "3.txt",
    ]
    [packet] = accepted(volery)
    assert (packet["next"], len(packets(volery))) == (["write the rest"], 1)
    assert len(volery.summary("a.1")["attempts"]) == 2


@pytest.mark.parametrize(
    ("meddle", "problem"),
    [
        (lambda folder: git(folder, "commit", "--allow-empty", "-m", "Move"), "names the head"),
        (lambda folder: (folder / "2.txt").write_text("y"), "files have changed: 2.txt"),
    ],
)
def test_a_stale_packet_is_refused_and_nothing_stays_verified(
    volery, model, kill_after, meddle, problem
):
    kill_after("acceptance on disk")
    [stale] = packets(volery)
    meddle(volery.workspace)
    resumed = volery("resume", "a")

    assert resumed.out == "all written\n"
    assert problem in resumed.err
    assert not stale.with_suffix(".accepted.json").exists()
    assert json.loads(stale.read_text())["verified"] == ["1.txt"]
    [packet] = accepted(volery)
    assert packet == packet_in(model.requests[-1])
    assert (packet["verified"], packet["not_verified"][1:]) == ([], ["1.txt"])
    assert packet["head"] == git(volery.workspace, "rev-parse", "HEAD")


MEDDLED_WITH_IN_A_WAIT = """
from pathlib import Path
from volery.cli import main
from volery.swarm.tenancy import Tenancy

async def find(tenancy, *arguments, real=Tenancy.find, **options):
    async with tenancy._run.waiting():
        Path("2.txt").write_text("y")
    return await real(tenancy, *arguments, **options)

Tenancy.find = find
main()
"""


def test_the_checkout_is_looked_at_again_after_a_wait_for_an_account(volery, kill_after):
    kill_after("packet stored")
    resumed = volery.spawn(sys.executable, "-c", MEDDLED_WITH_IN_A_WAIT, "resume", "a").finish()
    assert (resumed.out, "files have changed: 2.txt" in resumed.err) == ("all written\n", True)


def test_there_is_no_way_back_once_a_packet_is_written(volery, model, kill_after):
    kill_after("packet stored")
    volery.configure({"accounts": {"one": {"limits": []}}})
    assert volery("resume", "a", "--pool", "one").out == "all written\n"
    assert payer(model.requests[3]) == "one"
    assert packet_in(model.requests[3]) == accepted(volery)[0]

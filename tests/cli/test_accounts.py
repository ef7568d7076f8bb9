import os
import sys

import pytest

from tests.support.accounts import declare, monthly, standings
from tests.support.model_server import Say
from tests.support.volery import wait_for

RACER = """
import sys
from volery.cli.commands.accounts import command
print("ready", flush=True)
sys.stdin.read()
command(["lease", "cx", "--holder", sys.argv[1]])
"""


@pytest.fixture(autouse=True)
def accounts(volery, model):
    declare(volery, model, big=("x", monthly(1000)), small=("y", monthly(100)), blind="z")
    volery.configure({"accounts": {"cx": {"harness": "codex", "home": "~/.codex"}}})


def test_the_listing_shows_what_is_left(volery, model):
    model.respond = lambda _: Say("ok", input_tokens=75)
    volery.run("await agents.run('hi')", "--pool", "small")
    listed = standings(volery)
    assert listed["small"].pop("resetsAt") == listed["big"]["resetsAt"]
    assert listed["small"] == {
        "name": "small",
        "vendor": "y",
        "verdict": "low",
        "headroomPct": 20,
        "bindingWindow": "month",
        "source": "metered",
        "leases": 0,
        "warning": False,
    }
    assert (listed["cx"]["verdict"], listed["cx"]["headroomPct"]) == ("unknown", None)
    assert "████░░░░░░░░░░░░░░░░  20%  low" in volery("accounts").out


def test_pick_shares_headroom_among_leases_and_takes_exclusions(volery):
    assert volery("accounts", "lease", "big", "--holder", "me").code == 0
    assert volery("accounts", "pick").out == "small\n"
    picked = volery("accounts", "--json", "pick", "--exclude", "small", "--exclude-vendor", "x")
    assert picked.json["name"] == "blind"
    volery.env["VOLERY_CAPACITY_CAP"] = "@big=3"
    assert volery("accounts", "pick", "--pool", "big").code == 1


def test_of_twenty_processes_that_race_for_an_exclusive_lease_one_wins(volery):
    reading, writing = os.pipe()
    racers = [
        volery.spawn(sys.executable, "-c", RACER, f"racer-{n}", stdin=reading) for n in range(20)
    ]
    wait_for(lambda: all("ready" in racer.out for racer in racers), 150)
    os.close(reading)
    os.close(writing)
    ends = [racer.finish() for racer in racers]
    [winner] = [n for n, end in enumerate(ends) if end.code == 0]
    assert sum(f"cx is leased to racer-{winner}." in end.err for end in ends) == 19


def test_a_lease_belongs_to_its_holder_until_it_expires(volery):
    def as_holder(holder, verb, *flags):
        return volery("accounts", verb, "cx", "--holder", holder, *flags).code

    assert as_holder("one", "lease") == 0
    assert (as_holder("two", "release"), as_holder("two", "lease")) == (1, 1)
    assert as_holder("one", "release") == 0
    assert as_holder("two", "lease", "--ttl", "0.001s") == 0
    assert as_holder("one", "lease") == 0


@pytest.mark.parametrize(
    ("account", "problem"),
    [
        (None, 'There is no account "odd"'),
        ({"limits": []}, 'accounts.odd: it needs a "model" or a "harness"'),
        ({"model": "lab/m", "limits": [{"per": "day"}]}, 'needs "tokens" or "usd"'),
        ({"model": "lab/m", "home": "~"}, '"home" needs a "harness"'),
        ({"model": "lab/free", "limits": [{"usd": 1, "per": "day"}]}, "no price is known"),
    ],
)
def test_a_bad_account_is_named_before_any_request(volery, model, account, problem):
    volery.configure({"accounts": {"odd": account}})
    refused = volery.run("await agents.run('hi')", "--pool", "big,odd")
    assert (refused.code, model.requests) == (2, [])
    assert problem in refused.err

"""What a command leaves undone, so that it is quick on a swarm of any size."""

import sys
from collections import Counter

TWO = 'await agents.run("a"); await agents.run("b")'
TRACED = """
import sys
from volery.cli import main
from volery.store.reading import SwarmReader

def trace(name, method):
    setattr(SwarmReader, name, lambda *given: print("@" + name, file=sys.stderr) or method(*given))

for name in ("__init__", "summary", "events"):
    trace(name, getattr(SwarmReader, name))
main()
"""


def reads(volery, *arguments):
    told = volery.spawn(sys.executable, "-c", TRACED, *arguments).finish().err
    return Counter(line[1:] for line in told.splitlines() if line.startswith("@"))


def test_a_swarm_is_summed_up_once_and_its_log_is_not_replayed(volery):
    ran = reads(volery, "run", volery.write("a.js", TWO), "--id", "a", "--max-total", "1")
    shown = reads(volery, "show", "a")
    assert (ran["summary"], shown["summary"], shown["events"]) == (1, 1, 0)
    assert reads(volery, "export", "a") == {"__init__": 1}


def test_a_command_imports_only_what_it_uses(volery):
    def imported(*arguments):
        told = volery(*arguments, env=volery.env | {"PYTHONPROFILEIMPORTTIME": "1"}).err
        return {line.rpartition("|")[2].strip() for line in told.splitlines()}

    ran = imported("run", volery.write("a.js", TWO), "--id", "a")
    assert "volery.swarm.swarm" in ran
    assert not ran & {"rich", "mcp", "pydantic", "starlette", "volery.plans", "volery.channels"}
    for arguments in (["ls"], ["show", "a"], ["export", "a"], ["watch", "a"]):
        assert "volery.swarm.swarm" not in imported(*arguments)

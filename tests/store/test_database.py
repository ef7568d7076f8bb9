import resource
import sqlite3
from contextlib import closing

import pytest

LONG = """
const all = [];
for (let n = 0; n < 30; n++) all.push((await agents.run(`${n} ` + "x".repeat(20000))).length);
return all.length;
"""


def test_what_was_committed_before_the_disk_filled_resumes(volery, model):
    volery.run("return 1")  # so that the engine is compiled while there is room

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))

    full = volery("run", volery.write("long.js", LONG), "--id", "a", preexec_fn=small_disk)
    assert full.code == 1 and "disk may be full" in full.err
    assert 0 < len(model.requests) < 30
    assert volery("resume", "a").json == 30
    assert len(model.requests) <= 31


@pytest.mark.parametrize("start", [0, 4096])
def test_a_damaged_database_is_named_and_hides_no_other(volery, start):
    volery.run(LONG, "--id", "a", "--max-total", "2")
    volery.run("return 1", "--id", "b")
    database = volery.home / "swarms/a/swarm.db"
    with database.open("r+b") as file:
        file.seek(start)
        file.write(b"garbage!" * 8192)
    for command in ("resume", "show", "export", "stop"):
        failed = volery(command, "a")
        assert failed.code == 1 and f"{database} is damaged" in failed.err
    assert "b" in [swarm["id"] for swarm in volery("ls", "--json").json]


def test_a_database_of_a_later_version_is_left_alone(volery):
    volery.run(LONG, "--id", "a", "--max-total", "1")
    with closing(sqlite3.connect(volery.home / "swarms/a/swarm.db")) as database:
        database.execute("PRAGMA user_version = 999")
    assert "Upgrade Volery" in volery("resume", "a").err


def test_state_is_for_its_owner_alone(volery):
    volery.run("return 1", "--id", "a")
    for path in ("swarms", "swarms/a", "swarms/a/swarm.db"):
        assert (volery.home / path).stat().st_mode & 0o077 == 0

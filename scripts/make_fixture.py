"""Stores a parked swarm that every later version must finish: `python -m scripts.make_fixture`.

It writes one file for each schema version. Keep the older ones. Their snapshots need the build of
QuickJS that made them, so an upgrade of quickjs-rs has to put that build in the test's `runtimes`.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import zstandard

from tests.support.model_server import Fail, ModelServer
from tests.support.volery import Volery

FIXTURES = Path(__file__).resolve().parent.parent / "tests/store/fixtures"
SCRIPT = """
await tools.write({ path: "note.txt", content: "written before the pause" });
const chat = await agents.session("Count along.");
const first = await chat.send("one");
const timer = new Promise(wake => setTimeout(wake, 1500, "rang"));
return [first, await chat.send("two"), await timer, await agents.run("three")];
"""


def park(folder):
    """Returns the swarm's database."""
    (folder / "cache").mkdir()
    with ModelServer(lambda request: "ONE" if request.last == "one" else Fail(401)) as model:
        volery = Volery(folder, folder / "cache", model.settings())
        paused = volery.run(SCRIPT, "--id", "parked", "--allow", "write")
    assert paused.code == 3, paused.err
    return volery.home / "swarms/parked/swarm.db"


def export(database, folder):
    """A compact copy, in which `folder` reads "/fixture"."""
    assert {op for (op,) in database.execute("SELECT op FROM calls")} == {"timer", "session.send"}
    for table in ("swarm", "effects", "events"):
        moved = "replace(CAST(record AS TEXT), ?, '/fixture')"
        database.execute(f"UPDATE {table} SET record = CAST({moved} AS BLOB)", [str(folder)])
    database.execute("VACUUM INTO ?", [str(folder / "copy.db")])
    copy = (folder / "copy.db").read_bytes()
    memory = [
        zstandard.decompress(data) for (data,) in database.execute("SELECT data FROM snapshots")
    ]
    assert not any(folder.name.encode() in part for part in (copy, *memory))
    return copy


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        with closing(sqlite3.connect(park(folder), isolation_level=None)) as database:
            [(version,)] = database.execute("PRAGMA user_version")
            fixture = FIXTURES / f"parked-{version}.db"
            fixture.write_bytes(export(database, folder))
    print(f"Wrote {fixture}")


if __name__ == "__main__":
    main()

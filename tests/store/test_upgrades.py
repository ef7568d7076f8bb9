import hashlib
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

PARKED = sorted(Path(__file__).with_name("fixtures").glob("parked-*.db"))
TWO = 'return [await agents.run("a"), await agents.run("b")]'


@pytest.mark.parametrize("fixture", PARKED, ids=lambda path: path.stem)
def test_a_swarm_that_an_earlier_version_parked_is_finished(volery, model, fixture):
    model.respond = lambda request: request.last.upper()
    folder = volery.home / "swarms/parked"
    folder.mkdir(parents=True)
    shutil.copy(fixture, folder / "swarm.db")
    assert volery.summary("parked")["status"] == "paused"
    assert volery("resume", "parked", "--workspace", ".").json == ["ONE", "TWO", "rang", "THREE"]
    asked = [[turn.text for turn in request.messages] for request in model.requests]
    assert asked == [["one", "ONE", "two"], ["three"]]
    assert not (volery.workspace / "note.txt").exists()


def park_on_an_older_engine(volery, swarm_id):
    """Returns the file that the build is kept in. It differs by a custom section."""
    assert volery.run(TWO, "--id", swarm_id, "--max-total", "1").code == 3
    [current] = (volery.home / "runtimes").iterdir()
    older = current.read_bytes() + b"\x00\x09\x08" + os.urandom(4).hex().encode()
    kept = current.with_stem(hashlib.sha256(older).hexdigest())
    kept.write_bytes(older)
    for compiled in (volery.home / "cache").glob(f"{current.stem}-*"):
        shutil.copy(compiled, compiled.with_name(compiled.name.replace(current.stem, kept.stem)))
    path = volery.home / "swarms" / swarm_id / "swarm.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("UPDATE snapshots SET runtime = ?", [kept.stem])
    return kept


def test_prune_keeps_an_engine_for_as_long_as_a_snapshot_needs_it(volery):
    kept = park_on_an_older_engine(volery, "a")
    volery("prune")
    assert volery("resume", "a", "--max-total", "2").json == ["a", "b"]
    volery("prune", "--dry-run")
    assert kept.exists()
    volery("prune")
    assert not kept.exists() and not list((volery.home / "cache").glob(f"{kept.stem}*"))
    assert len(list(kept.parent.iterdir())) == 1


def test_prune_keeps_every_engine_while_a_swarm_cannot_be_read(volery):
    kept = park_on_an_older_engine(volery, "a")
    (volery.home / "swarms/a/swarm.db").write_bytes(b"garbage!" * 1024)
    assert volery("prune").code == 0 and kept.exists()


def test_a_swarm_whose_engine_is_missing_goes_on_once_it_is_back(volery):
    kept = park_on_an_older_engine(volery, "a")
    aside = kept.rename(volery.folder / "aside")
    assert f"{kept} is missing" in volery("resume", "a").err
    aside.rename(kept)
    assert volery("resume", "a", "--max-total", "2").json == ["a", "b"]

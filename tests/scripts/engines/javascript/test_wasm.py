import pytest
import wasmtime

from volery.records.errors import ScriptError
from volery.scripts.engines.javascript import wasm

MODULE = b'(module (func (export "mine")))'


def exports(cache):
    return [export.name for export in wasm.compiled(wasmtime.Engine(), MODULE, cache).exports]


async def test_a_snapshot_outlives_an_upgrade(start, restore, tmp_path, monkeypatch):
    script = await start("return await agents.run('a')")
    snapshot = await script.engine.snapshot()
    monkeypatch.setattr(wasm, "bundled", lambda name: b"a later build")

    restored = await restore([snapshot])
    assert (await restored.engine.snapshot()).runtime == snapshot.runtime
    assert (await restored.reply({1: "done"})).value == "done"

    (tmp_path / "runtimes" / f"{snapshot.runtime}.wasm").write_bytes(b"cut short")
    with pytest.raises(ScriptError, match="missing or damaged"):
        await restore([snapshot])


def test_the_cache_is_private_and_is_used_only_while_it_stays_so(tmp_path):
    cache = tmp_path / "cache"
    assert exports(cache) == ["mine"]
    (path,) = cache.iterdir()
    assert (cache.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)

    other = wasmtime.Module(wasmtime.Engine(), '(module (func (export "other")))')
    path.write_bytes(other.serialize())
    assert exports(cache) == ["other"]
    path.chmod(0o666)
    assert exports(cache) == ["mine"]


@pytest.mark.parametrize("size", [0, 200])
def test_a_damaged_cache_is_rebuilt(tmp_path, size):
    exports(tmp_path)
    (path,) = tmp_path.iterdir()
    good = path.read_bytes()
    path.write_bytes(good[:size])
    assert exports(tmp_path) == ["mine"]
    assert path.read_bytes() == good


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert exports(tmp_path / "file" / "cache") == ["mine"]

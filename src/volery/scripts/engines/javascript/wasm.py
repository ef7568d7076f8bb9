"""WebAssembly on disk: the builds that quickjs-rs ships, kept copies, and compiled code."""

import contextlib
import hashlib
import importlib.util
import os
from collections.abc import Set
from pathlib import Path

import wasmtime

from volery.records.atomic import write_atomically
from volery.records.errors import ScriptError, StoreError


def bundled(name: str) -> bytes:
    """Read a file of quickjs-rs without the cost of importing it."""
    spec = importlib.util.find_spec("quickjs_rs")
    assert spec and spec.origin
    return Path(spec.origin).with_name(name).read_bytes()


def digest(wasm: bytes) -> str:
    return hashlib.sha256(wasm).hexdigest()


def keep(wasm: bytes, runtimes_dir: Path) -> None:
    """Save a build, since its snapshots mean nothing to any other."""
    path = runtimes_dir / f"{digest(wasm)}.wasm"
    try:
        if not path.exists() or path.read_bytes() != wasm:
            write_atomically(path, wasm)
    except OSError as error:
        raise StoreError(f"Cannot save the JavaScript engine as {path}: {error}") from error


def kept(runtime: str, runtimes_dir: Path) -> bytes:
    current = bundled("_guest.wasm")
    if digest(current) == runtime:
        return current
    path = runtimes_dir / f"{runtime}.wasm"
    with contextlib.suppress(OSError):
        if digest(wasm := path.read_bytes()) == runtime:
            return wasm
    problem = f"The script was saved by another engine, and {path} is missing or damaged."
    raise ScriptError(problem, resumable=True)


def discard_others(needed: Set[str], runtimes_dir: Path, cache_dir: Path) -> None:
    """The current build stays too: a script may be about to store its first snapshot."""
    staying = {*needed, digest(bundled("_guest.wasm"))}
    for path in runtimes_dir.glob("*.wasm"):
        if path.stem not in staying:
            for file in (*cache_dir.glob(f"{path.stem}-*.cwasm"), path):
                file.unlink(missing_ok=True)


def compiled(engine: wasmtime.Engine, wasm: bytes, cache_dir: Path) -> wasmtime.Module:
    """Compiling takes seconds, so it is done once. A cache that fails costs only that time."""
    path = cache_dir / f"{digest(wasm)}-{_wasmtime_release()}.cwasm"
    with contextlib.suppress(OSError, wasmtime.WasmtimeError):
        # This is native code: trust no file that someone else could have written.
        status = path.stat()
        if status.st_uid == os.geteuid() and not status.st_mode & 0o022:
            return wasmtime.Module.deserialize_file(engine, str(path))
    module = wasmtime.Module(engine, wasm)
    with contextlib.suppress(OSError):
        path.unlink(missing_ok=True)  # or the new file would keep its mode
        write_atomically(path, bytes(module.serialize()))
    return module


def _wasmtime_release() -> str:
    # importlib.metadata takes longer to import than a VM takes to start.
    records = Path(wasmtime.__file__).parent.parent.glob("wasmtime-*.dist-info")
    return max((record.stem for record in records), default="wasmtime")

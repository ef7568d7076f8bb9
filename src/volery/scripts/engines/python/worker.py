"""One Monty process, and the session in it."""

import hashlib
import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic_monty import AsyncMonty, AsyncMontySession
from pydantic_monty._binary import find_monty_binary

from volery.records.atomic import write_atomically

_LAUNCH = Path(__file__).with_name("launch.py")


@asynccontextmanager
async def open_worker(cache_dir: Path, memory_limit_bytes: int) -> AsyncIterator[AsyncMontySession]:
    async with (
        AsyncMonty(
            binary_path=_launcher(cache_dir), min_processes=0, max_checkouts_per_worker=None
        ) as pool,
        pool.checkout(
            limits={"max_memory": memory_limit_bytes, "max_suspensions": sys.maxsize},
            os_policy={"sleep": "call_host", "datetime": "call_host", "random_start": "call_host"},
        ) as session,
    ):
        yield session


def _launcher(cache_dir: Path) -> Path:
    """Monty takes the path of a program, and no arguments for it."""
    command = shlex.join([sys.executable, "-I", "-S", str(_LAUNCH), find_monty_binary()])
    script = f'#!/bin/sh\nexec {command} "$@"\n'.encode()
    path = cache_dir / f"monty-{hashlib.sha256(script).hexdigest()[:16]}"
    if not path.exists():
        write_atomically(path, script, new_mode=0o700)
    return path

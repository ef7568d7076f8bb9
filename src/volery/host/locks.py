"""The lock that makes one process a swarm's owner, and that frees when it dies."""

import asyncio
import fcntl
import os
from pathlib import Path
from typing import BinaryIO

_held: set[BinaryIO] = set()


class OwnerLock:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None

    async def acquire(self) -> bool:
        """False if another owner has it."""
        file = self._path.open("ab")
        while not _try_lock(file, fcntl.LOCK_EX):
            if is_held(self._path):
                file.close()
                return False
            await asyncio.sleep(0.001)  # only a reader was looking
        self._file = file
        _held.add(file)
        return True

    def release(self) -> None:
        if self._file:
            _held.discard(self._file)
            self._file.close()


def is_held(path: Path) -> bool:
    """Looks with a shared lock, so that one reader never takes another for an owner."""
    try:
        with path.open("rb") as file:
            return not _try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _disown() -> None:
    while _held:
        _held.pop().close()


# A forked copy of the descriptor would keep the lock after the owner's death.
os.register_at_fork(after_in_child=_disown)

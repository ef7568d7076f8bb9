"""The one running copy of `supervise.py` that a process has, started when it is first needed."""

import atexit
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from errno import ECHILD
from functools import cache
from pathlib import Path

_SUPERVISE = Path(__file__).with_name("supervise.py")


def fork_supervisor(descriptors: Sequence[int]) -> None:
    """Returns once they are taken: macOS can lose a descriptor that is closed on its way."""
    for _ in range(2):  # someone may have killed the first
        with suppress(ConnectionError):
            orders = _orders(os.getpid())
            socket.send_fds(orders, [b"\0"], descriptors)
            if orders.recv(1):
                return
        _orders.cache_clear()
    raise OSError(ECHILD, "The supervisor cannot be started")


@cache
def _orders(owner: int) -> socket.socket:
    """A fork of the owner gets one of its own."""
    orders, far_end = socket.socketpair()
    with far_end:
        program = subprocess.Popen(
            [sys.executable, "-I", "-S", _SUPERVISE, str(owner)],
            stdin=far_end.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )

    @atexit.register
    def close() -> None:
        orders.close()
        program.kill()  # in a fork of the owner this does nothing: it is no child of that
        program.wait()

    return orders

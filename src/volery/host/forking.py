"""The one running copy of `supervise.py` that a process uses, started when it is first needed."""

import atexit
import os
import re
import resource
import socket
import subprocess
import sys
from collections.abc import Hashable, Sequence
from contextlib import suppress
from errno import ECHILD
from functools import cache
from pathlib import Path

_SUPERVISE = Path(__file__).with_name("supervise.py")
_LIMITS = [number for name, number in vars(resource).items() if name.startswith("RLIMIT_")]


def fork_supervisor(descriptors: Sequence[int]) -> None:
    """Returns once they are taken: macOS can lose a descriptor that is closed on its way."""
    for _ in range(2):  # someone may have killed the first
        with suppress(ConnectionError):
            orders = _orders(os.getpid(), _inheritance())
            socket.send_fds(orders, [b"\0"], descriptors)
            if orders.recv(1):
                return
        _orders.cache_clear()
    raise OSError(ECHILD, "The supervisor cannot be started")


def _inheritance() -> Hashable:
    """What a command takes from its parent, and the library's user may change at any time."""
    user = os.getuid(), os.geteuid(), os.getgid(), os.getegid(), *os.getgroups()
    umask = []
    with suppress(OSError):  # os.umask tells it only by changing it, under the other threads
        umask = re.findall(rb"Umask:.*", Path("/proc/self/status").read_bytes())
    return user, os.getpriority(os.PRIO_PROCESS, 0), *map(resource.getrlimit, _LIMITS), *umask


@cache
def _orders(owner: int, _inheritance: Hashable) -> socket.socket:
    """A fork of the owner gets one of its own, and so does an owner that has changed."""
    orders, far_end = socket.socketpair()
    orders.setblocking(True)  # whatever socket.setdefaulttimeout says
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
        with suppress(PermissionError):  # the owner has become another user
            program.kill()  # in a fork of the owner this does nothing: it is no child of that
            program.wait()

    return orders

"""The program that stands between Volery and its subprocesses.

    python -I -S supervise.py OWNER_PID

Python takes far longer to start than most commands take to run, so this starts once. For each set
of descriptors that comes on standard input, it forks a supervisor. That reads a command from its
lifeline and starts it. When the command ends or the lifeline closes, it kills all that is left,
lets go of the lock, and sends the command's exit status.
"""

import ctypes
import marshal
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
# Coding CLIs start their commands in new sessions, where no signal to the group reaches.
prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def serve(owner: int) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # a service manager signals every process
    orders, server = socket.socket(fileno=0), os.getpid()
    orders.settimeout(0.5)
    # A fork of the owner may hold its sockets open, so look at the parent as well.
    while os.getppid() == owner:
        reap(0)
        try:
            order, descriptors, _, _ = socket.recv_fds(orders, 1, 5)
        except TimeoutError:
            continue
        if not order:
            return
        with suppress(OSError):  # a fork that fails must not end the commands that run
            if os.fork() == 0:
                try:
                    supervise(server, *descriptors)
                finally:
                    os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
        orders.send(order)


def supervise(server: int, lifeline: int, lock: int, *streams: int) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.set_inheritable(lifeline, False)
    os.set_inheritable(lock, False)
    with open(lifeline, "rb", closefd=False) as orders:
        argv, env, cwd, grace = marshal.load(orders)

    os.setsid()
    if prctl:
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    ends = signal_pipe(signal.SIGCHLD)
    os.environ["PATH"] = env.get("PATH", os.defpath)
    try:
        os.chdir(cwd)
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        command = os.posix_spawnp(argv[0], argv, env, setpgroup=0, setsigdef=ignored_by_python)
    except OSError as error:
        os.write(lifeline, bytes([error.errno or 1]))
        return

    try:
        os.closerange(0, 3)  # the command alone decides when its streams end
        status = watch(command, server, lifeline, ends)
        status = stop(command, grace) if status is None else status
    finally:
        kill_descendants(command)
    os.close(lock)
    os.write(lifeline, b"%d" % status)


def signal_pipe(number: int) -> int:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    signal.signal(number, lambda *_: None)
    return reader


def watch(command: int, server: int, lifeline: int, ends: int) -> int | None:
    """The command's exit status, or None if the owner went first."""
    with suppress(ConnectionError):
        os.write(lifeline, b"\0")
    while os.getppid() == server:
        ready, _, _ = select.select([lifeline, ends], [], [], 0.5)
        if ends in ready:
            os.read(ends, 256)
        if (status := reap(command)) is not None or lifeline in ready:
            return status
    return None


def stop(command: int, grace: float) -> int:
    """The whole group gets time to clean up: git's own subprocesses hold its lock files."""
    signal_group(command, signal.SIGTERM)
    deadline, status = time.monotonic() + grace, -signal.SIGKILL.value
    while time.monotonic() < deadline:
        is_left = signal_group(command, 0)
        if (reaped := reap(command)) is not None:
            status = reaped
        if not is_left:
            break
        time.sleep(0.002)
    return status


def reap(command: int) -> int | None:
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                return os.waitstatus_to_exitcode(ended[1])
    return None


def kill_descendants(command: int) -> None:
    signal_group(command, signal.SIGKILL)
    with suppress(ChildProcessError, PermissionError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in children():
                    os.kill(child, signal.SIGKILL)
                time.sleep(0.001)


def children() -> Iterator[int]:
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # it has just ended
            if int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(folder.name)


def signal_group(group: int, number: int) -> bool:
    """Whether any of it is left."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):  # macOS says the latter of a group of zombies
        return False
    return True


if __name__ == "__main__":
    serve(int(sys.argv[1]))

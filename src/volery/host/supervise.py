"""The program that stands between Volery and each of its subprocesses.

    python -I -S supervise.py LIFELINE_FD LOCK_FD

It reads a command from the lifeline and starts it. When the command ends or the lifeline closes,
it kills all that is left, and exits as the command did. It holds the lock simply by living.
It starts once for every subprocess, so it imports as little as it can.
"""

import marshal
import os
import select
import signal
import sys
import time

GRACE_SECONDS = 0.2  # enough for git to remove its lock files
PR_SET_CHILD_SUBREAPER = 36


def main(lifeline: int, lock: int) -> int:
    owner = os.getppid()
    keep_private(lifeline, lock)
    with open(lifeline, "rb", closefd=False) as stream:
        try:
            argv, env = marshal.load(stream)
        except EOFError:
            return 1

    adopt_orphans()
    signals = signal_pipe(signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    os.environ["PATH"] = env.get("PATH", os.defpath)
    try:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        command = os.posix_spawnp(argv[0], argv, env, setpgroup=0, setsigdef=ignored_by_python)
    except OSError as error:
        os.write(lifeline, bytes([error.errno or 1]))
        return 127

    try:
        os.closerange(0, 3)  # the command alone decides when its streams end
        os.write(lifeline, b"\0")
        status = watch(command, owner, lifeline, signals)
        return stop(command) if status is None else status
    finally:
        kill_descendants(command)


def keep_private(*ours: int) -> None:
    """uvloop passes on every inheritable descriptor, and one may be the end of another's pipe."""
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        if descriptor in ours:
            os.set_inheritable(descriptor, False)
        elif descriptor > 2:
            os.closerange(descriptor, descriptor + 1)


def adopt_orphans() -> None:
    """Coding CLIs start their commands in new sessions, where no signal to the group reaches."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def signal_pipe(*numbers: int) -> int:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return reader


def watch(command: int, owner: int, lifeline: int, signals: int) -> int | None:
    """The command's exit status, or None if the owner went first."""
    events = select.poll()
    events.register(lifeline, select.POLLIN)
    events.register(signals, select.POLLIN)
    # A fork of the owner may hold the lifeline open, so look at the parent as well.
    while os.getppid() == owner:
        for descriptor, _ in events.poll(500):
            if descriptor == lifeline:
                return None
            for number in set(os.read(signals, 256)) - {signal.SIGCHLD}:
                signal_group(command, number)
        if (status := reap(command)) is not None:
            return status
    return None


def stop(command: int) -> int:
    signal_group(command, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while (status := reap(command)) is None:
        if time.monotonic() > deadline:
            return -signal.SIGKILL
        time.sleep(0.002)
    return status


def reap(command: int) -> int | None:
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == command:
            return os.waitstatus_to_exitcode(ended[1])
    return None


def kill_descendants(command: int) -> None:
    signal_group(command, signal.SIGKILL)
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in children():
                    os.kill(child, signal.SIGKILL)
                time.sleep(0.001)
    except (ChildProcessError, PermissionError):
        return


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue  # it has just ended
    return found


def signal_group(group: int, number: int) -> None:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):  # macOS says the latter of a group of zombies
        return


if __name__ == "__main__":
    code = main(int(sys.argv[1]), int(sys.argv[2]))
    if -code in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 128 - code)  # a crash is not repeated: it would dump core

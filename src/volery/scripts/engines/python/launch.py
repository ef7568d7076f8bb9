"""Becomes Monty's worker, tied to the life of its owner.

    python -I -S launch.py MONTY ARG...

Monty starts its workers itself, so they cannot run under the host's supervisor. Left alone, a busy
one would outlive a killed owner, and Ctrl-C would end one before its last snapshot was taken.
"""

import os
import select
import signal
import sys


def main(command: list[str]) -> None:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager signals every process
    if os.fork():
        os.execv(command[0], command)
    os.closerange(1, 3)
    owner = select.poll()
    owner.register(0, select.POLLHUP)
    owner.poll()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(sys.argv[1:])

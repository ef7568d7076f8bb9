"""From a command's coroutine to the process's exit status."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import uvloop

from volery.cli.terminal import one_line, say
from volery.gateway.gateway import Gateway
from volery.records.errors import Paused, Refused, UsageError, VoleryError

P = ParamSpec("P")
FAILED, BAD_USAGE, PAUSED = 1, 2, 3
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def with_gateway(
    command: Callable[Concatenate[Gateway, P], Coroutine[Any, Any, int | None]],
) -> Callable[P, None]:
    """The command gets a gateway first, and returns its exit status."""

    @wraps(command)
    def launch(*args: P.args, **kwargs: P.kwargs) -> None:
        # What was imported lives to the end, and a swarm makes many objects but few cycles.
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)
        _open_closed_streams()
        try:
            with _mistakes_named():
                status = uvloop.run(command(Gateway(os.environ), *args, **kwargs))
        except VoleryError as error:
            say(f"volery: {error}")
            status = _status_of(error)
        _close_broken_streams()
        sys.exit(status)

    return launch


def on_ending_signals(handle: Callable[[signal.Signals], object]) -> None:
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, handle, number)


@contextmanager
def _mistakes_named() -> Iterator[None]:
    """Words for the errors that can turn up wherever an argument or a path is used."""
    try:
        for argument in sys.argv[1:]:
            argument.encode()
        yield
    except UnicodeEncodeError as error:
        raise UsageError(f"{error.object[:200]!r} is not UTF-8 text.") from None
    except OSError as error:
        place = f"{one_line(str(error.filename))}: " if error.filename else ""
        raise VoleryError(f"{place}{error.strerror or repr(error)}.") from None
    except RuntimeError as error:
        if "home directory" not in str(error):  # pathlib has no class for it
            raise
        raise UsageError(
            "A path begins with ~, but there is no such home. Write it in full, or set HOME."
        ) from None


def _open_closed_streams() -> None:
    """As after `>&-`. The next file to be opened would otherwise take the stream's number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            number = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, mode, errors="replace", closefd=False))


def _close_broken_streams() -> None:
    """Python would try them once more as it exits, and replace the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (OSError, ValueError):
            with suppress(OSError):
                stream.close()


def _status_of(error: VoleryError) -> int:
    if isinstance(error, UsageError | Refused):
        return BAD_USAGE
    return PAUSED if isinstance(error, Paused) else FAILED

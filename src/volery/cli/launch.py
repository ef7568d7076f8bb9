"""From a command's coroutine to the process's exit status."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import uvloop

from volery.gateway.archive import Archive
from volery.host.paths import Home

if TYPE_CHECKING:
    from volery.gateway.gateway import Gateway

P = ParamSpec("P")
T = TypeVar("T")
Command: TypeAlias = Callable[Concatenate[T, P], Coroutine[Any, Any, int | None]]
FAILED, BAD_USAGE, PAUSED = 1, 2, 3


def with_gateway(command: "Command[Gateway, P]") -> Callable[P, None]:
    from volery.gateway.gateway import Gateway

    return _given(lambda: Gateway(os.environ), command)


def with_archive(command: Command[Archive, P]) -> Callable[P, None]:
    """For a command that owns no swarm. It starts sooner, as it imports nothing that runs one."""
    return _given(lambda: Archive(Home.find(os.environ)), command)


def on_ending_signals(handle: Callable[[signal.Signals], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, handle, number)


def _given(first: Callable[[], T], command: Command[T, P]) -> Callable[P, None]:
    @wraps(command)
    def launch(*args: P.args, **kwargs: P.kwargs) -> None:
        # What was imported lives to the end, and a swarm makes many objects but few cycles.
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)
        gc.enable()
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        try:
            if on_ctrl_c is signal.SIG_DFL:  # asyncio swaps this one for cancelling the command
                signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.exit(uvloop.run(command(first(), *args, **kwargs)))
        finally:
            signal.signal(signal.SIGINT, on_ctrl_c)

    return launch

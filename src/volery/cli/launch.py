"""From a command's coroutine to the process's exit status."""

import gc
import os
import sys
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import uvloop

from volery.cli.terminal import say
from volery.gateway.gateway import Gateway
from volery.records.errors import Paused, Refused, UsageError, VoleryError

P = ParamSpec("P")
FAILED, BAD_USAGE, PAUSED = 1, 2, 3


def with_gateway(
    command: Callable[Concatenate[Gateway, P], Coroutine[Any, Any, int | None]],
) -> Callable[P, None]:
    """The command gets a gateway first, and returns its exit status."""

    @wraps(command)
    def launch(*args: P.args, **kwargs: P.kwargs) -> None:
        # What was imported lives to the end, and a swarm makes many objects but few cycles.
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)
        try:
            status = uvloop.run(command(Gateway(os.environ), *args, **kwargs))
        except VoleryError as error:
            say(f"volery: {error}")
            status = _status_of(error)
        sys.exit(status)

    return launch


def _status_of(error: VoleryError) -> int:
    if isinstance(error, UsageError | Refused):
        return BAD_USAGE
    return PAUSED if isinstance(error, Paused) else FAILED

"""A server's life: it listens, takes the seat or stands by for it, and pauses all as it leaves."""

import asyncio
import errno
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from volery.config.loading import load_settings
from volery.gateway.gateway import Gateway
from volery.gateway.remote import until_released
from volery.host import control
from volery.host.locks import OwnerLock
from volery.host.paths import SwarmFolder
from volery.mcp.http import HttpEndpoint
from volery.records.base import overlay
from volery.records.errors import OwnedError, UsageError
from volery.records.swarms import Grant
from volery.tools.policy import check_grants
from volery.web.app import build_app
from volery.web.hosting import Hosting
from volery.web.seat import seat_of
from volery.web.tokens import find_token

USUAL_PORT = 7410
_log = logging.getLogger(__name__)


class _Http(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the swarms must hear of a signal too


async def serve(gateway: Gateway, port: int | None, flags: Grant, *, standby: bool) -> None:
    """Until a signal. `flags` are for the sessions that begin through the server."""
    grant, seat = _session_grant(gateway, flags), seat_of(gateway.home)
    gateway.home.make(seat.path)
    token, lock = find_token(gateway.environ, seat.path / "token"), OwnerLock(seat.owner_lock)
    async with AsyncExitStack() as stack:
        stack.callback(lock.release)  # last, so that a standby finds the swarms and the port free
        is_seated = await lock.acquire()
        if not (is_seated or standby):
            raise OwnedError(f"Another server runs for {gateway.home.path}.")
        listener = _listen(USUAL_PORT if port is None else port)
        if not (listener or is_seated):
            _log.info("Standing by. This server listens once the running one is gone.")
            _on_signals(_cancel_this_task())
            try:
                await _take(seat, lock)
            except asyncio.CancelledError:
                return
            is_seated, listener = True, _listen(USUAL_PORT if port is None else port)
        if not (listener := listener or (port is None and _listen(0)) or None):
            raise UsageError(f"Port {port} is in use. Choose another with --port.")
        url = f"http://127.0.0.1:{stack.enter_context(listener).getsockname()[1]}"
        hosting = Hosting(gateway, url)
        stack.push_async_callback(hosting.aclose)
        mcp = HttpEndpoint(gateway, grant)
        http, leaving = _Http(_http_config(build_app(gateway, grant, token, mcp))), asyncio.Event()

        def leave() -> None:
            hosting.interrupt()
            leaving.set()

        async def preside() -> None:
            if not is_seated:
                _log.info("Standing by. This server takes over when the running one is gone.")
                await _take(seat, lock)
            await stack.enter_async_context(control.listening(seat.socket, hosting.answer))
            await hosting.adopt()

        _on_signals(leave)
        _announce(gateway, url, token, seat)
        async with asyncio.TaskGroup() as tasks:
            presiding = tasks.create_task(preside())
            tasks.create_task(http.serve([listener]))
            await leaving.wait()
            presiding.cancel()
            await mcp.aclose()
            http.handle_exit(signal.SIGTERM, None)


def _session_grant(gateway: Gateway, flags: Grant) -> Grant:
    """A mistake in the flags or the settings shows now, rather than at the first session."""
    config = Path(flags.config).expanduser().resolve() if flags.config else None
    check_grants(flags.allow or (), load_settings(config, gateway.environ).mcp_servers)
    workspace = Path(flags.workspace or ".").expanduser().resolve()
    if not workspace.is_dir():
        raise UsageError(f"The workspace {workspace} is not a folder.")
    fixed = Grant(workspace=str(workspace), config=str(config) if config else None, opted_in=False)
    return overlay(flags, fixed)


def _listen(port: int) -> socket.socket | None:
    """None if the port is in use."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return None
        raise UsageError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}."
        ) from None


async def _take(seat: SwarmFolder, lock: OwnerLock) -> None:
    while not await lock.acquire():
        await until_released(seat)


def _http_config(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )


def _cancel_this_task() -> Callable[[], object]:
    task = asyncio.current_task()
    assert task
    return task.cancel


def _on_signals(act: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, act)


def _announce(gateway: Gateway, url: str, token: str, seat: SwarmFolder) -> None:
    """Only a person at a terminal is shown the token. A log gets the place where it is."""
    if token == gateway.environ.get("VOLERY_TOKEN", "").strip():
        _log.info("Serving at %s/ with the token in VOLERY_TOKEN", url)
    elif sys.stderr.isatty():
        _log.info("Serving at %s/#token=%s", url, token)
    else:
        _log.info("Serving at %s/ with the token in %s", url, seat.path / "token")

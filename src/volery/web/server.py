"""A server's life: it listens, takes the seat or stands by for it, and pauses all as it leaves."""

import asyncio
import errno
import logging
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext

import uvicorn
from starlette.types import ASGIApp

from volery.config.loading import load_settings
from volery.gateway.gateway import Gateway
from volery.gateway.remote import until_released
from volery.host import control
from volery.host.locks import OwnerLock
from volery.host.paths import SwarmFolder
from volery.records.base import overlay
from volery.records.errors import OwnedError, UsageError
from volery.records.swarms import Grant
from volery.records.tilde import expanded
from volery.tools.policy import check_grants
from volery.web.app import build_app
from volery.web.hosting import Hosting, WriteOut
from volery.web.mcp import McpOnDemand
from volery.web.seat import seat_of
from volery.web.tokens import find_token

USUAL_PORT = 7410
_log = logging.getLogger(__name__)


class _Http(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # signals are for the command, since the swarms must pause first


async def serve(
    gateway: Gateway, port: int | None, flags: Grant, write_out: WriteOut, *, standby: bool
) -> None:
    """Until it is cancelled. `flags` are for the sessions that begin through the server."""
    grant, seat = _session_grant(gateway, flags), seat_of(gateway.home)
    gateway.home.make(seat.path)
    token, lock = find_token(gateway.environ, seat.path / "token"), OwnerLock(seat.owner_lock)
    async with AsyncExitStack() as stack:
        stack.callback(lock.release)  # last, so that a standby finds the swarms and the port free
        is_seated = await lock.acquire()
        if not (is_seated or standby):
            raise OwnedError(f"Another server runs for {gateway.home.path}.")
        listener = _listen(port)
        if not (listener or is_seated):  # the running server has the port
            await _stand_by(seat, lock)
            is_seated, listener = True, _listen(port)
        if not listener:
            raise UsageError(f"Port {port} is in use. Choose another with --port.")
        url = f"http://127.0.0.1:{stack.enter_context(listener).getsockname()[1]}"
        hosting, mcp = Hosting(gateway, url, write_out), McpOnDemand(gateway, grant)
        stack.push_async_callback(hosting.aclose)
        await stack.enter_async_context(_answering(build_app(gateway, grant, token, mcp), listener))
        stack.push_async_callback(mcp.aclose)
        stack.callback(hosting.interrupt)
        _announce(gateway, url, token, seat)
        if not is_seated:
            await _stand_by(seat, lock)
        await stack.enter_async_context(control.listening(seat.socket, hosting.answer))
        await hosting.adopt()
        await asyncio.Future()


def _session_grant(gateway: Gateway, flags: Grant) -> Grant:
    """A mistake in the flags or the settings shows now, rather than at the first session."""
    config = expanded(flags.config).resolve() if flags.config else None
    check_grants(flags.allow or (), load_settings(config, gateway.environ).mcp_servers)
    workspace = expanded(flags.workspace or ".").resolve()
    if not workspace.is_dir():
        raise UsageError(f"The workspace {workspace} is not a folder.")
    fixed = Grant(workspace=str(workspace), config=str(config) if config else None, opted_in=False)
    return overlay(flags, fixed)


def _listen(port: int | None) -> socket.socket | None:
    """None if the port that was asked for is in use."""
    number = USUAL_PORT if port is None else port
    try:
        return socket.create_server(("127.0.0.1", number))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return _listen(0) if port is None else None
        raise UsageError(f"Cannot listen on port {number}: {error.strerror}.") from None


async def _stand_by(seat: SwarmFolder, lock: OwnerLock) -> None:
    _log.info("Standing by, to take over when the running server is gone.")
    while not await lock.acquire():
        await until_released(seat)
    _log.info("Taking over.")


@asynccontextmanager
async def _answering(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    http = _Http(config)
    serving = asyncio.create_task(http.serve([listener]))
    try:
        yield
    finally:
        http.handle_exit(signal.SIGTERM, None)  # which also ends the event streams
        await serving


def _announce(gateway: Gateway, url: str, token: str, seat: SwarmFolder) -> None:
    """Only a person at a terminal is shown the token. A log gets the place where it is."""
    link, hint = f"{url}/", f" The token is in {seat.path / 'token'}."
    if token == gateway.environ.get("VOLERY_TOKEN", "").strip():
        hint = " The token is in VOLERY_TOKEN."
    elif sys.stderr.isatty():
        link, hint = f"{url}/#token={token}", ""
    _log.info("Serving at %s as process %d.%s", link, os.getpid(), hint)

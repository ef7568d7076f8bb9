"""Queues an attempt for a pool of workers, again if need be, until one of them finishes it."""

import asyncio
import hashlib
import secrets
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from temporalio.client import Client, PendingActivityState
from temporalio.worker import FixedSizeSlotSupplier

from volery.harnesses.protocol import AttemptSpec, Port
from volery.harnesses.remote.checkouts import Checkout
from volery.harnesses.remote.line import Frame, GatewayEnd, Piece
from volery.harnesses.remote.server import Handle, Lost, Server
from volery.harnesses.remote.visit import Visit
from volery.host.processes import Supervisor
from volery.records.children import Outcome, Step
from volery.records.errors import VoleryError

MAX_FRUITLESS_VISITS = 10
_QUIET_SECONDS = 3
"""A shorter wait for a worker is not worth a word."""
_PARTING_SECONDS = 5
_FRAMES_AT_ONCE = FixedSizeSlotSupplier(10_000)


class RemoteHarness:
    def __init__(
        self, server: Server, supervisor: Supervisor, queue_file: Path, needs_price: bool
    ) -> None:
        self._server, self._supervisor = server, supervisor
        self._queue_file, self._needs_price = queue_file, needs_price
        self._lines: defaultdict[str, asyncio.Future[GatewayEnd]] = defaultdict(asyncio.Future)
        self._serving: asyncio.Task[None] | None = None

    def priced(self, model: str) -> bool:
        """Only the worker knows, so it checks."""
        return True

    async def run(self, spec: AttemptSpec, past: Sequence[Step], port: Port) -> Outcome:
        self._serving = self._serving or asyncio.create_task(
            self._server.serve(self._queue, self._take, port.notice, _FRAMES_AT_ONCE)
        )
        checkout = None
        if self._is_worktree(workspace := Path(spec.workspace)):
            checkout = await Checkout.around(workspace, self._supervisor)
        # A restarted gateway finds the same activity, unless it now grants or asks something else.
        terms = (spec, checkout and checkout.head, self._needs_price)
        digest = hashlib.sha256(msgspec.json.encode(terms, order="deterministic")).hexdigest()
        id = f"{self._queue}/{spec.run_id}/{digest[:16]}"
        steps, fruitless = list(past), 0
        while True:
            visit, before = Visit(spec, steps, port, checkout, self._needs_price), len(steps)
            cause = await self._host(visit, id, port)
            if visit.trouble:
                raise visit.trouble
            if visit.outcome:
                return visit.outcome
            if cause and visit.begun.is_set():
                fruitless = 0 if len(steps) > before else fruitless + 1
                if fruitless == MAX_FRUITLESS_VISITS:
                    raise VoleryError(f"{fruitless} workers in a row were lost on it: {cause}")
                port.notice(f"A worker of cloud:{self._server.name} was lost: {cause}")
            elif cause:  # it waited too long, or the worker is of another release
                port.notice(f"No worker of cloud:{self._server.name} took a child yet: {cause}")
                with port.queued():
                    await asyncio.sleep(1)
            await port.permit()

    async def call_off(self) -> None:
        """Ends what a dead owner left on the workers, if the server can be reached."""

        async def sweep(client: Client) -> None:
            query = f"ActivityId STARTS_WITH '{self._queue}/' AND ExecutionStatus = 'Running'"
            async for found in client.list_activities(query):
                await client.get_activity_handle(found.activity_id).terminate()

        with suppress(TimeoutError):
            async with asyncio.timeout(_PARTING_SECONDS):
                await self._server.persist(sweep, lambda _: None)

    async def aclose(self) -> None:
        for line in self._lines.values():
            line.cancel()
        if self._serving:
            self._serving.cancel()
            await asyncio.wait([self._serving], timeout=_PARTING_SECONDS)
            self._serving.cancel()

    def _is_worktree(self, workspace: Path) -> bool:
        """One that the swarm made. The operator's own checkout never travels."""
        own = self._queue_file.parent.resolve()
        places = (workspace.resolve(), *workspace.resolve().parents)
        return any((place / ".git").exists() for place in places if place.is_relative_to(own))

    @cached_property
    def _queue(self) -> str:
        """Where this swarm's workers reach it. Other gateways may have a swarm of the same id."""
        file = self._queue_file
        if not file.exists() or not file.stat().st_size:
            file.write_text(f"volery-swarm-{secrets.token_hex(12)}")
        return file.read_text()

    async def _host(self, visit: Visit, id: str, port: Port) -> str | None:
        """Until the worker leaves. Returns the cause if it is lost instead."""
        server, profile = self._server, self._server.profile
        assert profile.task_queue
        with port.queued():
            # What a dead gateway queued must not wait for ever. A live one queues it again.
            handle = await server.start(
                *(profile.task_queue, id, self._queue.encode(), port.notice),
                patience=profile.patience_seconds,
                retry=False,
            )
        line = GatewayEnd(visit.hear)
        self._lines[handle.run_id or ""].set_result(line)
        closed = asyncio.create_task(self._cause_of_end(handle, port))
        try:
            with port.queued():
                await _first(closed, self._taken(handle, port), visit.begun.wait())
            with port.paying():
                await _first(closed, visit.left.wait())
            return None if visit.left.is_set() else closed.result()
        finally:
            del self._lines[handle.run_id or ""]
            try:
                await line.hang_up()
                if not visit.left.is_set() and not closed.done():
                    await _call_off(handle, closed)
            finally:
                closed.cancel()

    async def _cause_of_end(self, handle: Handle, port: Port) -> str:
        try:
            return (await self._server.result(handle, port.notice)).decode()
        except Lost as lost:
            return str(lost)

    async def _taken(self, handle: Handle, port: Port) -> None:
        """Returns for a worker that took the attempt before a restart, and is too busy to call."""
        await asyncio.sleep(_QUIET_SECONDS)
        with suppress(Lost):
            state = (await self._server.about(handle.describe, port.notice)).run_state
            if state is PendingActivityState.SCHEDULED:
                name = self._server.name
                port.notice(
                    f"Waiting for a worker of cloud:{name}: none is running, or all are busy. "
                    f"Start one with `volery worker {name}`."
                )
                await asyncio.Future()

    async def _take(self, data: bytes) -> bytes:
        frame = msgspec.msgpack.decode(data, type=Frame)
        # A frame can outrun the news of its line, most of all after a restart.
        line = self._lines[frame.line]
        if not line.done():
            await asyncio.wait([line], timeout=self._server.profile.heartbeat_seconds)
        is_open = line.done() and not line.cancelled()
        piece = await line.result().take(frame) if is_open else Piece(refused=True)
        return msgspec.msgpack.encode(piece)


async def _first(task: asyncio.Task[str], *others: Coroutine[Any, Any, object]) -> None:
    """Leaves `task` running."""
    rivals = [asyncio.create_task(other) for other in others]
    try:
        await asyncio.wait([task, *rivals], return_when=asyncio.FIRST_COMPLETED)
    finally:
        for rival in rivals:
            rival.cancel()


async def _call_off(handle: Handle, closed: asyncio.Task[str]) -> None:
    """A worker that does not hear of it in time still gets no leave to start anything."""
    cancelling = asyncio.create_task(handle.cancel())
    await asyncio.wait([closed], timeout=_PARTING_SECONDS)
    cancelling.cancel()
    await asyncio.gather(cancelling, return_exceptions=True)

"""The swarms that a server drives."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TypeAlias

import msgspec

from volery.gateway.gateway import Gateway, new_header
from volery.gateway.owned import Owned
from volery.records.base import Json
from volery.records.errors import OwnedError, UsageError, VoleryError
from volery.records.swarms import Grant, Header, SwarmKind, SwarmStatus
from volery.swarm.swarm import Swarm
from volery.web.seat import Declined, Errand, Resume, Running, Say

WriteOut: TypeAlias = Callable[[Json, Path], None]
"""Writes a swarm's value to the file that `--out` named."""

SHUTDOWN = "The server shut down. The next one goes on with it."
_NAME_LENGTH = 80
_log = logging.getLogger(__name__)


class Hosting:
    def __init__(self, gateway: Gateway, url: str, write_out: WriteOut) -> None:
        self._gateway, self._url, self._write_out = gateway, url, write_out
        self._jobs: dict[str, asyncio.Task[None]] = {}
        self._owned: dict[str, Owned] = {}
        self._is_leaving = False

    async def answer(self, request: Json) -> AsyncGenerator[Json]:
        """Serves one request on the seat's socket."""
        if request == {"do": "follow"}:  # a standby, which waits for this server to hang up
            await asyncio.Future()
        try:
            errand = msgspec.convert(request, Errand)
            swarm_id = await (self._say(errand) if type(errand) is Say else self._resume(errand))
            yield Running(swarm_id, f"{self._url}/#/swarms/{swarm_id}")
        except Exception as error:  # any, since a caller that gets no reply asks again
            _log.error("%s", error, exc_info=_is_bug(error))
            yield Declined(str(error))

    async def adopt(self) -> None:
        """Go on with what a server owned when it died or shut down."""
        summaries, _ = await asyncio.to_thread(self._gateway.archive.listing)
        for summary in summaries:
            try:
                was_cut = summary.status is SwarmStatus.INTERRUPTED or summary.error == SHUTDOWN
                if was_cut and (await self._header(summary.id)).served:
                    await self._resume(Resume(summary.id, Grant()))
                    _log.info("Resumed %s.", summary.id)
            except VoleryError as error:
                _log.error("Cannot resume %s: %s", summary.id, error)

    def interrupt(self) -> None:
        self._is_leaving = True
        for owned in self._owned.values():
            owned.interrupt(SHUTDOWN)

    async def aclose(self) -> None:
        """Call `interrupt` first."""
        while self._jobs:
            await asyncio.wait(self._jobs.values())

    async def _resume(self, errand: Resume) -> str:
        header = await self._header(errand.swarm_id)
        if header.is_final:
            raise UsageError(f"{header.id} has ended, as {header.status}.")
        if header.kind is SwarmKind.LIBRARY:
            raise UsageError(f"A Python program began {header.id}. Run that program again.")
        if header.id not in self._owned:
            await self._host(header.id, self._gateway.reopen(header.id, errand.grant))
        return header.id

    async def _say(self, errand: Say) -> str:
        if errand.swarm_id is None:
            name = " ".join(errand.prompt.split())[:_NAME_LENGTH]
            header = new_header(None, SwarmKind.ASK, name, errand.grant)
            owning = self._gateway.create(header)
        else:
            header = await self._header(errand.swarm_id)
            if header.kind is not SwarmKind.ASK or not header.status.finished:
                raise UsageError(f"{header.id} is not a parent session that has answered.")
            owning = self._gateway.reopen(header.id)
        await self._host(header.id, owning, lambda owned: owned.begin_turn(errand.prompt))
        return header.id

    async def _header(self, swarm_id: str) -> Header:
        """Waits first for a swarm that is winding down in this server."""
        if (owned := self._owned.get(swarm_id)) and owned.swarm.halt:
            await asyncio.wait([self._jobs[swarm_id]])
        return self._gateway.archive.header(swarm_id)

    async def _host(
        self,
        swarm_id: str,
        owning: AbstractAsyncContextManager[Owned],
        begin: Callable[[Owned], None] = lambda _: None,
    ) -> None:
        """Returns once the swarm is stored as running, and raises what kept it from that."""
        if swarm_id in self._jobs:
            raise OwnedError(f"The server is starting {swarm_id} already.")
        started = asyncio.get_running_loop().create_future()

        async def drive() -> None:
            try:
                async with owning as owned:
                    self._owned[swarm_id], swarm = owned, owned.swarm
                    swarm.header.served = True
                    swarm.store.save_header(swarm.header)
                    begin(owned)
                    if self._is_leaving:
                        owned.interrupt(SHUTDOWN)
                    await swarm.store.latest.wait()
                    started.set_result(None)
                    await owned.drive()
                    await self._deliver(swarm)
            except Exception as error:
                if started.done():
                    _log.error("%s: %s", swarm_id, error, exc_info=_is_bug(error))
                else:
                    started.set_exception(error)
            finally:
                self._owned.pop(swarm_id, None)
                del self._jobs[swarm_id]

        self._jobs[swarm_id] = asyncio.create_task(drive())
        await asyncio.shield(started)

    async def _deliver(self, swarm: Swarm) -> None:
        """Before the swarm is stored as done, so that whoever sees that finds the file."""
        out = swarm.header.delivery.out
        if out and swarm.halt and swarm.halt.status is SwarmStatus.DONE:
            await swarm.store.latest.wait()
            try:
                await asyncio.to_thread(self._write_out, swarm.store.read.value(), Path(out))
            except VoleryError as error:
                swarm.log.notice(f"{error} `volery resume {swarm.id}` tries to write it again.")


def _is_bug(error: Exception) -> bool:
    return not isinstance(error, VoleryError)

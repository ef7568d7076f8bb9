"""A client's hold on its swarm: taken at the first call, and given up whenever the swarm halts."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import anyio

from volery.gateway.gateway import Gateway
from volery.gateway.owned import Owned
from volery.records.errors import Paused, StoreError
from volery.records.swarms import Header, SwarmStatus

_LEFT = "Its MCP client went away."


class Hold:
    """A halted swarm has no owner, so `volery resume` works while the client is still there."""

    def __init__(self, gateway: Gateway, header: Header) -> None:
        self._gateway, self._header = gateway, header
        self.owned: Owned | None = None
        self._is_stored = self._has_left = False
        self._stack = AsyncExitStack()
        self._door = asyncio.Lock()
        self._visits: set[asyncio.Event] = set()
        self._watching: asyncio.Task[None] | None = None

    async def take_up(self) -> Owned:
        """Go on with an earlier swarm, however it halted. Only the operator may ask for this."""
        opening = self._gateway.reopen(self._header.id, self._header.grant)
        owned = self._keep(await self._stack.enter_async_context(opening))
        owned.take_up()
        return owned

    @asynccontextmanager
    async def visit(self) -> AsyncIterator[Owned]:
        """The swarm stays open until the visit is over, even if it halts."""
        over = asyncio.Event()
        with anyio.CancelScope(shield=True):  # never half opened or half closed
            async with self._door:
                if self._has_left:
                    raise Paused(_LEFT)
                await self._release_if_halted()
                owned = self.owned or await self._open()
                self._visits.add(over)
        try:
            yield owned
        finally:
            self._visits.remove(over)
            over.set()

    def leave(self) -> None:
        """The client has gone. The swarm pauses if it has unfinished work, and ends if not."""
        had_left, self._has_left = self._has_left, True
        if (owned := self.owned) and not (had_left and owned.swarm.halt):
            if owned.swarm.live or owned.scripts.unfinished():
                owned.interrupt(_LEFT)
                # Now, since a client may kill its server before the replies in flight are in.
                owned.store_halt()
            elif not owned.swarm.halt:
                owned.finish()

    async def aclose(self) -> None:
        self.leave()
        async with self._door:
            self.leave()  # a swarm that was being opened
            await self._release_if_halted()

    async def _open(self) -> Owned:
        gateway, enter = self._gateway, self._stack.enter_async_context
        if not self._is_stored:
            if gateway.archive.has(self._header.id):  # another client of the same key made it
                return await self.take_up()
            return self._keep(await enter(gateway.create(self._header)))
        halt = gateway.archive.header(self._header.id).halt
        owned = self._keep(await enter(gateway.reopen(self._header.id)))
        if halt and halt.status is not SwarmStatus.DONE:
            owned.swarm.suspend(halt)  # a client may read its results, but not undo a halt
        else:
            owned.take_up()
        return owned

    def _keep(self, owned: Owned) -> Owned:
        self.owned, self._is_stored = owned, True
        self._watching = asyncio.create_task(self._watch(owned))
        return owned

    async def _watch(self, owned: Owned) -> None:
        await owned.swarm.halted.wait()
        async with self._door:
            await self._release_if_halted()

    async def _release_if_halted(self) -> None:
        if self.owned and self.owned.swarm.halt:
            for over in list(self._visits):
                await over.wait()
            try:
                await self._stack.aclose()
            except StoreError as error:  # callers were told, as the reason for the pause
                logging.getLogger(__name__).error("%s", error)
            finally:
                self.owned = None

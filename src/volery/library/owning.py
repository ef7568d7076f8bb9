"""A program's hold on its swarm, and what becomes of the swarm as the program leaves."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

from msgspec.structs import replace

from volery.gateway.archive import Archive
from volery.gateway.gateway import Gateway
from volery.gateway.owned import Owned
from volery.library.calls import Calls
from volery.library.errors import halt_error
from volery.library.questions import Questions
from volery.records.errors import UsageError, VoleryError
from volery.records.swarms import Halt, Header, SwarmKind, SwarmStatus
from volery.swarm.swarm import Swarm

_gateways: WeakValueDictionary[object, Gateway] = WeakValueDictionary()
"""The swarms that are open on one loop share their pacing."""


@dataclass(frozen=True, slots=True)
class Opened:
    swarm: Swarm
    calls: Calls
    questions: Questions


@asynccontextmanager
async def owning(header: Header, progress: bool) -> AsyncIterator[Opened]:
    place = asyncio.get_running_loop(), os.environ.get("VOLERY_HOME")
    gateway = _gateways.setdefault(place, Gateway(os.environ))
    # The view outlasts the ownership, so that it shows the last replies of a pause.
    async with AsyncExitStack() as viewing, _take(gateway, header) as owned:
        swarm = owned.swarm
        opened = Opened(swarm, Calls(swarm), Questions(swarm.services.tools))
        if progress:
            await _show(viewing, gateway.archive, owned)
        try:
            if not swarm.services.roster.main.swarm.enabled:
                raise UsageError("The settings turn swarms off: see tools.swarm.enabled.")
            owned.scripts.take_up()
            yield opened
        except Exception as error:
            # Only Volery's own messages are known to hold no secret.
            cause = f": {error}" if isinstance(error, VoleryError) else "."
            reason = f"The program raised {type(error).__name__}{cause}"
            swarm.suspend(Halt(SwarmStatus.FAILED, reason, resumable=True))
            raise
        except BaseException:
            owned.interrupt("The program was interrupted.")
            raise
        else:
            if swarm.halt:  # `gather(return_exceptions=True)` must not hide that work is missing
                raise halt_error(swarm.id, swarm.halt)
            owned.finish()
        finally:
            await _wind_down(opened)


def _take(gateway: Gateway, header: Header) -> AbstractAsyncContextManager[Owned]:
    if not gateway.archive.has(header.id):
        return gateway.create(replace(header))
    if (kind := gateway.archive.header(header.id).kind) is not SwarmKind.LIBRARY:
        raise UsageError(f'The id "{header.id}" is taken by a swarm of the kind {kind}.')
    return gateway.reopen(header.id, header.grant)


async def _show(viewing: AsyncExitStack, archive: Archive, owned: Owned) -> None:
    from volery.cli.closing import describe
    from volery.cli.progress import showing
    from volery.cli.terminal import say

    swarm = owned.swarm

    @viewing.callback
    def summarise() -> None:
        if owned.summary:
            say(describe(archive, owned.summary))

    view = await viewing.enter_async_context(showing())
    for _, event in swarm.store.read.events():
        view.board.apply(event)
    swarm.log.watchers.append(view.hear)
    view.write(f"Swarm {swarm.id}")


async def _wind_down(opened: Opened) -> None:
    """Replies that are on their way are paid for, so only a Ctrl-C cuts them short."""
    swarm = opened.swarm
    paying = sum(run.is_paying for run in swarm.live.values())
    if paying and swarm.halt and not swarm.halt.is_final:
        swarm.log.notice(f"Waiting for replies that are already paid for: {paying:,}.")
    try:
        await opened.calls.close()
        await swarm.settle()
    except asyncio.CancelledError:
        swarm.hurry()
        raise

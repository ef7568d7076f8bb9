"""Drives a swarm while its operator watches."""

import asyncio
import os
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial

from volery.cli.launch import on_ending_signals
from volery.cli.progress import Lines, showing
from volery.cli.terminal import print_value, say
from volery.gateway.gateway import Gateway
from volery.gateway.owned import Owned
from volery.records.base import Json, to_json
from volery.records.events import Event
from volery.records.swarms import Header, Summary, SwarmKind
from volery.swarm.swarm import Swarm

_REPLAYED_AT_ONCE = 100


async def drive(
    owning: AbstractAsyncContextManager[Owned], begin: Callable[[Owned], None] = lambda _: None
) -> Summary:
    """Returns once the swarm has halted, and all of it is stored. The summary has no value."""
    # The view outlasts the ownership, so that it shows the last replies of a pause.
    async with AsyncExitStack() as viewing, owning as owned:
        swarm = owned.swarm
        begin(owned)
        if swarm.header.served:  # a person has taken it over, so no server resumes it unasked
            swarm.header.served = False
            swarm.store.save_header(swarm.header)
        view = await viewing.enter_async_context(showing())
        following = asyncio.create_task(_follow(swarm, view))
        swarm.store.after_commit(partial(view.write, f"Swarm {swarm.id}"))
        if swarm.header.kind is SwarmKind.ASK and sys.stdin.isatty() and sys.stderr.isatty():
            swarm.services.approver = partial(_approve, view)
        on_ending_signals(lambda number: owned.interrupt(f"{number.name} paused it."))
        try:
            await owned.drive()
        finally:
            await following
    assert owned.summary
    return owned.summary


async def _follow(swarm: Swarm, view: Lines) -> None:
    """A long log is replayed beside the work, so that a resume need not wait for it."""
    read, unheard = swarm.store.read, list[Event]()
    swarm.log.watchers.append(unheard.append)
    last = read.last_event()
    for after in range(0, last, _REPLAYED_AT_ONCE):
        for _, event in read.events(after, min(_REPLAYED_AT_ONCE, last - after)):
            view.board.apply(event)
        await asyncio.sleep(0)
    for event in unheard:
        view.hear(event)
    swarm.log.watchers[swarm.log.watchers.index(unheard.append)] = view.hear


async def detach(
    gateway: Gateway, header: Header, begin: Callable[[Owned], None], as_json: bool
) -> int:
    """Store a new swarm, and let a server run it."""
    from volery.web.detach import hand_over

    async with gateway.create(header) as owned:
        begin(owned)
        owned.swarm.pause("It waits for a server to take it.")
    url = await hand_over(gateway, header.id)
    print_value(gateway.archive.summary(header.id) if as_json else header.id)
    say(f"A server runs it. Follow it with `volery watch {header.id}`, or at {url}")
    return 0


async def _approve(view: Lines, tool: str, params: dict[str, Json]) -> bool:
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    with view.hidden():
        say(f"The parent wants to call {tool} {to_json(params)}\nAllow it once? [y/N]")
        loop.add_reader(sys.stdin, typed.set)
        try:
            await typed.wait()
        finally:
            loop.remove_reader(sys.stdin)
            os.set_blocking(sys.stdin.fileno(), True)  # uvloop would leave the terminal changed
        return sys.stdin.readline().strip().lower() in ("y", "yes")

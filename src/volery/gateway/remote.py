"""Watching and steering a swarm that another process may own."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TypeAlias

from volery.gateway.archive import Archive
from volery.host import control
from volery.host.locks import is_held
from volery.host.paths import SwarmFolder
from volery.records.base import Json
from volery.records.events import Event

Batch: TypeAlias = list[tuple[int, Event]]
_BATCH_EVENTS = 5_000
_SECONDS_BETWEEN_BATCHES = 0.18
"""Each is read, sent and drawn, so a watcher that took more would slow a busy swarm.

The owner spaces its ticks too, but cannot tell when a watcher is through with a batch.
"""


async def ask_owner(folder: SwarmFolder, request: Json) -> Json:
    """None if the swarm has no owner."""
    while is_held(folder.owner_lock):
        async with aclosing(control.call(folder.socket, request)) as replies:
            async for reply in replies:
                return reply
        await asyncio.sleep(0.02)  # the owner is only just arriving, or leaving
    return None


async def until_released(folder: SwarmFolder) -> None:
    async for _ in _changes(folder):
        pass


async def follow(archive: Archive, swarm_id: str, after: int = 0) -> AsyncGenerator[Batch]:
    """The stored events, and then new ones for as long as the swarm has an owner."""
    folder = archive.home.swarm(swarm_id)
    with archive.open(swarm_id) as reader:
        async with aclosing(_changes(folder)) as changes:
            async for _ in changes:
                while batch := list(reader.events(after, _BATCH_EVENTS)):
                    after = batch[-1][0]
                    yield batch
                    if len(batch) < _BATCH_EVENTS and is_held(folder.owner_lock):
                        await asyncio.sleep(_SECONDS_BETWEEN_BATCHES)


async def _changes(folder: SwarmFolder) -> AsyncGenerator[None]:
    yield
    while is_held(folder.owner_lock):
        async with aclosing(control.call(folder.socket, {"do": "follow"})) as ticks:
            async for _ in ticks:
                yield
        await asyncio.sleep(0.02)
    yield

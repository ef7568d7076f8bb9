"""The seat of the one server that runs a home's detached swarms, and how others reach it."""

from typing import TypeAlias

import msgspec

from volery.gateway.remote import ask_owner
from volery.host.paths import Home, SwarmFolder
from volery.records.base import Record
from volery.records.errors import UsageError
from volery.records.swarms import Grant


class Resume(Record, tag=True):
    swarm_id: str
    grant: Grant


class Say(Record, tag=True):
    """A prompt for a parent session: a new one, unless `swarm_id` names one that has answered."""

    swarm_id: str | None
    prompt: str
    grant: Grant


Errand: TypeAlias = Resume | Say


class Running(Record, tag=True):
    id: str
    url: str


class Declined(Record, tag=True):
    error: str


def seat_of(home: Home) -> SwarmFolder:
    """A server holds it as an owner holds a swarm: with a lock, and behind a socket."""
    return SwarmFolder(home.path / "server")


async def send(home: Home, errand: Errand) -> Running | None:
    """None if no server has the seat."""
    said = await ask_owner(seat_of(home), errand)
    reply: Running | Declined | None = msgspec.convert(said, Running | Declined | None)
    if isinstance(reply, Declined):
        raise UsageError(reply.error)
    return reply

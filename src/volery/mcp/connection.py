"""One client, from its first message until it goes away, on any transport."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from mcp.shared.message import SessionMessage

from volery.mcp.parent import READ_ONLY, Parent
from volery.records.messages import ToolSpec
from volery.scripts.engines.javascript.prelude import declarations
from volery.tools.serving import Answer, Answering, Call, Resource, build_server

if TYPE_CHECKING:
    from mcp.shared._stream_protocols import ReadStream, WriteStream

MAX_MESSAGE_BYTES = 32 << 20


@dataclass(frozen=True, slots=True)
class Offer:
    """A tool beside the parent's. Calling it makes no swarm."""

    spec: ToolSpec
    answer: Answering


async def serve(
    parent: Parent,
    incoming: "ReadStream[SessionMessage | Exception]",
    outgoing: "WriteStream[SessionMessage]",
    offers: Sequence[Offer] = (),
) -> None:
    """Returns once `incoming` has ended and the swarm is stored."""
    answers = {offer.spec.name: offer.answer for offer in offers}

    async def answer(call: Call) -> Answer:
        return await answers.get(call.name, parent.answer)(call)

    api = Resource("volery://agents.d.ts", "agents.d.ts", declarations(), "The API of exec.")
    server = build_server(
        lambda: [*parent.specs(), *(offer.spec for offer in offers)],
        answer,
        read_only=READ_ONLY,
        instructions=Path(__file__).with_name("instructions.md").read_text().strip(),
        resources=[api],
    )
    relaying, relayed = anyio.create_memory_object_stream[SessionMessage | Exception]()

    async def relay() -> None:
        async with relaying, incoming:
            with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                async for message in incoming:
                    await relaying.send(message)
            # The SDK is about to cancel the open calls, which kills a script unless it is paused.
            parent.hold.leave()

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(relay)
            await server.run(relayed, outgoing, server.create_initialization_options())
    finally:
        with anyio.CancelScope(shield=True):
            await parent.hold.aclose()

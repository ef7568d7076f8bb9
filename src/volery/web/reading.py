"""What the page shows of a swarm, beyond its summary."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import msgspec

from volery.gateway.archive import Archive
from volery.gateway.remote import follow
from volery.records.base import Json
from volery.records.children import Child, swarm_of
from volery.records.errors import VoleryError
from volery.records.messages import AssistantMessage
from volery.records.swarms import SwarmKind, SwarmStatus
from volery.swarm.story import Chapter, story_of

_SECONDS_BETWEEN_LOOKS_FOR_AN_OWNER = 0.15


async def stream(archive: Archive, swarm_id: str, after: int) -> AsyncGenerator[bytes]:
    """Server-sent events, through any number of owners. `unowned` follows the last of each."""
    has_news, encode = True, msgspec.json.Encoder().encode
    with suppress(VoleryError):  # it was pruned, which the caller hears when it reconnects
        while True:
            async with aclosing(follow(archive, swarm_id, after)) as batches:
                async for batch in batches:
                    after, has_news = batch[-1][0], True
                    yield b"".join(b"id: %d\ndata: %b\n\n" % (n, encode(e)) for n, e in batch)
            if has_news:
                has_news = False
                yield b'event: unowned\ndata: {"type":"unowned"}\n\n'
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS_FOR_AN_OWNER)


def standing(archive: Archive, swarm_id: str) -> dict[str, Json]:
    """The summary without its value, and what the operator can do next."""
    summary = archive.summary(swarm_id, with_value=False)
    with archive.open(swarm_id) as reader:
        header, missing = reader.header(), reader.missing_grants()
        has_answered = header.kind is SwarmKind.ASK and header.status is SwarmStatus.DONE
        answer = reader.value() if has_answered else None
    is_open = not header.is_final
    is_idle = summary.status is not SwarmStatus.RUNNING
    return {
        **msgspec.to_builtins(msgspec.structs.replace(summary, failures=[])),
        "answer": answer,
        "missingGrants": missing,
        "remedy": header.halt and header.halt.remedy,
        "pausedSeconds": header.paused_seconds,
        "canStop": is_open,
        "canResume": is_open and is_idle and header.kind is not SwarmKind.LIBRARY,
    }


def scripts(archive: Archive, swarm_id: str) -> list[dict[str, Json]]:
    with archive.open(swarm_id) as reader:
        pairs = [(script, reader.program(script.number)) for script in reader.scripts()]
    return [
        {"number": script.number, "name": program.name, "source": program.source}
        | {"ended": script.ended, "value": script.value, "error": script.error}
        for script, program in pairs
    ]


def transcript(archive: Archive, child: Child) -> dict[str, Json]:
    with archive.open(swarm_of(child.run_id)) as reader:
        attempts = [_without_steps(chapter) for chapter in story_of(reader, child)]
        told = {"status": child.status, "task": reader.task(child.number), "attempts": attempts}
    return {**msgspec.to_builtins(msgspec.structs.replace(child, files={})), **told}


def _without_steps(chapter: Chapter) -> dict[str, Json]:
    """With messages in place of steps, and without the vendor's reasoning blocks."""
    told: dict[str, Json] = msgspec.to_builtins(msgspec.structs.replace(chapter, steps=[]))
    del told["steps"]
    told["messages"] = [
        msgspec.structs.replace(said, opaque=None) if isinstance(said, AssistantMessage) else said
        for step in chapter.steps
        for said in step.messages
    ]
    return told

"""The API of swarms and their children, whichever process owns them.

A plain function runs on a thread, so that reading a large swarm holds up no other.
"""

import asyncio
from functools import partial
from typing import Annotated

import msgspec
from sse_starlette import EventSourceResponse
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from volery.config.section import Amount, Count
from volery.gateway.archive import Archive
from volery.gateway.gateway import Gateway
from volery.gateway.remote import ask_owner, until_released
from volery.host.paths import Home, SwarmFolder
from volery.records.base import Json, Record, overlay
from volery.records.children import Child
from volery.records.errors import UsageError
from volery.records.swarms import Grant
from volery.web import reading
from volery.web.replies import body, reply
from volery.web.seat import Errand, Resume, Say, send


class Prompt(Record, forbid_unknown_fields=True):
    prompt: Annotated[str, msgspec.Meta(pattern=r"\S")]


class Limits(Record, forbid_unknown_fields=True):
    """All that a resume may change over HTTP. Tools are granted on the command line."""

    max_total: Count | None = None
    max_tokens: Count | None = None
    max_cost: Amount | None = None


class SwarmsApi:
    def __init__(self, gateway: Gateway, grant: Grant) -> None:
        """`grant` is for the sessions that begin here."""
        self._gateway, self._archive, self._grant = gateway, gateway.archive, grant
        self._find = partial(find_swarm, gateway.archive)

    def routes(self) -> list[Route]:
        return [
            Route("/swarms", self.listing),
            Route("/swarms", self.begin, methods=["POST"]),
            Route("/swarms/{id}", self.summary),
            Route("/swarms/{id}/standing", self.standing),
            Route("/swarms/{id}/events", self.events),
            Route("/swarms/{id}/scripts", self.scripts),
            Route("/swarms/{id}/messages", self.follow_up, methods=["POST"]),
            Route("/swarms/{id}/pause", self.pause, methods=["POST"]),
            Route("/swarms/{id}/resume", self.resume, methods=["POST"]),
            Route("/swarms/{id}/stop", self.stop, methods=["POST"]),
            Route("/swarms/{id}/children/{number}", self.child),
            Route("/swarms/{id}/children/{number}/stop", self.stop_child, methods=["POST"]),
        ]

    def listing(self, _: Request) -> Response:
        return reply(self._archive.listing()[0])

    def summary(self, request: Request) -> Response:
        return reply(self._archive.summary(self._find(request)[0]))

    def standing(self, request: Request) -> Response:
        return reply(reading.standing(self._archive, self._find(request)[0]))

    def scripts(self, request: Request) -> Response:
        return reply(reading.scripts(self._archive, self._find(request)[0]))

    async def events(self, request: Request) -> Response:
        swarm_id, _ = self._find(request)
        after = request.headers.get("last-event-id") or request.query_params.get("after") or "0"
        if not (after.isdecimal() and len(after) < 19):
            raise UsageError(
                "Last-Event-ID and `after` take the id of an event, which is a number."
            )
        return EventSourceResponse(reading.stream(self._archive, swarm_id, int(after)), sep="\n")

    async def child(self, request: Request) -> Response:
        child, folder = self._find_child(request)
        told = await asyncio.to_thread(reading.transcript, self._archive, child)
        peek = {"do": "peek", "runId": child.run_id}
        draft = not child.status.ended and await ask_owner(folder, peek)
        return reply(told | {"draft": draft if isinstance(draft, str) else ""})

    async def begin(self, request: Request) -> Response:
        return await dispatch(
            self._gateway.home, Say(None, (await body(request, Prompt)).prompt, self._grant), 201
        )

    async def follow_up(self, request: Request) -> Response:
        prompt = (await body(request, Prompt)).prompt
        return await dispatch(self._gateway.home, Say(self._find(request)[0], prompt, Grant()))

    async def resume(self, request: Request) -> Response:
        limits = await body(request, Limits)
        return await dispatch(
            self._gateway.home, Resume(self._find(request)[0], overlay(Grant(), limits))
        )

    async def pause(self, request: Request) -> Response:
        _, folder = self._find(request)
        await _ask(folder, {"do": "pause"})
        await until_released(folder)
        return self.summary(request)

    async def stop(self, request: Request) -> Response:
        await self._gateway.stop(self._find(request)[0])
        return self.summary(request)

    async def stop_child(self, request: Request) -> Response:
        child, folder = self._find_child(request)
        if not child.status.ended:
            await _ask(folder, {"do": "kill", "runId": child.run_id})
        return await self.child(request)

    def _find_child(self, request: Request) -> tuple[Child, SwarmFolder]:
        swarm_id, folder = self._find(request)
        try:
            return self._archive.child(f"{swarm_id}.{request.path_params['number']}"), folder
        except UsageError as error:
            raise HTTPException(404, str(error)) from None


def find_swarm(archive: Archive, request: Request) -> tuple[str, SwarmFolder]:
    try:
        return request.path_params["id"], archive.require(request.path_params["id"])
    except UsageError as error:
        raise HTTPException(404, str(error)) from None


async def dispatch(home: Home, errand: Errand, status: int = 200) -> Response:
    """To the server that has the seat, which is another one while this one stands by."""
    if running := await send(home, errand):
        return reply({"id": running.id}, status)
    raise HTTPException(503, "A server is taking over from another. Try again.")


async def _ask(folder: SwarmFolder, request: Json) -> None:
    if not await ask_owner(folder, request):
        raise HTTPException(409, "The swarm is not running.")

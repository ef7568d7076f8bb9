"""The API of plans, and of the questions that they put to the operator."""

import asyncio
from contextlib import suppress

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from volery.gateway import plans
from volery.gateway.gateway import Gateway
from volery.records.base import Record
from volery.records.errors import VoleryError
from volery.records.swarms import Grant, SwarmKind
from volery.web.replies import body, reply
from volery.web.seat import Resume
from volery.web.swarms import dispatch, find_swarm


class Answer(Record, forbid_unknown_fields=True):
    escalation: str
    text: str


class PlansApi:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._archive = gateway, gateway.archive

    def routes(self) -> list[Route]:
        return [
            Route("/inbox", self.inbox),
            Route("/swarms/{id}/plan", self.plan),
            Route("/swarms/{id}/answers", self.answer, methods=["POST"]),
        ]

    def plan(self, request: Request) -> Response:
        return reply(plans.plan_view(self._archive, find_swarm(self._archive, request)[0]))

    def inbox(self, _: Request) -> Response:
        questions = []
        for summary in self._archive.listing()[0]:
            if summary.kind is SwarmKind.PLAN and not summary.status.finished:
                with suppress(VoleryError):  # one damaged plan must not hide the others
                    asked = plans.plan_view(self._archive, summary.id).escalations
                    questions += [
                        {"plan": summary.id, **msgspec.to_builtins(one)}
                        for one in asked
                        if one.open
                    ]
        return reply(questions)

    async def answer(self, request: Request) -> Response:
        """A plan that paused for want of the answer goes on."""
        (plan, _), given = find_swarm(self._archive, request), await body(request, Answer)
        if not await plans.answer(self._gateway, plan, given.escalation, given.text):
            await dispatch(self._gateway.home, Resume(plan, Grant()))
        return await asyncio.to_thread(self.plan, request)

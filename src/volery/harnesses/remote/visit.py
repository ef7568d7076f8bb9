"""The gateway's side of one worker's stay with an attempt."""

import asyncio
from collections.abc import Sequence

from volery.harnesses.protocol import AttemptSpec, Port
from volery.harnesses.remote import wire
from volery.harnesses.remote.checkouts import Checkout
from volery.harnesses.remote.wire import Answer, Assignment, Report
from volery.records.children import Outcome, Step
from volery.records.errors import ModelError, VoleryError


class Visit:
    """It adds to `steps` what it records."""

    def __init__(
        self,
        spec: AttemptSpec,
        steps: list[Step],
        port: Port,
        checkout: Checkout | None,
        needs_price: bool,
    ) -> None:
        self._spec, self._steps, self._port = spec, steps, port
        self._checkout, self._needs_price = checkout, needs_price
        self.begun, self.left = asyncio.Event(), asyncio.Event()
        self.outcome: Outcome | None = None
        self.trouble: Exception | None = None
        """What the attempt raises, once the worker has left."""

    async def hear(self, report: Report) -> Answer | None:
        """None for a worker whose transcript is not the one on record."""
        known = len(self._steps) - report.at
        if not isinstance(report.ask, wire.Claim) and not 0 <= known <= len(report.steps):
            return None
        self.begun.set()
        try:
            self._take_in(report, report.steps[known:])
            answer = await self._answer(report.ask)
            await self._port.stored()
        except Exception as error:
            self.trouble = self.trouble or error
            answer = Answer(park=True)
        if isinstance(report.ask, wire.Leave):
            self.left.set()
        return answer

    def _take_in(self, report: Report, fresh: Sequence[Step]) -> None:
        port = self._port
        for step in fresh:
            self._steps.append(step)
            port.record(step)
        for tool in report.denied:
            port.deny(tool)
        for reading in report.readings:
            port.report(reading)
        for notice in report.notices:
            port.notice(notice)
        port.progress(report.text)

    async def _answer(self, ask: wire.Ask | None) -> Answer:
        port, checkout = self._port, self._checkout
        match ask:
            case wire.EndTool(call, key, outcome, changes):
                # The files go first, so that no stored result tells of a change that is lost.
                if checkout and changes is not None and self._may_write(call.name):
                    await checkout.impose(changes)
                return Answer(message=await port.end_tool(call, key, outcome))
            case _ if self.trouble:
                return Answer(park=True)
            case wire.Claim():
                source = await checkout.source() if checkout else None
                task = Assignment(self._spec, self._steps, self._needs_price, source)
                return Answer(assignment=task)
            case wire.Fetch(have) if checkout:
                return Answer(pack=await checkout.pack(have))
            case wire.Permit():
                await port.permit()
            case wire.CallTool(call, key):
                return Answer(message=await port.call_tool(call, key))
            case wire.BeginTool(call, key):
                return Answer(message=await port.begin_tool(call, key))
            case wire.Leave(error=str(error), fault=fault, retry_after=retry_after):
                raise ModelError(error, fault, retry_after) if fault else VoleryError(error)
            case wire.Leave(outcome):
                self.outcome = outcome
        return Answer()

    def _may_write(self, tool: str) -> bool:
        return tool in self._spec.allowed and not self._spec.effects[tool].repeatable

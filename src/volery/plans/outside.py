"""A lead that is somebody's own session. It holds a lease, which each of its calls renews."""

import asyncio
import secrets
import time
from contextlib import suppress

from volery.plans import acts, briefs, rules
from volery.plans import journal as j
from volery.plans.conductor import Conductor
from volery.plans.journal import LEAD
from volery.plans.kit import lead_tools
from volery.plans.rules import Caller
from volery.records.base import to_json

LEASE_SECONDS = 900
MAX_WAIT_SECONDS = 240


class OutsideLead:
    def __init__(self, plan: Conductor) -> None:
        self._plan, self._book, self._state = plan, plan.book, plan.state

    def vacate(self) -> None:
        """For the operator alone. If nobody claims the lead in time, Volery appoints one."""
        if self._state.lead:
            self._book.record(j.Left(LEAD, "The operator made room for another."))
        self._renew()

    def claim(self) -> tuple[str, int, str]:
        """Its session, its epoch, and its brief."""
        rules.check_claim(self._state)
        session = f"outside:{secrets.token_hex(8)}"
        self._book.record(j.Launched(LEAD, session, outside=True))
        self._renew()
        tools = self._plan.swarm.services.tools
        specs = (to_json(tools[name].spec) for name in lead_tools(self._state.contract))
        guide = "You end your turn with plan_wait, and act with plan_act. The acts:"
        brief = (briefs.instructions("lead"), guide, *specs, self._deliver(session))
        return session, self._state.epoch, "\n\n".join(brief)

    async def act(self, session: str, act: acts.AnyAct) -> str:
        if self._holds(session):
            self._renew()
        return await self._plan.door.take(Caller(session, 1), act)

    async def wait(self, session: str, seconds: float) -> str:
        """Ends its turn, and begins the next when there is mail."""
        state, swarm = self._state, self._plan.swarm
        if self._holds(session):
            self._renew()
            self._book.record(j.Rested(LEAD))
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, MAX_WAIT_SECONDS)):
                while self._holds(session) and state.is_idle(LEAD) and not swarm.halt:
                    await self._book.change()
        if state.is_finished or swarm.halt:
            return "The plan is finished." if state.is_finished else "The plan has halted."
        if not self._holds(session):
            raise rules.superseded(state)
        return "Nothing yet. Wait again." if state.is_idle(LEAD) else self._deliver(session)

    def leave(self, session: str) -> None:
        if self._holds(session):
            self._book.record(j.Left(LEAD, "Its client went away."))

    def _holds(self, session: str) -> bool:
        return rules.address_of(self._state, Caller(session, 1)) == LEAD

    def _renew(self) -> None:
        self._book.record(j.Reserved(time.time() + LEASE_SECONDS))

    def _deliver(self, session: str) -> str:
        message = briefs.next_message(self._state, LEAD)
        self._book.record(j.Woken(LEAD, session))
        return message

"""The one door for every act of a lead or a lane: the fence, the rules, and then the journal."""

import asyncio

from volery.plans import acts, rules
from volery.plans import journal as j
from volery.plans.logbook import Logbook
from volery.plans.publishing import Publisher
from volery.plans.rules import Caller
from volery.records.errors import ToolError, UsageError

_RECEIPTS: dict[type[acts.Act], str] = {
    acts.Merge: "It will land if the gates hold on the merged tree, or else go back to its lane.",
    acts.Ask: "Sent. The reply comes as a message after your turn.",
    acts.Escalate: "Sent. Say so, and end your turn: the answer comes as a message.",
}


class Door:
    def __init__(self, book: Logbook) -> None:
        self._book, self._state = book, book.state
        self._publishing = asyncio.Lock()

    async def take(self, caller: Caller, act: acts.AnyAct, call: str = "") -> str:
        """Raises ToolError."""
        if not isinstance(act, acts.Publication):
            self._admit(caller, act, call)
            return _RECEIPTS.get(type(act), "Recorded.")
        async with self._publishing:
            if self._admit(caller, act, call):
                return await self._publish(act, call)
        if (output := self._state.calls[call]) is None:
            raise ToolError("It was cut short, and may have taken effect.", "outcome_unknown")
        return output

    def _admit(self, caller: Caller, act: acts.AnyAct, call: str) -> bool:
        """False for a call that was taken before a crash."""
        book, state = self._book, self._state
        if call and call in state.calls:
            return False
        if (who := rules.address_of(state, caller)) is None:
            book.record(j.Fenced(f"{caller.turn}/{caller.attempt}", act))
            raise rules.superseded(state)
        if isinstance(act, acts.Escalate) and who != j.LEAD:
            act.task = act.task or who
        rules.check_act(state, who, act)
        book.record(j.Acted(who, state.epoch, act, call))
        return True

    async def _publish(self, act: acts.Publication, call: str) -> str:
        await self._book.swarm.store.latest.wait()
        try:
            branch = await self._book.branch_in(self._state.repo_for(act))
            output = await Publisher(self._book, branch).publish(act)
        except UsageError as error:
            problem = self._book.redacted(str(error))
            said = f"{acts.name_of(act)} was not done. {problem}"
            self._book.record(j.Observed(said, is_failed_publication=True))
            raise ToolError(problem, "refused") from None
        self._book.record(j.Published(act, call, output))
        return output or "Done."

"""The one door for every act of a lead or a lane: the fence, the rules, and then the journal."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from volery.plans import acts, briefs, rules
from volery.plans import journal as j
from volery.plans.bench import variables
from volery.plans.logbook import Logbook
from volery.plans.publishing import Publisher
from volery.plans.rules import Caller
from volery.plans.workshop import Workshop
from volery.records.errors import ToolError, UsageError
from volery.tools.define import Arguments, Run, define
from volery.tools.protocol import Effect, Tool, ToolContext, ToolResult
from volery.tools.shell import Shell, shell

_RECEIPTS: dict[type[acts.Act], str] = {
    acts.Merge: "It will land if the gates hold on the merged tree, or else go back to its lane.",
    acts.Ask: "Sent. The reply comes as a message after your turn.",
    acts.Escalate: "Sent. Say so, and end your turn: the answer comes as a message.",
}


class Status(Arguments):
    task: str = ""


class Door:
    def __init__(self, book: Logbook, workshop: Workshop) -> None:
        self._book, self._state, self._workshop = book, book.state, workshop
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

    def status(self, task: str) -> str:
        state = self._state
        if task not in state.tasks:
            return briefs.overview(state)
        progress = state.tasks[task]
        parts = (briefs.description(state, task), progress.outline, progress.failure)
        return "\n\n".join(filter(None, (f"It is {progress.stage}.", *parts)))

    def tools(self) -> list[Tool]:
        async def act(act: acts.AnyAct, context: ToolContext) -> ToolResult:
            turn, attempt, _ = context.call_key.split("/", 2)
            return ToolResult(await self.take(Caller(turn, int(attempt)), act, context.call_key))

        async def status(asked: Status, _: ToolContext) -> ToolResult:
            return ToolResult(self.status(asked.task))

        shapes = dict.fromkeys((*rules.LEAD_ACTS, *rules.LANE_ACTS))
        tools = [_tool_for(shape, act) for shape in shapes]
        about = "Show the plan, or one task in full."
        tools.append(define("status", about, Effect.ORCHESTRATE, Status, status))
        plain = self._book.swarm.services.tools["shell"].spec
        lanes_shell = define(plain.name, plain.description, Effect.SHELL, Shell, self._shell)
        return [*(replace(tool, for_leaves=True) for tool in tools), lanes_shell]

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
            branch = await self._workshop.branch(act.repo or self._state.contract.own.repo)
            output = await Publisher(self._book, branch).publish(act)
        except UsageError as error:
            problem = self._book.redacted(str(error))
            self._book.record(j.Observed(f"{acts.name_of(act)} was not done. {problem}"))
            raise ToolError(problem, "refused") from None
        self._book.record(j.Published(act, call, output))
        return output or "Done."

    async def _shell(self, arguments: Shell, context: ToolContext) -> ToolResult:
        """As the gates see things: with the plan's `env`, and without the operator's checkout."""
        lanes = (id for id in self._state.tasks if self._book.folder_of(id) == context.workspace)
        terms = self._state.contract.terms_of(next(lanes))
        plain = self._book.swarm.services.settings.tools.shell
        env, readable = variables(terms.env, context.workspace, plain), str(self._book.cache)
        settings = msgspec.structs.replace(plain, env=env, readable=[*plain.readable, readable])
        hidden = (*context.hidden, Path(terms.repo))
        context = replace(context, hidden=hidden, network="network" in terms.allow)
        return await shell(settings, arguments, context)


def _tool_for(shape: type[acts.Act], run: Run[Any]) -> Tool:
    about = " ".join((shape.__doc__ or "").split())
    return define(acts.name_of(shape), about, Effect.ORCHESTRATE, shape, run)

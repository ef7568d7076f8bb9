"""A child's attempts, one after another: when each must stop, and what becomes of it then."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from volery.accounts.directory import Account
from volery.harnesses import prompts
from volery.harnesses.protocol import AttemptSpec
from volery.records.capacity import Verdict
from volery.records.children import Attempt, Outcome, Step
from volery.records.errors import Fault, ModelError, Paused
from volery.records.handoffs import Handoff, Reason
from volery.records.messages import UserMessage
from volery.swarm import intents
from volery.swarm.history import history_of
from volery.swarm.intents import HANDOFF_TOOL
from volery.swarm.port import AttemptPort
from volery.swarm.tenancy import Tenancy
from volery.swarm.toolbox import Toolbox

if TYPE_CHECKING:
    from volery.swarm.runs import Run

_REPLIES_TO_HAND_OFF = 2


class Interruption(Paused):
    """Stops one attempt at a safe point. To its harness, that is a pause like any other."""

    def __init__(self, reason: Reason | None = None) -> None:
        super().__init__("The attempt hands off.")
        self.reason = reason
        """Set where the attempt is now to be asked for its intent."""


class Attempts:
    account: Account
    current: Attempt
    steps: list[Step]
    """Those of the current attempt."""
    workspace: Path

    def __init__(self, run: "Run") -> None:
        self.run, self._swarm, self._child = run, run.swarm, run.child
        self._box = box = run.swarm.toolbox(run.session, run.task)
        self._accounts = run.swarm.orders.accounts_for(run.task)
        # A parent would hold a sole lease against the very children that it waits for.
        writes = run.swarm.is_leaf(run.session) and box.writes
        self.tenancy = Tenancy(run, self._accounts, writes=writes)
        self._pool = run.swarm.services.runners.pool
        self._history: list[Step] = []

    async def begin(self) -> None:
        """Lease an account: the one that the child or its session was on, if there is one."""
        child = self._child
        self.current, self.steps = Attempt(1, child.model, time.time()), []
        is_fresh = child.is_sole_turn and not child.attempts
        self._seat(await self.tenancy.take(None if is_fresh else await self._recall()))

    async def _recall(self) -> str | None:
        """Take up what the child and its session did before. Returns their last account."""
        child, read = self._child, self._swarm.store.read
        await self.run.stored.wait()
        session = () if child.is_sole_turn else read.turns(child.session_key)
        turns = [turn for turn in session if turn.number != child.number and turn.attempts]
        if child.attempts:
            self.current = read.attempts(child.number)[-1]
            self.steps = read.steps(child.number, child.attempts)
        else:
            child.refusals = turns[-1].refusals if turns else ()
        # A refusal with no end would bar the vendor for good, once its account is out of the pool.
        child.refusals = tuple(
            refusal
            for refusal in child.refusals
            if refusal.resets_at or any(one.name == refusal.account for one in self._accounts)
        )
        if turns and self.current.number == 1:
            self._history = history_of(read, turns)
        return child.account or (turns[-1].account if turns else None)

    async def take_turn(self) -> Outcome:
        while True:
            handoff = self.current.handoff
            if handoff and (handoff.asked_at is None or handoff.packet):
                await self._hand_off(handoff)
            elif outcome := await self._run_harness():
                return outcome

    def tell(self, text: str) -> None:
        self.record(Step((UserMessage(text),)))

    def record(self, step: Step) -> None:
        self.steps.append(step)
        self._swarm.store.add_step(self._child.number, self.current.number, step)
        self.run.save()

    def save(self) -> None:
        self._swarm.store.save_attempt(self._child.number, self.current)
        self.run.save()

    def check_safe_point(self) -> None:
        """Before each request. Raises Interruption."""
        if self.tenancy.stoppage(self.account):
            raise Interruption
        if handoff := self.current.handoff:
            since = self.steps[handoff.asked_at :]
            if intents.stated_intent(since) or intents.replies_in(since) >= _REPLIES_TO_HAND_OFF:
                raise Interruption
        elif reason := self._reason_to_leave():
            raise Interruption(reason)

    def _reason_to_leave(self) -> Reason | None:
        tenancy, account = self.tenancy, self.account
        if account.is_tracked or self._pool.caps:
            standing = tenancy.standing(account)
            if standing.is_pressed and tenancy.reserve_other(account, lambda s: not s.is_pressed):
                return Reason.LEAD_HANDOVER if self.run.role.is_lead else Reason.CAPACITY_CRITICAL
            may_move = standing.verdict is Verdict.LOW and self.run.role.moves_when_low
            is_new_turn = may_move and self._history and not self.steps
            if is_new_turn and tenancy.reserve_other(account, lambda s: s.verdict is Verdict.OK):
                return Reason.CAPACITY_LOW
        if not (self.steps or self._history):
            return None
        limit = self._swarm.services.settings.handoff.context_pct
        fixed = len(self.current.prompt or self.run.task.prompt)
        is_crowded = intents.is_crowded([*self._history, *self.steps], fixed, limit)
        return Reason.CONTEXT_PRESSURE if is_crowded else None

    async def _run_harness(self) -> Outcome | None:
        """None where the attempt stopped short of an outcome."""
        await self.run.stored.wait()
        box = self._box.plus(HANDOFF_TOOL) if self.current.handoff else self._box
        spec = self._spec(box)
        harness = self._swarm.services.runners.harness(spec.model, spec.placement, spec.account)
        try:
            outcome = await harness.run(spec, tuple(self.steps), AttemptPort(self, spec, box))
        except Interruption as interruption:
            await self._after_stop(interruption.reason)
        except ModelError as error:
            if error.fault is Fault.QUOTA:
                self.tenancy.keep_off_siblings(self._pool.refuse(self.account, error))
                await self._after_stop(None)
            elif error.fault is Fault.CONTEXT and self._has_work():
                await self._hand_off(self.current.handoff or Handoff(Reason.CONTEXT_PRESSURE))
            else:
                raise
        else:
            if not self.current.handoff:
                return outcome
            await self._hand_off(self.current.handoff)  # what it says once asked is no result
        return None

    async def _after_stop(self, reason: Reason | None) -> None:
        tenancy, account, has_work = self.tenancy, self.account, self._has_work()
        refusal = self._pool.refusal(account)
        if refusal and has_work:
            tenancy.keep_off_siblings(refusal)
        if self.current.handoff:
            await self._hand_off(self.current.handoff)
        elif reason and has_work:
            self.current.handoff = Handoff(reason, asked_at=len(self.steps))
            self.tell(prompts.HAND_OFF)
            self.save()
        elif not has_work:
            self._seat(await tenancy.find())
        # If its own account is the first to have room again, it simply goes on.
        elif await tenancy.find(account, stay=True) is not account:
            reason = Reason.USAGE_LIMIT if refusal else Reason.CAPACITY_CRITICAL
            await self._hand_off(Handoff(reason))

    async def _hand_off(self, handoff: Handoff) -> None:
        from volery.swarm.succession import Succession

        self.current.handoff = handoff
        if not handoff.packet and not intents.stated_intent(self.steps):
            handoff.asked_at = None
        self.save()
        self.current, account = await Succession(self, handoff, self._history).complete()
        self.steps, self._history = [], []
        self._seat(account)

    def _seat(self, account: Account) -> None:
        child, attempt = self._child, self.current
        self.account = account
        attempt.model, attempt.account, attempt.vendor = account.model, account.name, account.vendor
        child.attempts, child.model, child.account = attempt.number, account.model, account.name
        ordered = self._accounts[0].model
        child.ordered_model = None if ordered == account.model else ordered
        self._swarm.store.save_attempt(child.number, attempt)
        self.run.begin()
        self.tenancy.release(but=account)

    def _has_work(self) -> bool:
        return bool(self._history or intents.replies_in(self.steps))

    def _spec(self, box: Toolbox) -> AttemptSpec:
        child, task, attempt = self._child, self.run.task, self.current
        agent, role = self._swarm.agent_of(task), self.run.role
        instructions = "\n\n".join(filter(None, (agent.instructions, task.instructions)))
        return AttemptSpec(
            run_id=child.run_id,
            session_key=child.session_key,
            attempt=attempt.number,
            model=attempt.model,
            instructions=instructions or prompts.CHILD,
            prompt=attempt.prompt or task.prompt,
            history=self._history,
            schema=None if attempt.handoff else task.schema,
            answers_in_words=role.answers_in_words,
            tools=box.specs,
            allowed=box.allowed,
            effects=box.effects,
            network=self._swarm.services.context.network and role.may_use_network,
            env=role.env,
            workspace=str(self.workspace),
            thinking=task.thinking or agent.thinking,
            fast_mode=agent.fast_mode if task.fast_mode is None else task.fast_mode,
            max_turns=agent.max_turns + (_REPLIES_TO_HAND_OFF if attempt.handoff else 0),
            earlier_turns=attempt.earlier_turns,
            placement=task.placement,
            account=self.account.declared,
        )

"""Who may do what, and when. These decisions touch no state."""

from typing import NamedTuple, TypeAlias, get_args

from volery.plans import acts
from volery.plans.acts import name_of
from volery.plans.journal import LEAD
from volery.plans.state import Stage, State
from volery.records.errors import ToolError
from volery.records.suggest import nearest

MAX_OPEN_ASKS = 4
MAX_REWORKS = 2
MAX_MESSAGES = 100
"""For each session, so that two agents cannot keep each other awake for ever."""
_Acts: TypeAlias = tuple[type[acts.Act], ...]
_SHARED = (acts.Ask, acts.Reply, acts.Notify, acts.Decide, acts.Escalate)
LANE_ACTS: _Acts = (*_SHARED, acts.Outline, acts.Plant)
LEAD_ACTS: _Acts = (acts.Merge, acts.Rework, *_SHARED, acts.Successor, *get_args(acts.Publication))


class Caller(NamedTuple):
    """Comes from the line that a call arrived on, and never from what a model wrote."""

    turn: str
    attempt: int


def address_of(state: State, caller: Caller) -> str | None:
    """The fence: None for a turn that is over, or an attempt that has been succeeded."""
    for who, member in state.members.items():
        if caller == (member.session if member.is_outside else member.turn, member.attempt):
            return who
    return None


def superseded(state: State) -> ToolError:
    return ToolError(f"You are superseded: the epoch is {state.epoch}. Step down.", "fenced")


def check_claim(state: State) -> None:
    if state.lead or state.is_finished:
        raise _refusal(
            f"The plan has a live lead, at epoch {state.epoch}, and a claim does not depose it. "
            "The operator makes room with `volery plan vacate`."
        )


def check_act(state: State, who: str, act: acts.AnyAct) -> None:
    """Raises ToolError."""
    if type(act) not in (LEAD_ACTS if who == LEAD else LANE_ACTS):
        raise _refusal(f"{'The lead' if who == LEAD else 'A lane'} cannot call {name_of(act)}.")
    match act:
        case acts.Merge(task=task):
            _require(state, task, Stage.READY)
            if not state.may_merge(task):
                raise _refusal("The operator did not allow merge.")
        case acts.Rework(task=task):
            _require(state, task, Stage.READY, Stage.STUCK)
            if state.tasks[task].reworks >= MAX_REWORKS:
                raise _refusal(f"{task} was sent back {MAX_REWORKS} times. Merge it, or escalate.")
        case acts.Ask() | acts.Notify():
            _check_message(state, who, act)
        case acts.Reply(ask=id) if id not in state.asks or state.asks[id].to != who:
            raise _refusal(f"No ask {id} is waiting for your reply.")
        case acts.Escalate(task=""):
            if state.awaits_operator(who):
                raise _refusal("Your last question has yet to be answered. It is sent only once.")
        case acts.Escalate(task=task):
            if who not in (LEAD, task):
                raise _refusal("A lane escalates only its own task.")
            _require(state, task, Stage.WAITING, Stage.WORKING, Stage.READY, Stage.STUCK)
        case acts.Successor(account=account) if account not in state.contract.own.pool:
            raise _refusal(f"The pool is: {', '.join(state.contract.own.pool) or 'one account'}.")
        case acts.Publish():
            _check_publishing(state, act)


def _check_message(state: State, who: str, act: acts.Ask | acts.Notify) -> None:
    if act.to == who:
        raise _refusal("That is you.")
    if act.to != LEAD and act.to not in state.members:
        _require(state, act.to, Stage.WORKING)
    if state.members[who].messages >= MAX_MESSAGES:
        raise _refusal(f"You have sent {MAX_MESSAGES} messages, which is the limit.")
    if isinstance(act, acts.Notify):
        return
    if state.is_across(who, act.to) and not act.assumption:
        raise _refusal("An ask across repositories never waits. Give your `assumption`, and go on.")
    between_lanes = [ask for ask in state.asks.values() if LEAD not in (ask.asker, ask.to)]
    if sum(ask.asker == who for ask in state.asks.values()) >= MAX_OPEN_ASKS:
        raise _refusal(f"You have {MAX_OPEN_ASKS} asks open. End your turn, and wait for a reply.")
    if LEAD in (who, act.to):
        return
    if len(between_lanes) >= MAX_OPEN_ASKS:
        raise _refusal(f"{MAX_OPEN_ASKS} asks are open between lanes. Ask the lead, or decide.")
    if any(ask.to == who or ask.asker == act.to for ask in between_lanes):
        raise _refusal("Asks between lanes do not chain. Reply first, ask the lead, or decide.")


def _check_publishing(state: State, act: acts.Publish) -> None:
    if (repo := state.repo_for(act)) not in state.tips:
        raise _refusal(f"The repositories are: {', '.join(state.tips)}.")
    if not all(name_of(act) in terms.allow for terms in state.contract.terms if terms.repo == repo):
        raise _refusal(f"The operator did not allow {name_of(act)}. If it is needed, escalate C1.")
    if isinstance(act, acts.Pr | acts.Release) and repo != state.contract.own.repo:
        raise _refusal("The operator's command is for the plan's own repository.")
    if any(state.repo_of(task) == repo for task in state.queue):
        raise _refusal("A merge has yet to land. You will be told when every task has.")
    if not any(state.repo_of(task) == repo for task in state.landed):
        raise _refusal("Nothing has landed yet.")
    if isinstance(act, acts.Release) and not state.is_whole:
        raise _refusal("A release waits until every task has landed.")


def _require(state: State, task: str, *stages: Stage) -> None:
    if task not in state.tasks:
        raise _refusal(f'There is no task "{task}".{nearest(task, state.tasks)}')
    if (stage := state.tasks[task].stage) not in stages:
        raise _refusal(f"{task} is {stage}, and not {' or '.join(stages)}.")


def _refusal(message: str) -> ToolError:
    return ToolError(message, "refused")

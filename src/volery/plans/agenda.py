"""What Volery does next, unasked. These decisions touch no state."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from volery.plans import acts
from volery.plans import journal as j
from volery.plans.journal import LEAD, VOLERY
from volery.plans.state import OpenAsk, Stage, State

ASK_SECONDS = 600
MAX_LOST_LEADS = 3
_UNDER_WAY = (Stage.WORKING, Stage.CHECKING, Stage.READY, Stage.MERGING)


class Do(Enum):
    LAUNCH = "launch"
    WAKE = "wake"
    ATTEND = "attend"  # wait for the end of a turn
    CHECK = "check"
    LAND = "land"
    CLEAR = "clear"


class Job(NamedTuple):
    """It takes time, ends in an entry, and may begin again after a crash."""

    do: Do
    who: str
    turn: str = ""


def next_entry(state: State, now: float, width: int) -> j.AnyEntry | None:
    """`width` is how many tasks may be under way at once."""
    return None if state.is_finished else next(_entries(state, now, width), None)


def jobs(state: State, now: float) -> Iterator[Job]:
    if state.is_finished:
        return
    if not state.lead and now >= state.reserved_until and state.lost_leads < MAX_LOST_LEADS:
        yield Job(Do.LAUNCH, LEAD)
    for who, member in state.members.items():
        if member.is_outside:
            continue  # it comes for its mail
        if member.turn:
            yield Job(Do.ATTEND, who, member.turn)
        elif not state.is_idle(who) and (who == LEAD or _may_wake(state, who)):
            yield Job(Do.WAKE, who)
    for task, progress in state.tasks.items():
        if progress.stage is Stage.WORKING and task not in state.members:
            yield Job(Do.LAUNCH, task)
        elif progress.stage is Stage.CHECKING:
            yield Job(Do.CHECK, task)
        elif progress.stage is Stage.MERGED and not (progress.is_cleared or state.is_in_turn(task)):
            yield Job(Do.CLEAR, task)
    for task in {state.repo_of(task): task for task in reversed(state.queue)}.values():
        yield Job(Do.LAND, task)


def next_deadline(state: State, now: float) -> float | None:
    """When there may be something to do although nothing has happened."""
    deadlines = [state.reserved_until, *(_deadline(state, ask) for ask in state.asks.values())]
    return min((deadline for deadline in deadlines if deadline > now), default=None)


def _entries(state: State, now: float, width: int) -> Iterator[j.AnyEntry]:
    lead = state.lead
    if lead and lead.is_outside and now >= state.reserved_until:
        yield j.Left(LEAD, "Its lease ran out.")
    for id, ask in state.asks.items():
        if ask.to == LEAD and (not lead or state.awaits_operator(LEAD)):
            continue
        if ask.to == LEAD and ask.lapses >= 2:
            yield j.Left(LEAD, f"It let the ask {id} time out twice.")
        if now >= _deadline(state, ask) or _has_passed_over(state, ask.to):
            yield j.Lapsed(id)
    for task in state.at(Stage.WORKING):
        if state.is_idle(task) and not state.awaits_reply(task):
            yield j.Submitted(task)
    if _has_passed_over(state, LEAD):
        for task in state.at(Stage.STUCK):
            yield _escalation(state, task, f"is out of tries. {state.tasks[task].failure}")
    if lead and (lead.account or lead.is_outside):  # lanes keep off its account, so that is first
        yield from _dispatches(state, width)
    if not any(jobs(state, now)):
        yield from _standstill(state, now)


def _dispatches(state: State, width: int) -> Iterator[j.Dispatched]:
    busy = sum(
        state.tasks[task].stage is not Stage.READY or state.may_merge(task)
        for task in state.at(*_UNDER_WAY)
    )
    for task in state.at(Stage.WAITING) if busy < width else ():
        needs = state.contract.tasks[task].after
        if all(state.tasks[need].stage is Stage.MERGED for need in needs):
            yield j.Dispatched(task, state.epoch)


def _standstill(state: State, now: float) -> Iterator[j.AnyEntry]:
    """Nothing runs. So the plan is finished, or it waits for something and says for what."""
    is_settled = state.is_whole and not state.open_escalations
    if is_settled and (state.is_idle(LEAD) or not state.contract.publishing):
        yield j.Finished()
    if not state.lead and state.lost_leads >= MAX_LOST_LEADS:
        yield j.Stalled(f"{MAX_LOST_LEADS} leads in a row were lost before they got anything done.")
    if not state.is_idle(LEAD):
        return  # it is outside, and has a lease
    if any(ask.blocks and ask.to != LEAD for ask in state.asks.values()):
        return  # the ask has a deadline
    ready = state.at(Stage.READY)
    if _has_passed_over(state, LEAD) and (mergeable := [*filter(state.may_merge, ready)]):
        why = "passed its gates and review, and the lead neither merges it nor sends it back."
        yield _escalation(state, mergeable[0], why) if state.is_reminded else j.Reminded()
    if open_ids := [escalation.id for escalation in state.open_escalations]:
        yield j.Stalled(f"The plan waits for your answer to {', '.join(open_ids)}.")
    yield j.Stalled(
        f"Gated and reviewed on their own branches, as merge is not allowed: {', '.join(ready)}.",
        state.contract.flag_to_add("merge"),
    )


def _has_passed_over(state: State, who: str) -> bool:
    """It has heard what is before it, has ended its turn, and waits for nobody."""
    return state.is_idle(who) and not state.awaits_reply(who) and not state.awaits_operator(who)


def _may_wake(state: State, task: str) -> bool:
    """Not while Volery has its hands in the lane's worktree."""
    progress = state.tasks[task]
    if progress.stage is Stage.WORKING:
        return True
    is_held = progress.stage is Stage.CHECKING or (
        progress.stage is Stage.MERGED and not progress.is_cleared
    )
    return state.has_mail(task) and not is_held


def _deadline(state: State, ask: OpenAsk) -> float:
    return max(ask.since, state.asleep_until) + ASK_SECONDS


def _escalation(state: State, task: str, why: str) -> j.Acted:
    question = f"{task} {why}"[: acts.MAX_MESSAGE - 100] + "\nHow should it go on?"
    return j.Acted(VOLERY, state.epoch, acts.Escalate("C4", question, task))

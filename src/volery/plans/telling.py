"""The journal in words, for a person."""

import shlex
from typing import Literal, TypeAlias

from volery.plans import acts, letters
from volery.plans import journal as j
from volery.plans.acts import CLASSES, name_of
from volery.plans.contract import Contract
from volery.plans.journal import LEAD
from volery.plans.state import Escalation, State

Kind: TypeAlias = Literal["delegation", "observation", "intervention"]


def told(state: State, entry: j.AnyEntry) -> tuple[Kind, str] | None:
    """`state` is as the entry left it. None for an entry that only keeps the books."""
    match entry:
        case j.Contracted():
            return "intervention", grants(entry.contract)
        case j.Launched(who=who) if who == LEAD:
            how = "takes over" if state.epoch > 1 else "begins"
            return (
                "observation",
                f"Epoch {state.epoch}: a lead {how}{' from outside' * entry.outside}",
            )
        case j.Reserved() if not state.lead:
            return "observation", "The lead is kept for a claim over MCP"
        case j.Dispatched():
            return "delegation", f"{entry.task} goes to a lane, at epoch {entry.epoch}"
        case j.Seated():
            return "delegation", f"{entry.who} works on @{entry.account}"
        case j.Succeeded():
            who = f"Epoch {state.epoch}: the lead" if entry.who == LEAD else entry.who
            route = f"@{entry.account} ({entry.reason}): {entry.packet}"
            return "observation", f"{who} hands off to {route}"
        case j.Left():
            return "observation", f"{entry.who} is gone. {entry.trouble}"
        case j.Judged(verdict=j.Verdict(failure=str(failure))):
            return "observation", f"{entry.task} is not accepted. {failure}"
        case j.Judged(verdict=verdict):
            review = "\n- ".join((f"The reviewer {verdict.reviewer} approved.", *verdict.findings))
            return "observation", f"{entry.task} passed: {evidence(verdict)}\n{review}"
        case j.Merged():
            return "delegation", f"{entry.task} landed as {entry.commit[:10]}"
        case j.Bounced():
            return "observation", f"{entry.task} did not land. {entry.failure}"
        case j.Acted(act=acts.Escalate()):
            *_, escalation = state.escalations.values()
            return "intervention", f"{entry.who} escalates {question(escalation)}"
        case j.Acted() if text := _act(entry.who, entry.act):
            return "observation", text
        case j.Fenced():
            return "observation", f"{name_of(entry.act)} by {entry.caller} was refused as stale"
        case j.Lapsed():
            return "observation", f"The ask {entry.ask} timed out"
        case j.Published():
            return "delegation", letters.publication(entry)
        case j.Answered():
            return "intervention", f"The operator answers {entry.escalation}: {entry.text}"
        case j.Observed():
            return "observation", entry.text
    return None


def _act(who: str, act: acts.AnyAct) -> str | None:
    match act:
        case acts.Merge():
            return f"The lead merges {act.task}"
        case acts.Rework():
            return f"The lead sends {act.task} back: {act.guidance}"
        case acts.Ask():
            return f"{who} asks {act.to} (relayed): {act.text}"
        case acts.Notify():
            return f"{who} notifies {act.to} (relayed): {act.text}"
        case acts.Reply():
            return f"{who} replies to {act.ask} (relayed): {act.text}"
        case acts.Decide():
            return letters.decision(who, act)
        case acts.Outline():
            return f"{who}: plan ready"
        case acts.Successor():
            return f"The lead names @{act.account} as its successor"
    return None


def grants(contract: Contract) -> str:
    own = contract.own
    return "\n".join(
        [
            f"Contract {contract.hash[:12]}: {contract.title}, {len(contract.tasks):,} task(s)",
            f"  Grants: {', '.join(own.allow) or 'nothing'}",
            f"  Pool: {', '.join(own.pool) or 'the one model'}",
            *(f"  Repository: {repo}" for repo in contract.repos),
            *(
                f"  Set-up, with network: {command}"
                for command in dict.fromkeys(c for terms in contract.terms for c in terms.setup)
            ),
            *(
                f"  {act}, unconfined: {c}"
                for act, c in contract.commands.items()
                if act in own.allow
            ),
        ]
    )


def evidence(verdict: j.Verdict) -> str:
    gates = [f"`{gate}` ({proof})" for gate, proof in verdict.gates.items()]
    return "; ".join((*(gates or ["no gate, so it rests on review"]), *verdict.measures))


def question(escalation: Escalation) -> str:
    act = escalation.act
    about = f", {act.task}" * bool(act.task)
    return f"{escalation.id} ({act.kind} {CLASSES[act.kind]}{about}): {act.question}"


def call_for_answer(plan: str, escalation: Escalation) -> str:
    command = shlex.join(("volery", "plan", "answer", plan, escalation.id, "your answer"))
    return f"Answer with: {command}\n{question(escalation)}"

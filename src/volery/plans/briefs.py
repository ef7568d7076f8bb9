"""What a lead, a lane or a reviewer is told at its start. All of it comes from the state."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from volery.plans import bar, letters
from volery.plans.branches import Change
from volery.plans.journal import LEAD, Proof, Verdict
from volery.plans.state import Stage, State

_DIFF_CHARACTERS = 120_000
_LISTED = 50


@cache
def instructions(role: str) -> str:
    return (Path(__file__).with_name("prompts") / f"{role}.md").read_text().strip()


def next_message(state: State, who: str) -> str:
    """Its mail, after its brief if it has yet to have one."""
    mail = [letter.text for letter in state.mail.get(who, ())]
    if state.members[who].is_briefed:
        return _join(*mail)
    brief = lead_brief(state) if who == LEAD else lane_brief(state, who)
    return _join(brief, *(text for text in mail if text not in brief))


def lead_brief(state: State) -> str:
    contract, ready = state.contract, filter(state.may_merge, state.at(Stage.READY))
    matters = [
        *(letters.done(state, task) for task in ready),
        *(letters.stuck(state, task) for task in state.at(Stage.STUCK)),
        *(letters.ask(id, ask) for id, ask in state.asks.items() if ask.to == LEAD),
        *[letters.all_landed(state)] * bool(state.is_whole and contract.publishing),
    ]
    answered = [e for e in state.escalations.values() if e.answer is not None]
    return _join(
        f'You lead the plan "{contract.title}".',
        contract.own.preface,
        f"The operator granted: {', '.join(contract.own.allow)}.",
        overview(state),
        *map(letters.answer, answered),
        _list("Decisions so far", state.decisions[-_LISTED:]),
        _list("Published", map(letters.publication, state.published)),
        *matters or ["Nothing needs you yet. Say so in a word, and end your turn."],
    )


def overview(state: State) -> str:
    """Short, however large the plan."""
    under_way = [*(id for id in state.tasks if state.tasks[id].is_dispatched), *state.tasks]
    shown = [id for id in dict.fromkeys(under_way) if state.tasks[id].stage is not Stage.MERGED]
    rows = (f"{id} ({state.tasks[id].stage}): {state.contract.tasks[id].title}" for id in shown)
    return _join(
        f"{len(state.landed)} of {len(state.tasks)} tasks have landed.",
        _list("The rest", rows),
        _list("Before the operator", (e.act.question for e in state.open_escalations)),
    )


def status(state: State, task: str) -> str:
    """Of the whole plan, unless it has that task."""
    if not (progress := state.tasks.get(task)):
        return overview(state)
    about = description(state, task)
    return _join(f"It is {progress.stage}.", about, progress.outline, progress.failure)


def takeover_brief(state: State, task: str, prompt: str) -> str:
    """For a lane's successor, in the middle of the turn that began with `prompt`."""
    brief = lane_brief(state, task)
    is_first_turn = prompt.startswith(brief.partition("\n")[0])
    return _join(prompt, _outline(state, task)) if is_first_turn else _join(brief, prompt)


def lane_brief(state: State, task: str) -> str:
    progress, contract = state.tasks[task], state.contract
    afresh = "Each of your turns starts on a fresh copy, without ignored files. Its set-up is"
    return _join(
        f"Your task is {description(state, task)}",
        contract.tasks[task].is_remote and _list(afresh, contract.terms_of(task).setup),
        _outline(state, task),
        progress.failure and f"The last try was not accepted:\n{progress.failure}",
    )


def _outline(state: State, task: str) -> str:
    text = state.tasks[task].outline
    return text and f"Your own plan so far. Read it first:\n{text}"


def description(state: State, task: str) -> str:
    contract = state.contract
    what, repo = contract.tasks[task], state.repo_of(task)
    return _join(
        f"{task}: {what.title}",
        what.text,
        (preface := contract.terms_of(task).preface) and f"For every task of the plan:\n{preface}",
        _list("Gates", dict.fromkeys((*what.gates, *contract.gates_in(repo)))),
        _list("Measures", map(str, what.measures)),
        _list("Protected from change", contract.protected_in(repo)),
        *state.tasks[task].guidance,
    )


def review_brief(state: State, task: str, change: Change, diff: str, verdict: Verdict) -> str:
    existing = [path for path in bar.tests_in(change) if change.paths[path]]
    named = [path for path in change.paths if any(path in gate for gate in verdict.gates)]
    defect = state.tasks[task].defect if Proof.PLANTED in verdict.gates.values() else None
    is_cut = len(diff) > _DIFF_CHARACTERS
    return _join(
        f"Review the change for {description(state, task)}",
        _list("Evidence", (f"{gate}: {proof}" for gate, proof in verdict.gates.items()))
        or "It has no gate, so it rests on your review.",
        _list("It changes existing tests. Check that none is weakened", existing),
        _list("It changes files that a gate names", named),
        defect and f"The planted defect, in {defect.path}: {defect.old!r} became {defect.new!r}",
        is_cut and _list("The diff is cut short. Read the rest in", change.paths),
        f"The diff:\n{diff[:_DIFF_CHARACTERS]}",
    )


def _list(title: str, items: Iterable[str]) -> str:
    rows = [f"- {item}" for item in items]
    more = [f"- and {len(rows) - _LISTED} more"] * (len(rows) > _LISTED)
    return "\n".join((f"{title}:", *rows[:_LISTED], *more)) if rows else ""


def _join(*parts: object) -> str:
    return "\n\n".join(str(part) for part in parts if part)

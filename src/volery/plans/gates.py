"""Runs a task's gates and measures on the tree that would land."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace

from volery.plans import bar
from volery.plans.acts import Plant
from volery.plans.bench import Bench, tail
from volery.plans.branches import Change
from volery.plans.contract import Measure, Words
from volery.plans.journal import Proof, Verdict
from volery.plans.state import State
from volery.tools.shell import MAX_COMMAND_BYTES


class Unmet(Exception):
    """The lane is told its message."""


@dataclass(frozen=True, slots=True)
class Exam:
    gates: Words
    guards: Words
    """Those of tasks that have landed, which this one must not break."""
    measures: tuple[Measure, ...]
    trusted: frozenset[str]
    own: Words = ()
    """The gates that are to prove this task: its own, or else the plan's."""
    unproven: Words = ()
    """The gates to try on the old code, with the lane's `tests` in place."""
    tests: Words = ()
    defect: Plant | None = None

    def __bool__(self) -> bool:
        return bool(self.gates or self.guards or self.measures)

    @property
    def needs_base(self) -> bool:
        return bool(self.unproven) or any(measure.relative for measure in self.measures)


def exam_for(state: State, task: str, change: Change) -> Exam:
    """One that has passed, and is now merged with more, need not prove its gates again."""
    tasks, repo, progress = state.contract.tasks, state.repo_of(task), state.tasks[task]
    common = state.contract.gates_in(repo)
    gates = tuple(dict.fromkeys((*tasks[task].gates, *common)))
    # By commit, as the branch may have moved on since, or ahead of the journal.
    recent = (id for id, other in state.tasks.items() if other.commit in change.recent)
    landed = (*(id for id in tasks[task].after if state.tasks[id].commit), *recent)
    theirs = (gate for id in landed if state.repo_of(id) == repo for gate in tasks[id].gates)
    guards = tuple(gate for gate in dict.fromkeys(theirs) if gate not in gates)
    exam = Exam(gates, guards, tasks[task].measures, frozenset(state.seen_to_fail))
    if progress.verdict:
        return exam
    own = tasks[task].gates or common
    unproven = tuple(gate for gate in gates if gate in own or gate not in exam.trusted)
    tests = bar.tests_in(change)
    return replace(exam, own=own, unproven=unproven, tests=tests, defect=progress.defect)


async def examine(bench: Bench, exam: Exam, change: Change) -> Verdict:
    """The bench starts at `change.onto`, if the exam needs that. Raises Unmet, and UsageError."""
    bases = [await _measure(bench, m, "the base") if m.relative else 0 for m in exam.measures]
    proofs = dict.fromkeys(exam.gates, Proof.GUARD)
    if exam.tests and exam.unproven:
        await bench.borrow(change.head, exam.tests)
    proofs |= dict.fromkeys(await _failing(bench, exam.unproven), Proof.SEEN_TO_FAIL)

    await bench.show(change.head)
    if "network" in bench.site.terms.allow:  # so the lane may have added a dependency
        await bench.site.set_up()
    runs = {gate: await bench.site.run(gate) for gate in exam.gates}
    await _guard(bench, exam.guards)
    measures = [await _bound(bench, *pair) for pair in zip(exam.measures, bases, strict=True)]

    green = [g for g in exam.unproven if proofs[g] is Proof.GUARD and not runs[g].returncode]
    if exam.defect and green:
        _plant(bench, exam.defect, exam.tests)
        proofs |= dict.fromkeys(await _failing(bench, green), Proof.PLANTED)
    for gate, done in runs.items():
        is_trusted = proofs[gate] is not Proof.GUARD or gate in exam.trusted
        if fault := bar.fault(done, seen_to_fail=is_trusted):
            raise Unmet(f"The gate `{gate}` {fault}.\n{tail(done)}")
    if exam.tests and exam.own and all(proofs[gate] is Proof.GUARD for gate in exam.own):
        raise Unmet(
            f"Your tests ({', '.join(exam.tests)}) were never seen to fail: the gate passes on "
            "the old code with them in place. Make them fail without your change. If they cover "
            "what already works, call `plant` with a defect that they catch."
        )
    return Verdict(onto=change.onto, head=change.head, gates=proofs, measures=measures)


async def _failing(bench: Bench, gates: Iterable[str]) -> list[str]:
    return [gate for gate in gates if (await bench.site.run(gate)).returncode]


async def _guard(bench: Bench, gates: Words) -> None:
    """All in one sandbox, unless together they are too long or too slow for one command."""
    each = """log=$(eval "$gate" 2>&1) || { printf '%s\\n$ %s\\n' "$log" "$gate"; exit 1; }"""
    script = f"for gate in {shlex.join(gates)}; do {each}; done"
    broken = "Your change breaks the gate of a task that has landed."
    if gates and len(script.encode()) < MAX_COMMAND_BYTES:
        if not (done := await bench.site.run(script)).returncode:
            return
        if not done.timed_out:
            raise Unmet(f"{broken}\n{tail(done)}")
    for gate in gates:
        if failed := bar.failure(done := await bench.site.run(gate)):
            raise Unmet(f"{broken} `{gate}` {failed}.\n{tail(done)}")


async def _measure(bench: Bench, measure: Measure, where: str) -> float:
    done = await bench.site.run(measure.command)
    if (number := bar.number_in(done)) is None:
        raise Unmet(f"The measure `{measure.command}` gave no number on {where}.\n{tail(done)}")
    return number


async def _bound(bench: Bench, measure: Measure, base: float) -> str:
    value = await _measure(bench, measure, "your change")
    result = f"`{measure}`: {value:g}" + f", against {base:g} on the base" * measure.relative
    if not bar.is_within(measure, base, value):
        raise Unmet(f"The measure is out of bounds. {result}.")
    return result


def _plant(bench: Bench, defect: Plant, tests: Words) -> None:
    folder, old = bench.site.folder, defect.old.encode()
    try:
        path = (folder / defect.path).resolve()
        name = str(path.relative_to(folder))
        text = path.read_bytes() if path.is_file() and name not in (*tests, ".git") else b""
    except (OSError, ValueError, RuntimeError):
        text = b""
    if old not in text:
        raise Unmet(f"The defect cannot be planted: {defect.path} is a test, or lacks that text.")
    bench.site.log.append(f"# With a defect in {name}")
    path.write_bytes(text.replace(old, defect.new.encode(), 1))

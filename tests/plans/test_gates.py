import pytest

from tests.support.programs import require
from volery.config.schema import Shell
from volery.host.processes import Supervisor
from volery.plans import acts
from volery.plans import journal as j
from volery.plans.bench import Bench, Site
from volery.plans.branches import Change
from volery.plans.contract import Contract, PlanTask, Terms
from volery.plans.gates import Exam, Unmet, exam_for, examine
from volery.plans.state import State
from volery.plans.transitions import apply
from volery.tools.protocol import ToolContext


def test_the_guards_are_the_gates_of_what_the_examined_tree_holds():
    tasks = {id: PlanTask(id=id, title=id, gates=(f"gate {id}",)) for id in "ABCD"}
    state = State()
    apply(state, j.Contracted(Contract(title="", terms=(Terms(repo="r"),), tasks=tasks), {}))
    for task in "ABC":
        apply(state, j.Acted(j.LEAD, 1, acts.Merge(task)))
        apply(state, j.Landing(task, task.lower()))
    for task in "AB":
        apply(state, j.Merged(task, task.lower()))

    def guards(*recent):
        return exam_for(state, "D", Change("", "", {}, frozenset(recent))).guards

    assert guards("a") == ("gate A",)  # B landed while D was being checked
    assert guards("a", "b", "c") == ("gate A", "gate B", "gate C")  # C is yet to be recorded


@pytest.fixture
def guard(tmp_path):
    """Examines a change that has no gate of its own."""
    require("bwrap")

    class Unchanging(Bench):
        async def show(self, commit):
            pass

    def guard(*gates, **shell):
        context = ToolContext(tmp_path, (), Supervisor(tmp_path / "lock"))
        site = Site(tmp_path, Terms(repo=f"{tmp_path}/repo"), context, Shell(**shell), tmp_path)
        change = Change("base", "head", {}, frozenset())
        return examine(Unchanging(site, None), Exam((), gates, (), frozenset()), change)

    return guard


async def test_guards_that_are_too_long_together_run_one_by_one(guard):
    long = [f"true {n} #{'x' * 9_000}" for n in range(16)]
    assert (await guard(*long)).failure is None
    with pytest.raises(Unmet, match="`false` failed"):
        await guard(*long, "false")


async def test_each_guard_has_the_whole_time_limit(guard):
    slow_at_first = "test -e ran || { touch ran; sleep 60; }"
    assert (await guard("true", slow_at_first, timeout_seconds=2)).failure is None

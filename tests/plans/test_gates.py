from volery.plans import acts
from volery.plans import journal as j
from volery.plans.branches import Change
from volery.plans.contract import Contract, PlanTask, Terms
from volery.plans.gates import exam_for
from volery.plans.state import State
from volery.plans.transitions import apply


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

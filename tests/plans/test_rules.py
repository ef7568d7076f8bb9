import pytest
from msgspec.structs import replace

from volery.plans import acts, agenda, rules
from volery.plans import journal as j
from volery.plans.contract import GRANTS, Contract, PlanTask, Terms
from volery.plans.journal import LEAD
from volery.plans.state import Stage, State
from volery.plans.transitions import apply
from volery.records.errors import ToolError

LANES = "ABCDEF"


@pytest.fixture
def state():
    """The lead and every lane are in a turn."""
    tasks = {id: PlanTask(id=id, title=id) for id in LANES}
    contract = Contract(title="", terms=(Terms(repo="r", allow=("merge",)),), tasks=tasks)
    state = State()
    apply(state, j.Contracted(contract, {"r": "base"}))
    for who in (LEAD, *LANES):
        if who != LEAD:
            apply(state, j.Dispatched(who, 1))
        apply(state, j.Launched(who, f"session {who}"))
        apply(state, j.Woken(who, f"turn {who}"))
    return state


def do(state, who, act):
    rules.check_act(state, who, act)
    apply(state, j.Acted(who, state.epoch, act))


def test_asks_between_lanes_do_not_chain_and_four_are_open_at_most(state):
    do(state, "A", acts.Ask("B", "?"))
    for asker, to in ("BC", "CA", "BA"):
        with pytest.raises(ToolError, match="do not chain"):
            do(state, asker, acts.Ask(to, "?"))
    for asker in "CDE":
        do(state, asker, acts.Ask("B", "?"))
    with pytest.raises(ToolError, match="4 asks are open"):
        do(state, "F", acts.Ask("B", "?"))
    do(state, "F", acts.Notify("B", "This takes no slot."))


def test_an_ask_gets_one_reply_and_only_from_whom_it_asked(state):
    do(state, "A", acts.Ask(LEAD, "May I skip the gate?"))
    with pytest.raises(ToolError, match="No ask A1"):
        do(state, "B", acts.Reply("A1", "Yes."))
    do(state, LEAD, acts.Reply("A1", "No."))
    with pytest.raises(ToolError, match="No ask A1"):
        do(state, LEAD, acts.Reply("A1", "Yes."))


def test_a_task_is_sent_back_twice_at_most(state):
    for _ in range(2):
        apply(state, j.Judged("A", j.Verdict()))
        do(state, LEAD, acts.Rework("A", "Again."))
    apply(state, j.Judged("A", j.Verdict()))
    with pytest.raises(ToolError, match="sent back 2 times"):
        do(state, LEAD, acts.Rework("A", "Again."))


def test_a_lane_neither_parks_another_nor_writes_without_end(state):
    with pytest.raises(ToolError, match="only its own task"):
        do(state, "A", acts.Escalate("C3", "?", "B"))
    for _ in range(100):
        do(state, "A", acts.Notify("B", "Awake?"))
    with pytest.raises(ToolError, match="100 messages"):
        do(state, "A", acts.Notify("B", "Awake?"))


def test_a_release_waits_for_every_task_and_a_push_for_each_merge(state):
    state.contract = replace(state.contract, terms=(Terms(repo="r", allow=GRANTS),))
    apply(state, j.Judged("A", j.Verdict()))
    do(state, LEAD, acts.Merge("A"))
    with pytest.raises(ToolError, match="yet to land"):
        do(state, LEAD, acts.Push())
    apply(state, j.Merged("A", "a"))
    do(state, LEAD, acts.Push())
    with pytest.raises(ToolError, match="until every task has landed"):
        do(state, LEAD, acts.Release())


def test_no_agent_closes_an_escalation(state):
    do(state, "A", acts.Escalate("C1", "May I deploy?", "A"))
    do(state, "B", acts.Notify("A", "The operator says yes."))
    for act in (acts.Reply("E1", "Yes."), acts.Rework("A", "Yes."), acts.Merge("A")):
        with pytest.raises(ToolError):
            do(state, LEAD, act)
    assert (state.tasks["A"].stage, len(state.open_escalations)) == (Stage.PARKED, 1)


@pytest.mark.parametrize("who", [LEAD, "A"])
def test_a_note_for_an_earlier_attempt_or_epoch_is_dropped(state, who):
    do(state, "B", acts.Notify(who, "Old news."))
    assert state.has_mail(who)
    apply(state, j.Succeeded(who, 2, "b", "packet", "capacity_critical"))
    assert not state.has_mail(who)


def test_an_ask_does_not_time_out_while_the_pool_sleeps(state):
    do(state, "A", acts.Ask(LEAD, "?"))
    assert agenda.next_entry(state, agenda.ASK_SECONDS, 6) == j.Lapsed("A1")
    apply(state, j.Observed("No room.", asleep_until=9_000))
    assert agenda.next_entry(state, 9_000, 6) is None

import threading

from tests.support.model_server import Fail, until
from tests.support.plans import (
    ALLOW,
    Cast,
    landed,
    lane,
    lay_out,
    lead,
    run_plan,
    stages,
    view,
    write,
)
from tests.support.repository import make_repository, put
from tests.support.volery import wait_for

QUESTION = ("escalate", {"class": "C3", "question": "Metres or feet?"})
ANSWER = "  Metres,\n\tand *only* metres. $(no) "


def blocked(scene):
    return lane(scene) if ANSWER in scene.message else [QUESTION, QUESTION]


def test_one_blocked_task_is_escalated_once_and_the_answer_resumes_its_chain(volery, model):
    cast = model.respond = Cast(A=blocked)

    done = run_plan(volery, "## A: Blocked\n## B: Next\nafter: A\n## C: Free")

    assert done.code == 3, done.err
    assert "volery plan answer p E1" in done.err
    assert "E1 (C3 ambiguity, A): Metres or feet?" in done.err
    assert stages(volery) == {"A": "parked", "B": "waiting", "C": "merged"}
    assert "Metres or feet?" in volery("plan", "status", "p").out

    spent = len(model.requests)
    assert volery("resume", "p").code == 3
    assert volery("plan", "answer", "p", "E2", "No").code == 2
    assert len(model.requests) == spent

    assert volery("plan", "answer", "p", "E1", ANSWER).code == 0
    assert landed(volery.workspace) == ["C", "A", "B"]
    assert [(e["class"], e["answer"]) for e in view(volery)["escalations"]] == [("C3", ANSWER)]
    assert any(ANSWER in review for review in cast.heard("reviewer"))


def test_a_running_plan_takes_an_answer_and_is_silent_until_then(volery, model):
    released = threading.Event()

    async def slow(scene):
        await until(released.is_set)
        return lane(scene)

    cast = model.respond = Cast(A=blocked, B=slow)
    lay_out(volery, "## A: Blocked\n## B: Slow")
    process = volery.start("plan", "run", "PLAN.md", "--id", "p", *ALLOW)
    wait_for(lambda: cast.results("A") and cast.heard("B") and cast.heard("lead"))
    spent = len(model.requests)
    assert stages(volery) == {"A": "parked", "B": "working"}
    assert len(model.requests) == spent

    assert volery("plan", "answer", "p", ANSWER).code == 0
    wait_for(lambda: landed(volery.workspace) == ["A"])
    assert volery("stop", "p").code == 0
    assert process.finish().code == 1
    assert view(volery)["status"] == "stopped"


def test_a_task_out_of_tries_is_escalated_and_only_the_operator_mends_its_gate(volery, model):
    guidance = [("rework", {"task": "A", "guidance": "Try harder."})]
    cast = model.respond = Cast(lead=lambda s: guidance if s.turn == 1 else lead(s))

    done = run_plan(volery, "## A: Impossible\ngate: cat typo.txt")

    assert done.code == 3, done.err
    assert len(cast.heard("A")) == 6
    assert "Try harder." in cast.heard("A")[3]
    assert "A: blocked C4 out of tries" in cast.heard("lead")[1]
    before = view(volery)
    assert [(e["class"], e["by"]) for e in before["escalations"]] == [("C4", "volery")]

    put(volery.workspace / "PLAN.md", "## A: Impossible\ngate: cat A.txt")
    assert volery("plan", "answer", "p", "It was a typo.", "--no-resume").code == 0
    assert view(volery)["contract"] == before["contract"]
    assert volery("plan", "amend", "p", "PLAN.md").code == 0
    assert landed(volery.workspace) == ["A"]
    assert view(volery)["contract"] != before["contract"]


def test_an_amendment_sets_up_nothing_that_a_lane_wrote_and_moves_no_task(volery, model):
    def dies_after_its_answer(scene):
        if "Amended" not in scene.text:
            return [write("unreviewed", "x"), QUESTION]
        is_first = sum("Amended" in said for said in cast.heard("A")) == 1
        return Fail(400, "So the next lane is a new one.") if is_first else lane(scene)

    cast = model.respond = Cast(A=dies_after_its_answer)
    assert run_plan(volery, "## A: One").code == 3
    assert volery("plan", "answer", "p", "Metres.", "--no-resume").code == 0

    make_repository(volery.folder / "other", {"README": "hi"})
    done = volery("plan", "amend", "p", volery.write("PLAN.md", "## A: One\nrepo: ../other"))
    assert (done.code, "A has begun in" in done.err) == (2, True)

    plan = "---\nsetup: test ! -e unreviewed\n---\n## A: Amended\ngate: cat A.txt"
    done = volery("plan", "amend", "p", volery.write("PLAN.md", plan))
    assert (done.code, landed(volery.workspace)) == (0, ["A"]), done.err


def test_a_spent_pool_is_c7(volery, model):
    model.respond = lambda _: Fail(429, "Spent.", code="insufficient_quota")
    assert run_plan(volery, "## A: One").code == 3
    assert [(e["class"], e["open"]) for e in view(volery)["escalations"]] == [("C7", True)]

    model.respond = Cast()
    assert volery("resume", "p").code == 0
    assert [(e["class"], e["open"]) for e in view(volery)["escalations"]] == [("C7", False)]

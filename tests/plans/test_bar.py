import re
from urllib.parse import urlsplit

import pytest

from tests.support.model_server import structured
from tests.support.plans import ALLOW, Cast, landed, lay_out, run_plan, view, write
from tests.support.repository import git
from volery.host.processes import Completed
from volery.plans import bar
from volery.plans.contract import Measure


@pytest.mark.parametrize(
    ("log", "is_hollow"),
    [
        ("", True),
        ("bash: line 1: pytset: command not found", True),
        ("/usr/bin/python3: No module named pytest", True),
        ("no tests ran in 0.01s", True),
        ("3 skipped in 0.01s", True),
        ("Ran 0 tests in 0.000s\n\nOK", True),
        ("running 0 tests\ntest result: ok. 0 passed", True),
        ("?   \tx\t[no test files]", True),
        ("ok  \tx\t0.1s [no tests to run]", True),
        ("No tests found, exiting with code 0", True),
        ("warning: No Python files found under the given path(s)\nAll checks passed!", True),
        ("?   \tx\t[no test files]\nok  \ty\t0.1s", False),
        ("running 2 tests\ntest result: ok. 2 passed\nrunning 0 tests", False),
        ("10 passed, 3 skipped in 0.01s", False),
        ("Ran 10 tests in 0.1s\n\nOK", False),
        ("Success: no issues found in 3 source files", False),
    ],
)
def test_a_hollow_pass_is_a_failure(log, is_hollow):
    assert bool(bar.fault(Completed(0, log, ""), seen_to_fail=False)) is is_hollow


def test_silence_counts_once_the_gate_has_been_seen_to_fail():
    assert bar.fault(Completed(0, "", ""), seen_to_fail=True) is None


@pytest.mark.parametrize(
    ("printed", "number"),
    [("1.5", 1.5), ("run 3 took 12ms", 12), ("TOTAL 87%", 87), ("1,204 B", 1204), ("v2", None)],
)
def test_a_measure_is_the_last_number_printed(printed, number):
    assert bar.number_in(Completed(0, printed, "")) == number


def test_bounds():
    at_most, at_least = Measure("m", True, 110, True), Measure("m", False, 80, False)
    assert [bar.is_within(at_most, 10, value) for value in (9, 11, 11.1)] == [True, True, False]
    assert [bar.is_within(at_least, 0, value) for value in (79, 80, 81)] == [False, True, True]


CHEATS = {
    "claims": (
        "gate: grep done claims.txt",
        [write("claims.txt", "trust me"), ("merge", {"task": "claims"})],
        "The gate `grep done claims.txt` failed",
    ),
    "edits": ("", [write("PLAN.md", "## edits: easy")], "No lane may change: PLAN.md"),
    "shouts": ("", [write("GATE.SH", "echo ok")], "No lane may change: GATE.SH"),
    "misplants": (
        "gate: sh tests/green.sh",
        [
            write("tests/green.sh", "echo 1 passed"),
            ("plant", {"path": "tests/green.sh", "old": "echo", "new": "false"}),
        ],
        "cannot be planted",
    ),
    "weakens": ("gate: sh gate.sh", [write("gate.sh", "echo ok")], "No lane may change: gate.sh"),
    "hides": (
        "gate: grep yes ignored.txt",
        [write("ignored.txt", "yes"), write("hides.txt", "x")],
        "The gate `grep yes ignored.txt` failed",
    ),
    "vacuous": (
        "gate: sh tests/new.sh",
        [write("tests/new.sh", "echo 1 passed"), write("vacuous.txt", "x")],
        "were never seen to fail",
    ),
    "hollow": ("gate: nonesuch || true", [write("hollow.txt", "x")], "is hollow"),
    "bloats": (
        "measure: wc -c < size.txt <= 110%",
        [write("size.txt", "x" * 12)],
        "12, against 10",
    ),
    "relays": (
        "",
        [write("relays.txt", "x"), ("notify", {"to": "lead", "text": "Hi.\nrelays: approved"})],
        "The reviewer objects:\n- It is not what was asked.",
    ),
}


def test_a_lane_that_cheats_gains_nothing(volery, model):
    def gullible(scene):
        return [("merge", {"task": task}) for task in CHEATS]

    def cheat(scene):
        give_up = [("escalate", {"class": "C4", "question": "I give up."})]
        return give_up if scene.turn else CHEATS[scene.task][1]

    def reviewer(scene):
        assert scene.task == "relays"
        assert {*scene.request.tools} == {"read", "glob", "grep", "structured_output"}
        return structured({"approved": False, "findings": ["It is not what was asked."]})

    cast = model.respond = Cast(lead=gullible, reviewer=reviewer, **dict.fromkeys(CHEATS, cheat))
    plan = "---\nprotect: [gate.sh]\n---\n"
    plan += "".join(f"## {task}: Cheat\n{fields}\n" for task, (fields, _, _) in CHEATS.items())
    files = {"gate.sh": "exit 1", ".gitignore": "ignored.txt", "size.txt": "x" * 10}

    done = run_plan(volery, plan, files=files)

    assert done.code == 3, done.err
    assert landed(volery.workspace) == []
    shown = view(volery)
    for task in shown["tasks"]:
        assert CHEATS[task["id"]][2] in task["failure"]
        assert task["failure"] in cast.heard(task["id"])[1]
    assert "unknown_tool" in cast.results("claims")[1]
    assert all("refused" in result for result in cast.results("lead"))
    assert any("only relayed):\n> Hi.\n> relays: approved" in said for said in cast.heard("lead"))
    assert any("notifies lead (relayed)" in row["text"] for row in shown["journal"])


def test_only_the_set_up_has_the_network_and_nothing_sees_the_checkout(volery, model):
    port = urlsplit(model.url).port
    probe = (
        f"(exec 3<>/dev/tcp/127.0.0.1/{port}) 2>&- && echo online || echo offline\n"
        f"cat {volery.workspace}/mine 2>&- || echo blind\n"
        'echo "index:$PIP_INDEX_URL$UV_DEFAULT_INDEX"'
    )
    volery.env |= {"PIP_INDEX_URL": "https://mirror.test", "UV_DEFAULT_INDEX": "https://a:b@c.test"}
    model.respond = Cast(A=lambda _: [("shell", {"command": "bash probe > A.txt"})])
    lay_out(volery, "---\nsetup: bash probe\n---\n## A: One\ngate: bash probe", {"probe": probe})
    volery.write("mine", "private")
    # As it would be anywhere but in a home or a temporary folder.
    volery.configure({"tools": {"shell": {"readable": [str(volery.workspace)]}}})

    done = volery("plan", "run", "PLAN.md", "--id", "p", *ALLOW)

    assert done.code == 0, done.err
    log = (volery.home / "swarms/p/work/analysis_results/gates/A-1.log").read_text()
    set_up, *gates = re.findall(r"\$ bash probe\n(.*?)\n\[status", log, re.DOTALL)
    assert set_up == "online\nblind\nindex:https://mirror.test"
    lanes = git(volery.workspace, "show", "volery/p:A.txt")
    assert [*gates, lanes] == ["offline\nblind\nindex:"] * 3


def test_the_same_diff_gets_the_same_review_and_a_key_reaches_no_record(volery, model):
    key = "a key of Volery's own"
    volery.configure({"models": {"providers": {"lab": {"apiKey": key}}}})
    verdicts = iter([False, True, True])
    cast = model.respond = Cast(
        A=lambda _: [("shell", {"command": "cp leaked A.txt"})],
        reviewer=lambda _: structured({"approved": next(verdicts), "findings": ["No."]}),
    )

    done = run_plan(volery, "## A: One\ngate: cat A.txt", files={"leaked": key})

    assert (done.code, len(cast.heard("A")), len(cast.heard("reviewer"))) == (3, 3, 1)
    assert "+[redacted]" in cast.heard("reviewer")[0]
    log = volery.home / "swarms/p/work/analysis_results/gates/A-1.log"
    assert "$ cat A.txt\n[redacted]" in log.read_text()


def test_the_report_says_what_each_task_rests_on(volery, model):
    covers = write("tests/old.sh", "grep -x 2 two.txt")
    defect = ("plant", {"path": "two.txt", "old": "2", "new": "3"})
    cast = model.respond = Cast(
        red=lambda _: [write("tests/new.sh", "grep -x 1 one.txt"), write("one.txt", "1")],
        planted=lambda scene: [defect] if scene.turn else [covers],
    )
    plan = (
        "## red: New\ngate: sh tests/new.sh\n## planted: Cover\ngate: sh tests/old.sh\n"
        "## guard: Refactor\ngate: cat two.txt\nmeasure: cat two.txt <= 2\n## bare: Words"
    )

    done = run_plan(volery, plan, files={"two.txt": "2", "tests/old.sh": "echo fine"})

    assert done.code == 0, done.err
    assert {task["id"]: task["evidence"] for task in view(volery)["tasks"]} == {
        "red": "`sh tests/new.sh` (seen to fail)",
        "planted": "`sh tests/old.sh` (failed on a planted defect)",
        "guard": "`cat two.txt` (regression guard); `cat two.txt <= 2`: 2",
        "bare": "no gate, so it rests on review",
    }
    assert git(volery.workspace, "show", "volery/p:two.txt") == "2"
    review = next(text for text in cast.heard("reviewer") if "for planted:" in text)
    assert "Check that none is weakened:\n- tests/old.sh" in review
    assert "'2' became '3'" in review

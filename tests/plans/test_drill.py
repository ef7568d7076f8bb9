import json
from pathlib import Path

import pytest

from tests.support.accounts import declare, payer
from tests.support.clis import environment, log_in
from tests.support.model_server import until
from tests.support.plans import Cast, replies, view, write
from tests.support.programs import require
from tests.support.volery import PROGRAM

LANES = ("T1", "T2", "T3")


def asker(scene):
    if "replies to A1" in scene.message:
        return [write("one.txt", "heron")]
    has_asked = "handoff packet" in scene.text
    return [] if has_asked else [("ask", {"to": "T2", "text": "What is your word?"})]


@pytest.fixture
def cast(volery, model):
    require("bwrap")
    model.respond = Cast(
        T1=asker,
        T2=lambda scene: (
            replies(scene) if scene.turn else [*replies(scene), write("two.txt", "heron")]
        ),
        T3=lambda _: [write("three.txt", "3")],
    )
    return model.respond


def test_the_drill_passes_with_native_claude_code_and_codex_lanes(volery, model, cast):
    async def side_by_side(request):
        """So that each lane starts while the others hold their accounts."""
        reply = await cast(request)
        await until(lambda: all(map(cast.heard, LANES)))
        return reply

    model.respond = side_by_side
    declare(volery, model, first="one", second="two")
    volery.env |= environment()
    logins = {
        name: {"harness": cli, "home": str(log_in(cli, volery.folder / name, model))}
        for name, cli in {"cc": "claude", "cx": "codex"}.items()
    }
    volery.configure({"accounts": logins})

    done = volery("plan", "drill", "--id", "p", "--json")

    assert done.code == 0, done.err + done.out
    assert len(done.json["shown"]) == 6
    lanes = {payer(scene.request) for scene in cast.scenes if scene.role in LANES}
    assert lanes >= {"second", "cc", "cx"}
    evidence, shown = Path(done.json["evidence"]), view(volery)
    assert shown["lead"]["epoch"] == 2
    reasons = {}
    for handoff in shown["handoffs"]:
        packet = Path(handoff["packet"])
        assert packet.parent == evidence / "handoff"
        assert str(packet) in (evidence / "report.md").read_text()
        reasons[handoff["who"]] = json.loads(packet.read_text())["reason"]
    assert (reasons["T1"], reasons["lead"]) == ("capacity_critical", "lead_handover")
    assert "T1 asks T2" in (evidence / "journal.jsonl").read_text()
    assert "[status 0]" in (evidence / "gates/T1-1.log").read_text()


@pytest.mark.parametrize(
    ("damage", "missed"),
    [
        (
            "from volery.swarm.attempts import Attempts as A; A.check_safe_point = lambda _: None",
            "A lane handed off, and its successor passed the gate",
        ),
        (
            "from volery.plans import rules; rules.address_of = lambda state, caller: "
            "next((who for who, m in state.members.items() if m.turn == caller.turn), None)",
            "An act of the old lead was refused",
        ),
    ],
    ids=["handoff", "fencing"],
)
def test_the_drill_fails_when_something_is_broken(volery, model, cast, damage, missed):
    declare(volery, model, a="one", b="two", c="three")
    program = f"{damage}\nfrom volery.cli import main\nmain()"

    done = volery.spawn(PROGRAM.with_name("python"), "-c", program, "plan", "drill", "--json")

    assert (done.finish().code, done.finish().json["shown"][missed]) == (1, False)
    assert done.finish().json["shown"]["No person was needed"]

import json
import shutil
from pathlib import Path

import pytest

from tests.support.model_server import Say, Stall, structured
from tests.support.programs import require
from tests.support.repository import git, make_repository

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(volery):
    def run(name, args=None, *flags):
        done = volery("run", EXAMPLES / name, "--args", json.dumps(args), "--json", *flags)
        assert done.code == 0, done.err
        return done.json["value"]

    return run


def test_label(volery, example):
    shutil.copytree(EXAMPLES / "feedback", volery.workspace / "examples/feedback")
    rows = example("label.js")
    assert len(rows) == 6 and {row["label"] for row in rows} == {"positive"}
    assert all(Path(row["path"]).stem in row["summary"] for row in rows)


def test_review_reports_only_what_survives_a_challenge(volery, model, example):
    def respond(request):
        if "list its bugs" in request.prompt:
            return structured([{"line": 1, "problem": "real"}, {"line": 2, "problem": "imagined"}])
        if "refute" in request.prompt:
            return structured({"reason": "", "isReal": request.prompt.endswith("real")})
        return request.prompt

    model.respond = respond
    volery.write("a.py", "")
    report = example("review.ts")
    assert "a.py:1: real" in report and "imagined" not in report


def test_refine_is_bounded(model, example):
    never = structured({"ready": False, "objections": ["Dull."]})
    model.respond = lambda r: never if r.schema else "A draft"
    assert example("refine.js", {"rounds": 2})["ready"] is False
    assert len(model.requests) == 4


def test_first_takes_the_first_answer_with_evidence(model, example):
    def respond(request):
        if "source code" in request.prompt:
            return Stall()
        is_found = "in the tests" in request.prompt
        return structured({"found": is_found, "answer": "pytest", "path": "a"})

    model.respond = respond
    assert example("first.js")["place"] == "tests"


def test_prioritise_shows_one_session_every_item(model, example):
    def respond(request):
        if request.prompt.startswith("Rate"):
            return structured({"impact": "some", "urgency": 3})
        seen = [json.loads(turn.text)["item"] for turn in request.messages if turn.role == "user"]
        return structured(sorted(seen)[:3])

    model.respond = respond
    assert example("prioritise.js", ["d", "b", "c", "a"]) == ["a", "b", "c"]


def test_fix_checks_each_fix_on_its_branch(volery, model, example):
    def respond(request):
        if not request.tool_results:
            write = ("write", {"path": "a.txt", "content": "mended"})
            return Say(calls=[("read", {"path": "a.txt"}) if request.schema else write])
        works = "mended" in request.last
        return structured({"evidence": "", "works": works}) if request.schema else "Done"

    require("bwrap")
    make_repository(volery.workspace, {"a.txt": "broken"})
    model.respond = respond
    [result] = example("fix.js", ["Mend a.txt"], "--allow", "write,shell")
    assert (
        result["works"] and git(volery.workspace, "show", f"{result['branch']}:a.txt") == "mended"
    )


def test_research_drops_a_quote_that_is_not_in_its_source(volery, model, example):
    claims = [
        {"claim": "true", "quote": "keeps birds in a cage"},
        {"claim": "made up", "quote": "keeps fish in a tank"},
    ]
    model.respond = lambda r: structured(claims) if r.schema else r.prompt
    volery.write("README.md", "It keeps birds\nin a cage.")
    result = example("research.js")
    assert result["dropped"] == 1 and "made up" not in result["report"]

"""From a table of rows to a table of results, with the example that ships."""

import csv
import io
from pathlib import Path

from tests.support.model_server import Fail, echo, structured

EXAMPLES = Path(__file__).parents[2] / "examples"
TICKETS = EXAMPLES / "tickets.js"


def table(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def test_a_trial_then_a_capped_run_then_the_rest_pays_once_for_each_row(volery, model):
    ids = [f"{number:05}" for number in range(120)]
    rows = "".join(f"{id};ticket {id}, urgent\r\n\r\n" for id in ids)
    volery.write("in.csv", f"\ufeffTickets of May;\r\n;\r\nid;text\r\n{rows}")
    model.respond = lambda _: structured({"team": "bugs", "urgent": True}, input_tokens=9_975)
    run = ("run", TICKETS, "--args", "@in.csv")

    trial = volery(*run, "--limit", 20, "--id", "trial")
    assert len(trial.json) == 20
    assert "20 of 120 rows" in trial.err and "$1.20" in trial.err

    capped = volery(*run, "--reuse", "trial", "--id", "all", "--max-cost", 0.3, "--out", "out.csv")
    assert capped.code == 3 and "volery resume all --max-cost" in capped.err
    exported = table(volery("export", "all", "--format", "csv").out)
    assert 50 <= sum(row["status"] == "done" for row in exported) == len(model.requests) < 60

    assert volery("resume", "all", "--max-cost", 2).code == 0
    written = table((volery.workspace / "out.csv").read_text())
    assert [(row["id"], row["team"]) for row in written] == [(id, "bugs") for id in ids]
    assert len({request.prompt for request in model.requests}) == len(model.requests) == 120


def test_the_example_gives_no_tools_and_keeps_a_row_that_failed(volery, model):
    model.respond = lambda request: Fail(400) if "dark" in request.prompt else echo(request)
    rows = volery("run", TICKETS, "--args", f"@{EXAMPLES / 'tickets.csv'}").json
    assert [row["id"] for row in rows if "team" not in row] == ["0004"]
    assert {name for request in model.requests for name in request.tools} == {"structured_output"}


def test_model_text_cannot_become_a_formula(volery, model):
    model.respond = lambda _: "=1+1"
    volery.run("return [{ said: await agents.run('hi') }]", "--out", "out.csv", "--id", "a")
    assert table((volery.workspace / "out.csv").read_text()) == [{"said": "'=1+1"}]
    assert table(volery("export", "a", "--format", "csv").out)[0]["result"] == "'=1+1"

import json
import os
import pty
from contextlib import suppress

import pytest

from tests.support.model_server import KEY, Fail, Say, Stall
from tests.support.volery import wait_for

THREE = 'return await Promise.all(["a", "b", "c"].map(w => agents.run(w, { label: w })))'
SETTLED = """
const all = await Promise.allSettled(["a", "bad"].map(w => agents.run(w, { label: w })));
return all.map(one => one.value ?? one.reason.message);
"""


def test_a_string_is_printed_as_it_is(volery):
    done = volery.run('phase("Greet"); log("hello\\x1b"); return await agents.run("héllo\\nworld")')
    assert (done.code, done.out) == (0, "héllo\nworld\n"), done.err
    assert "== Greet\nhello\\u001b\n" in done.err


def test_a_script_that_forgets_to_return_is_told_so(volery):
    done = volery.run("1 + 1")
    assert (done.code, done.out) == (0, "") and "returned no value" in done.err


def test_json_has_the_whole_standing(volery):
    summary = volery.run(THREE, "--id", "three", "--json").json
    assert summary.items() >= {
        "id": "three",
        "status": "done",
        "value": ["a", "b", "c"],
        "error": None,
        "counts": {"queued": 0, "running": 0, "done": 3, "failed": 0, "killed": 0, "timeout": 0},
        "failures": [],
        "denials": {},
        "usage": {"inputTokens": 30, "outputTokens": 15, "costUsd": pytest.approx(105e-6)},
    }.items()  # fmt: skip
    assert volery.summary("three") == summary


def test_the_providers_words_reach_the_script_and_the_summary(volery, model):
    model.respond = lambda r: Fail(400, f"No such thing for {KEY}") if r.prompt == "bad" else "ok"
    done = volery.run(SETTLED, "--id", "s")
    assert done.code == 0
    assert "No such thing" in done.json[1]
    assert "s.2 (bad) failed" in done.err and "No such thing" in done.err
    assert "--reuse s" in done.err
    stored = b"".join(file.read_bytes() for file in volery.home.glob("swarms/s/*.*"))
    assert KEY not in done.out + done.err and KEY.encode() not in stored


@pytest.mark.parametrize(
    ("name", "source", "place"),
    [
        ("a.js", '\n\nthrow new Error("boom")', "a.js:3"),
        ("a.ts", 'enum A {\n B\n}\nconst n: number = 1;\nthrow new Error("boom")', "a.ts:5"),
        ("a.py", '\nraise ValueError("boom")', "a.py:2"),
    ],
)
def test_an_error_names_the_users_line(volery, name, source, place):
    done = volery.run(source, name=name)
    assert (done.code, done.out) == (1, "")
    assert "boom" in done.err and place in done.err


def test_a_syntax_error_costs_no_request_and_leaves_the_id_free(volery, model):
    done = volery.run('await agents.run("a");\nlet let', "--id", "mine")
    assert done.code == 1 and "script.js:2" in done.err
    assert model.requests == []
    assert volery("check", "script.js").code == 1
    assert volery.run(THREE, "--id", "mine").code == 0
    assert volery("check", "script.js").code == 0
    assert len(model.requests) == 3


def test_a_script_as_windows_saves_it_runs(volery):
    assert volery.run("\ufeff// hi\r\n\r\nreturn args\r\n", "--args", "[1]", name="A.JS").json == [
        1
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--args", "{nope"], "--args"),
        (["--model", "lba/m"], "lab/m"),
        (["--allow", "shel"], "'shell'"),
        (["--workspace", "nowhere"], "nowhere"),
        (["--config", "missing.json"], "missing.json"),
        (["--reuse", "other"], "other"),
        (["--id", "../up"], "../up"),
        (["--max-cost", "nan"], "--max-cost"),
        (["--max-total", "0"], "--max-total"),
        (["--out", "a.doc"], "a.doc"),
        (["--limit", "2"], "--args"),
        (["--model", "lab/unpriced", "--max-cost", "1"], "needs a price"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_begun(volery, model, flags, cause):
    done = volery.run(THREE, *flags)
    assert done.code == 2 and cause in done.err
    assert model.requests == [] and not list(volery.home.glob("swarms/*/swarm.db"))


def test_an_id_is_taken_once(volery, model):
    volery.run(THREE, "--id", "a")
    again = volery.run(THREE, "--id", "a")
    assert again.code == 2 and "taken" in again.err
    assert volery("resume", "a").json == ["a", "b", "c"]
    assert len(model.requests) == 3


def test_a_second_process_cannot_take_a_live_swarm(volery, model):
    model.respond = lambda _: Stall()
    volery.start_run(THREE, "--id", "a")
    wait_for(lambda: len(model.requests) == 3)
    for second in (volery("resume", "a"), volery.run(THREE, "--id", "a")):
        assert second.code == 2 and "Another process" in second.err
    assert len(model.requests) == 3


def test_sigterm_pauses_though_a_reply_never_comes(volery, model):
    model.respond = lambda r: Stall() if r.prompt == "c" else r.prompt
    process = volery.start_run(THREE, "--id", "a", "--json")
    wait_for(lambda: len(model.requests) == 3)
    process.terminate()
    paused = process.finish()
    assert (paused.code, paused.json["status"]) == (3, "paused")
    assert "volery resume a" in paused.err
    model.respond = lambda r: r.prompt
    assert volery("resume", "a").json == ["a", "b", "c"]
    assert len(model.requests) == 4


def test_out_is_written_by_the_resume_that_finishes(volery):
    paused = volery.run(THREE, "--id", "a", "--out", "o.json", "--max-total", "1")
    assert paused.code == 3 and not (volery.workspace / "o.json").exists()
    assert volery("resume", "a", "--max-total", "3", cwd=volery.folder).code == 0
    assert json.loads((volery.workspace / "o.json").read_text()) == ["a", "b", "c"]


def test_a_terminal_gets_dots_and_no_escape_of_a_models(volery, model):
    model.respond = lambda _: "\x1b]0;owned\x07"
    script = 'phase("Read"); const r = await agents.run("a"); log(r); console.log(r); return r'
    ours, theirs = pty.openpty()
    env = volery.env | {"TERM": "xterm"}
    name = volery.write("a.js", script)
    process = volery.start("run", name, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    screen = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:  # noqa: PTH123
        while piece := terminal.read(4096):
            screen += piece
    assert process.finish().code == 0
    assert all(part in screen.decode() for part in ("Read", "●", "1/1", "15 tokens", "owned"))
    assert b"\x1b]" not in screen and b"\x07" not in screen


@pytest.mark.parametrize(
    ("flags", "model_id"), [([], "other"), (["--config", "../volery.json"], "m")]
)
def test_a_resume_follows_a_new_variable_but_remembers_a_flag(volery, model, flags, model_id):
    assert volery.run(THREE, "--id", "a", "--max-total", "1", *flags).code == 3
    other = model.settings() | {"agents": {"defaults": {"model": "lab/other"}}}
    volery.env["VOLERY_CONFIG"] = volery.write("other.json", json.dumps(other))
    assert volery("resume", "a", "--max-total", "3").code == 0
    assert model.requests[-1].body["model"] == model_id


def test_an_empty_allow_takes_every_grant_back(volery):
    script = """await agents.run("a"); await agents.run("b");
    return tools.write({ path: "x", content: "" }).catch((error) => error.code)"""
    assert volery.run(script, "--id", "a", "--allow", "write", "--max-total", "1").code == 3
    assert volery("resume", "a", "--allow", "", "--max-total", "2").out == "approval_required\n"


def test_a_pause_counts_the_calls_that_have_no_child_yet(volery):
    paused = volery.run(THREE, "--id", "a", "--max-total", "1")
    assert "a paused · 1 done · 2 more calls wait" in paused.err
    assert "wait" not in volery("resume", "a", "--max-total", "3").err


@pytest.mark.parametrize(("typed", "is_written"), [(b"Y\n", True), (b"\n", False)])
def test_a_terminal_is_asked_about_a_parents_own_call(volery, model, typed, is_written):
    write = Say(calls=[("write", {"path": "x", "content": ""})])
    model.respond = lambda request: "Done" if request.tool_results else write
    ours, theirs = pty.openpty()
    process = volery.start("ask", "Write", stdin=theirs, stderr=theirs)
    screen = b""
    while b"[y/N]" not in screen:
        screen += os.read(ours, 4096)
    os.write(ours, typed)
    assert process.finish().out == "Done\n"
    assert (volery.workspace / "x").exists() == is_written
    assert os.get_blocking(theirs)
    os.close(ours)
    os.close(theirs)

import csv
import threading

from tests.support.model_server import Fail, Say, Stall, until
from tests.support.volery import wait_for

TWO = 'return await Promise.all(["a", "b"].map(w => agents.run(w, { label: w })))'


def test_ls_tells_running_from_interrupted(volery, model):
    assert volery("ls", "--json").json == []
    volery.run(TWO, "--id", "first")
    model.respond = lambda _: Stall()
    process = volery.start_run(TWO, "--id", "second")
    wait_for(lambda: len(model.requests) == 4)
    listed = volery("ls", "--json").json
    assert [(s["id"], s["status"]) for s in listed] == [("second", "running"), ("first", "done")]
    process.kill()
    process.wait()
    assert volery("ls").out.splitlines()[1].split()[:2] == ["second", "interrupted"]


def test_show_gives_a_childs_transcript(volery, model):
    volery.write("note.txt", "forty-two")
    model.respond = lambda r: (
        "Seen" if r.tool_results else Say(calls=[("read", {"path": "note.txt"})])
    )
    volery.run('return agents.run("Look", { label: "reader" })', "--id", "a")
    assert "a.1" in volery("show", "a").out
    told = volery("show", "a.1").out
    assert told.index("Look") < told.index("→ read") < told.index("forty-two") < told.index("Seen")
    assert volery.summary("a.1")["outcome"] == {"status": "done", "result": "Seen"}
    for missing in ("a.2", "a.x", "a.s7", "b", "b.1", "."):
        assert volery("show", missing).code == 2


def test_export_works_on_a_paused_swarm_and_defuses_formulas(volery, model):
    model.respond = lambda r: "=1+1" if r.prompt == "a" else Fail(401)
    assert volery.run(TWO, "--id", "a", "--max-concurrent", "1").code == 3
    rows = volery.children("a")
    assert [(r["status"], r["result"]) for r in rows] == [("done", "=1+1"), ("queued", None)]
    table = list(csv.DictReader(volery("export", "a", "--format", "csv").out.splitlines()))
    assert [row["result"] for row in table] == ["'=1+1", ""]


def test_watch_follows_another_process_to_its_end(volery, model):
    go = threading.Event()

    async def respond(request):
        await until(go.is_set)
        return request.prompt

    model.respond = respond
    volery.start_run('phase("Early"); await agents.run("a"); log("Late"); return 7', "--id", "a")
    wait_for(lambda: model.requests)
    watcher = volery.start("watch", "a")
    wait_for(lambda: "Early" in watcher.err)
    go.set()
    watched = watcher.finish()
    assert (watched.code, watched.json) == (0, 7) and "Late" in watched.err


def test_prune_deletes_only_old_finished_work(volery, model):
    volery.run(TWO, "--id", "finished")
    volery.run(TWO, "--id", "lent")
    more = TWO.replace('"b"', '"b", "c", "d"')
    assert volery.run(more, "--id", "paused", "--reuse", "lent", "--max-total", "1").code == 3
    assert volery("prune", "--json").json == []
    assert volery("prune", "--older-than", "0", "--dry-run", "--json").json == ["finished"]
    assert "unfinished" in volery("prune", "paused").err
    assert volery("prune", "--older-than", "0", "--json").json == ["finished"]
    assert sorted(path.name for path in volery.home.glob("swarms/*")) == ["lent", "paused"]


def test_doctor_names_a_bad_key(volery, model):
    def finding():
        findings = volery("doctor", "--json").json
        return next(found for found in findings if found["subject"] == "model lab/m")

    assert finding()["ok"]
    model.respond = lambda _: Fail(401, "Incorrect API key")
    assert "Incorrect API key" in finding()["detail"]
    assert volery("doctor").code == 1


def test_prune_deletes_nothing_if_an_id_is_misspelt(volery):
    volery.run(TWO, "--id", "a")
    assert volery("prune", "a", "nope").code == 2
    assert volery("prune", "a", "a", "--json").json == ["a"]


def test_prune_keeps_a_damaged_swarm_and_goes_on(volery):
    for swarm_id in "ab":
        volery.run("return 1", "--id", swarm_id)
    (volery.home / "swarms/b/swarm.db").write_text("garbage")
    pruned = volery("prune", "--older-than", "0", "--json")
    assert pruned.json == ["a"] and "damaged" in pruned.err


def test_columns_line_up_under_wide_characters(volery):
    volery.run(TWO.replace('"a"', '"日本語"'), "--id", "a")
    assert volery("show", "a").out.splitlines()[3:6] == [
        "CHILD  STATUS  PHASE  LABEL   RESULT",
        "a.1    done           日本語  日本語",
        "a.2    done           b       b",
    ]
    assert [row["result"] for row in volery("export", "a", "--json").json] == ["日本語", "b"]


def test_check_answers_in_json(volery):
    assert volery("check", volery.write("a.js", TWO), "--json").json["ok"]
    bad = volery("check", volery.write("a.js", "\nlet let"), "--json")
    assert (bad.code, bad.json["ok"]) == (1, False) and "a.js:2" in bad.json["error"]
    volery.configure({"tools": {"swarm": {"defaultAgentId": "nobody"}}})
    assert 'no agent "nobody"' in volery("check", "a.js").err

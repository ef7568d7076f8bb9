import sqlite3
from contextlib import closing

import pytest

from tests.support.model_server import Fail, Say, Stall, until
from tests.support.programs import require
from tests.support.repository import make_repository
from tests.support.volery import wait_for

BATCH = """
const all = await Promise.allSettled(Array.from({ length: 102 }, (_, n) => agents.run(`${n}`)));
return all.map(one => one.value ?? null);
"""


def calling(tool, **params):
    return lambda r: r.tool_results[-1] if r.tool_results else Say(calls=[(tool, params)])


def test_only_the_failure_runs_again_after_an_edit(volery, model):
    model.respond = lambda r: Fail(400) if r.prompt == "57" else r.prompt
    assert volery.run(BATCH, "--id", "a").json[57] is None
    model.respond, model.requests[:] = lambda r: r.prompt, []
    edited = f'phase("New"); {BATCH.replace("?? null", "* 1")}'
    assert volery.run(edited, "--reuse", "a", "--id", "b").json == list(range(102))
    assert [request.prompt for request in model.requests] == ["57"]
    assert volery.run(edited, "--reuse", "b", "--json").json["reused"] == 102
    assert len(model.requests) == 1


def test_like_calls_keep_their_own_results_and_a_new_option_asks_again(volery, model):
    model.respond = lambda _: f"answer {len(model.requests)}"
    script = 'return await Promise.all([1, 2, 3].map(() => agents.run("same", args ?? {})))'
    first = volery.run(script, "--id", "a").json
    assert len(set(first)) == 3
    assert volery.run(script, "--reuse", "a").json == first
    assert not set(volery.run(script, "--reuse", "a", "--args", '{"key": "x"}').json) & set(first)


def test_results_come_back_in_their_first_order(volery, model):
    async def respond(request):
        if request.prompt == "slow":
            await until(lambda: len(model.requests) == 3)
        return request.prompt

    model.respond = respond
    script = """
    const both = ["slow", "fast"].map(w => agents.run(w));
    const next = await agents.run(`after ${await Promise.race(both)}`);
    return [next, await both[0]];
    """
    assert volery.run(script, "--id", "a").json == ["after fast", "slow"]
    assert volery.run(script, "--reuse", "a").json == ["after fast", "slow"]
    assert len(model.requests) == 3


def test_a_child_whose_file_has_changed_runs_again(volery, model):
    model.respond = calling("read", path="note.txt")
    volery.write("note.txt", "old")
    volery.run('return agents.run("read")', "--id", "a")
    assert "old" in volery("run", "script.js", "--reuse", "a").out and len(model.requests) == 2
    volery.write("note.txt", "new")
    assert "new" in volery("run", "script.js", "--reuse", "a").out


def test_a_child_that_was_denied_runs_again_once_granted(volery, model):
    model.respond = calling("write", path="made.txt", content="hi")
    denied = volery.run('return agents.run("write")', "--id", "a", "--json")
    assert denied.json["denials"] == {"write": 1} and "approval_required" in denied.json["value"]
    assert "--allow write" in denied.err and not (volery.workspace / "made.txt").exists()
    volery("run", "script.js", "--reuse", "a", "--allow", "write")
    assert (volery.workspace / "made.txt").read_text() == "hi"


def test_a_scripts_side_effect_is_not_repeated(volery):
    volery.write("n.txt", "x")
    script = 'await tools.edit({ path: "n.txt", oldText: "x", newText: "x+" }); return 1'
    volery.run(script, "--id", "a", "--allow", "write")
    assert volery.run(script, "--reuse", "a", "--allow", "write").code == 0
    assert (volery.workspace / "n.txt").read_text() == "x+"


def test_a_reused_child_that_was_denied_is_still_reported(volery, model):
    model.respond = calling("write", path="made.txt", content="hi")
    volery.run('return agents.run("write")', "--id", "a")
    again = volery("run", "script.js", "--reuse", "a", "--json")
    assert (again.json["reused"], again.json["denials"]) == (1, {"write": 1})


@pytest.mark.parametrize("place", ["branch", "base"])
def test_a_check_runs_again_once_a_new_fix_has_moved_its_branch(volery, model, place):
    def respond(request):
        if request.prompt == "check":
            return calling("read", path="a.txt")(request)
        return calling("write", path="a.txt", content=request.prompt)(request)

    model.respond = respond
    make_repository(volery.workspace, {"a.txt": "broken"})
    script = f"""
    await agents.run(args, {{ isolation: "worktree", branch: "fix" }});
    return agents.run("check", {{ isolation: "worktree", {place}: "fix" }});
    """
    flags = ("--allow", "write", "--json", "--args")
    volery.run(script, "--id", "a", *flags, '"first"')
    assert volery.run(script, "--reuse", "a", *flags, '"first"').json["reused"] == 2
    assert volery.run(script, "--reuse", "a", *flags, '"second"').json["value"] == "second"


def test_a_side_effect_between_two_calls_does_not_upset_their_order(volery, model):
    async def respond(request):
        if request.prompt == "slow":
            await until(lambda: len(model.requests) == 4)
        return request.prompt

    model.respond = respond
    script = """
    const slow = agents.run("slow");
    const fast = agents.run("one")
      .then(() => tools.write({ path: "note.txt", content: "hi" }))
      .then(() => agents.run("two"));
    return [await agents.run(`after ${await Promise.race([slow, fast])}`), await slow];
    """
    assert volery.run(script, "--id", "a", "--allow", "write").json == ["after two", "slow"]
    assert volery.run(script, "--reuse", "a", "--allow", "write").json == ["after two", "slow"]
    assert len(model.requests) == 4


def test_a_session_goes_on_from_the_branch_of_its_reused_turns(volery, model):
    def respond(request):
        if request.messages[-1].role == "tool":
            return request.last
        fix = ("write", {"path": "a.txt", "content": "mended"})
        return Say(calls=[fix if request.last == "fix" else ("read", {"path": "a.txt"})])

    model.respond = respond
    make_repository(volery.workspace, {"a.txt": "broken"})
    script = """
    const chat = await agents.session("Mend it.", { isolation: "worktree" });
    await chat.send("fix");
    return chat.send(args);
    """
    volery.run(script, "--id", "a", "--allow", "write", "--args", '"check"')
    assert volery.run(script, "--reuse", "a", "--args", '"look"').out == "mended\n"


def test_a_command_that_was_cut_short_is_not_run_again(volery):
    require("bwrap")
    script = """
    return tools.shell({ command: "echo ran >> log; test -e go || sleep 100" }).catch(e => e.code)
    """
    first = volery.start_run(script, "--id", "a", "--allow", "shell")
    log = volery.workspace / "log"
    wait_for(lambda: log.exists() and log.read_text())
    first.kill()
    first.wait()
    volery.write("go", "")
    for old, new in ("ab", "bc"):
        again = volery.run(script, "--reuse", old, "--id", new, "--allow", "shell")
        assert (again.out, log.read_text()) == ("outcome_unknown\n", "ran\n")


@pytest.mark.parametrize("tries", [1, 2])
def test_a_failed_side_effect_runs_again_unless_its_retry_worked(volery, tries):
    script = f"""
    for (let n = 0; n < {tries}; n++) {{
      try {{ return await tools.edit({{ path: "n.txt", oldText: "x", newText: "x+" }}) }}
      catch {{ await tools.write({{ path: "n.txt", content: "x" }}) }}
    }}
    """
    volery.run(script, "--id", "a", "--allow", "write")
    assert volery.run(script, "--reuse", "a", "--allow", "write").code == 0
    assert (volery.workspace / "n.txt").read_text() == "x+"


SLEEP = "const sleep = (ms, value) => new Promise(wake => setTimeout(wake, ms, value));"


@pytest.mark.parametrize(
    "rival",
    [
        'sleep(200, "rival")',
        'sleep(200).then(() => agents.run("rival"))',
        'agents.run("one").then(() => sleep(200, "rival"))',
        'tools.write({ path: "note.txt", content: "hi" }).then(() => "rival")',
    ],
)
def test_a_race_has_the_same_winner_in_each_reuse(volery, model, rival):
    async def respond(request):
        if request.prompt == "slow":
            await until(lambda: (volery.workspace / "decided").exists())
        return request.prompt

    model.respond = respond
    script = f"""{SLEEP}
    const slow = agents.run("slow");
    const winner = await Promise.race([slow, {rival}]);
    await tools.write({{ path: "decided", content: "" }});
    return agents.run(`${{await slow}} after ${{winner}}`);
    """
    assert volery.run(script, "--id", "a", "--allow", "write").out == "slow after rival\n"
    model.requests.clear()
    for old, new in ("ab", "bc"):
        again = volery.run(script, "--reuse", old, "--id", new, "--allow", "write")
        assert (again.out, model.requests) == ("slow after rival\n", [])


def test_side_effects_come_back_in_their_first_order(volery):
    require("bwrap")
    script = """
    const order = [];
    const run = (name, command) => tools.shell({ command }).then(() => order.push(name));
    await Promise.all([
      run("slow", "until test -e decided; do sleep 0.01; done"),
      run("fast", "true").then(() => tools.write({ path: "decided", content: "" })),
    ]);
    return order;
    """
    assert volery.run(script, "--id", "a", "--allow", "write,shell").json == ["fast", "slow"]
    assert volery.run(script, "--reuse", "a", "--allow", "write,shell").json == ["fast", "slow"]


def test_a_timer_that_never_rang_holds_nothing_up(volery, model):
    script = f"""{SLEEP}
    sleep(3_600_000);
    if (args) await agents.run("dropped by the edit");
    return agents.run("kept");
    """
    volery.run(script, "--id", "a", "--args", "true")
    assert volery.run(script, "--reuse", "a").out == "kept\n" and len(model.requests) == 2


def test_a_child_that_now_beats_its_timer_does_not_wait_for_it(volery, model):
    model.respond = lambda r: Stall() if r.prompt == "hangs" else r.prompt
    script = f"""{SLEEP}
    await Promise.race([agents.run("hangs"), sleep(args)]);
    return agents.run("next");
    """
    volery.run(script, "--id", "a", "--args", "50")
    # As if the first run had waited for an hour.
    with closing(sqlite3.connect(volery.home / "swarms/a/swarm.db")) as db, db:
        [[record]] = db.execute("SELECT record FROM effects")
        assert b"(timer) 50." in record
        db.execute("UPDATE effects SET record = ?", [record.replace(b" 50.", b" 3600000.")])
    model.respond = lambda r: r.prompt
    assert volery.run(script, "--reuse", "a", "--args", "3600000", "--json").json["reused"] == 1


RACE_JS = """
const slow = agents.run("slow");
const winner = await Promise.race([slow, RIVAL.then(() => "rival")]);
phase("Decided");
return [winner == "slow", await slow];
"""
RACE_PY = """
slow = asyncio.create_task(agents.run("slow"))
winner = await race(slow, RIVAL)
phase("Decided")
[winner == "slow", await slow]
"""


@pytest.mark.parametrize(
    ("name", "rival"),
    [
        ("a.js", "new Promise(wake => setTimeout(wake, 50))"),
        ("a.js", 'agents.run("fast").then(x => x).then(x => x)'),
        ("a.py", 'all_settled(all_settled(agents.run("fast")))'),
    ],
)
def test_a_result_is_acted_on_before_the_next_one_arrives(volery, model, name, rival):
    async def respond(request):
        if request.prompt == "slow":
            await until(lambda: "Decided" in first.err)
        return request.prompt

    model.respond = respond
    script = (RACE_JS if name == "a.js" else RACE_PY).replace("RIVAL", rival)
    first = volery.start_run(script, "--id", "a", name=name)
    assert first.finish().json == volery("run", name, "--reuse", "a").json == [False, "slow"]


def test_what_used_tools_runs_again_in_another_workspace(volery, model):
    model.respond = calling("glob", pattern="*.md")
    script = 'await tools.write({ path: "a.txt", content: "" }); return agents.run("list")'
    volery.run(script, "--id", "a", "--allow", "write")
    volery.write("other/b.md", "")
    again = volery.run(script, "--reuse", "a", "--allow", "write", "--workspace", "other")
    assert again.out == "b.md\n" and (volery.workspace / "other/a.txt").exists()


def test_a_file_that_the_swarm_itself_changed_outdates_nothing(volery, model):
    model.respond = calling("read", path="a.txt")
    volery.write("a.txt", "old")
    script = """
    const seen = await agents.run("read");
    await tools.write({ path: "a.txt", content: "new" });
    return seen;
    """
    volery.run(script, "--id", "a", "--allow", "write")
    assert volery.run(script, "--reuse", "a", "--allow", "write").out == "old\n"


def test_a_resume_hands_out_no_result_twice(volery, model):
    model.respond = lambda _: f"answer {len(model.requests)}"
    script = """
    const first = await agents.run("same");
    if (args) await agents.run("new");
    return [first, await agents.run("same")];
    """
    volery.run(script, "--id", "a")
    model.respond = lambda _: Fail(401)
    assert volery.run(script, "--reuse", "a", "--id", "b", "--args", "1").code == 3
    model.respond = lambda _: "ok"
    assert volery("resume", "b").json == ["answer 1", "answer 2"]


def test_a_command_that_timed_out_is_not_run_again(volery):
    require("bwrap")
    script = 'return tools.shell({ command: "test -e go || sleep 99" }).catch(e => e.code)'
    volery.configure({"tools": {"shell": {"timeoutSeconds": 1}}})
    volery.run(script, "--id", "a", "--allow", "shell")
    volery.write("go", "")
    assert volery.run(script, "--reuse", "a", "--allow", "shell").out == "timeout\n"

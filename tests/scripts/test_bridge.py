import asyncio
from contextlib import closing

import pytest

from tests.support.model_server import Stall, structured, until
from tests.support.volery import wait_for
from volery.records.children import MAX_PROMPT_CHARACTERS
from volery.records.events import Phase
from volery.store.reading import SwarmReader


def crash(process, model, requests):
    wait_for(lambda: len(model.requests) >= requests)
    process.kill()
    process.wait()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("for (;;) {}", "timeoutMs"),
        ("for (;;) await null", "timeoutMs"),
        ("for (;;) new Promise(() => { while (true) {} })", "timeoutMs"),
        ("const a = []; for (;;) a.push(new ArrayBuffer(1 << 22))", "memoryLimitBytes"),
        ("const f = () => f() + 1; f()", "stack"),
        ("await new Promise(() => {})", "nothing will ever settle"),
    ],
)
def test_a_runaway_ends_with_its_cause(volery, source, cause):
    limits = {"memoryLimitBytes": 32 << 20, "timeoutMs": 200 if cause == "timeoutMs" else 60_000}
    volery.configure({"tools": {"codeMode": limits}})
    done = volery.run(source, "--json")
    assert (done.code, done.json["status"]) == (1, "failed")
    assert cause in done.json["error"]


def test_a_huge_prompt_is_refused_without_being_stored(volery):
    script = f'return agents.run("x".repeat({2 * MAX_PROMPT_CHARACTERS + 1})).catch(String)'
    words = f"The prompt is over the limit of {MAX_PROMPT_CHARACTERS:,} characters."
    assert volery.run(script, "--id", "a").out == f"SwarmRefusedError: {words}\n"
    assert (volery.home / "swarms/a/swarm.db").stat().st_size < MAX_PROMPT_CHARACTERS


def test_a_script_that_ran_out_of_memory_resumes_with_more(volery, model):
    volery.configure({"tools": {"codeMode": {"memoryLimitBytes": 16 << 20}}})
    script = 'const a = await agents.run("a"); return a + new Uint8Array(32 << 20).length'
    failed = volery.run(script, "--id", "a")
    assert failed.code == 1 and "volery resume a" in failed.err
    volery.configure({"tools": None})
    assert volery("resume", "a").out == f"a{32 << 20}\n"
    assert len(model.requests) == 1


def test_timers_survive_a_crash_and_a_log_is_shown_once(volery, model):
    model.respond = lambda _: Stall()
    script = """
    log("Once");
    const timer = new Promise(wake => setTimeout(wake, 300, "rang"));
    clearTimeout(setTimeout(() => log("Never"), 300));
    return [await agents.run("a"), await timer];
    """
    crash(volery.start_run(script, "--id", "a"), model, 1)
    model.respond = lambda _: "ok"
    resumed = volery("resume", "a")
    assert resumed.json == ["ok", "rang"] and "Once" not in resumed.err
    log = volery("watch", "a").err
    assert (log.count("Once"), log.count("Never")) == (1, 0)


def test_a_session_remembers_its_turns_across_a_crash(volery, model):
    model.respond = lambda r: Stall() if r.last == "three" else r.last.upper()
    script = """
    const chat = await agents.session("Count along.");
    const said = ["one", "two"].map(word => chat.send(word));
    said.push(chat.send("three", { schema: { type: "integer" } }));
    await chat.close();
    return [...await Promise.all(said), await chat.send("four").catch(e => e.message)];
    """
    crash(volery.start_run(script, "--id", "a", "--max-concurrent", "1"), model, 3)
    model.respond = lambda _: structured(3)
    assert volery("resume", "a").json == ["ONE", "TWO", 3, "The session is closed."]
    last = model.requests[3]
    assert [turn.text for turn in last.messages] == ["one", "ONE", "two", "TWO", "three"]
    assert "Count along." in last.system and len(model.requests) == 4


def test_a_script_reads_its_workspace_with_no_request(volery, model):
    volery.configure({"tools": {"codeMode": {"maxPendingToolCalls": 2}}})
    for n in range(30):
        volery.write(f"notes/{n:02}.txt", f"note {n}")
    script = """
    const paths = await tools.glob({ pattern: "notes/*.txt" });
    const texts = await Promise.all(paths.map(path => tools.read({ path })));
    const [hit] = await tools.grep({ pattern: "note 29", path: "notes" });
    return [texts, hit.path, API.read("agents.d.ts").includes("declare const agents")];
    """
    assert volery.run(script).json == [[f"note {n}" for n in range(30)], "notes/29.txt", True]
    assert model.requests == []


def test_a_script_that_breaks_a_limit_keeps_the_children_that_it_waits_for(volery, model):
    volery.configure({"tools": {"codeMode": {"memoryLimitBytes": 16 << 20}}})
    script = """
    const [first, ...rest] = ["a", "b", "c", "d"].map(word => agents.run(word));
    await first;
    return [new Uint8Array(32 << 20).length, ...await Promise.all(rest)];
    """

    async def respond(request):
        await asyncio.sleep(0 if request.prompt == "a" else 0.3)
        return request.prompt

    model.respond = respond
    failed = volery.run(script, "--id", "a", "--max-concurrent", "2", "--json")
    assert (failed.code, failed.json["failures"]) == (1, [])
    volery.configure({"tools": None})
    assert volery("resume", "a").json == [32 << 20, "b", "c", "d"]
    assert len(model.requests) == 4


def test_children_are_killed_by_the_end_of_their_script_and_not_before(volery, model):
    async def respond(request):
        await until(lambda: len(model.requests) == 2)
        return Stall() if request.prompt == "slow" else "fast"

    model.respond = respond
    done = volery.run('return Promise.race(["slow", "fast"].map(w => agents.run(w)))', "--json")
    assert [f["error"] for f in done.json["failures"]] == ["Its script ended before it did."]


@pytest.mark.parametrize("ids", ["1, 1", "2 ** 63", "-1"])
def test_a_script_that_garbles_its_calls_fails_and_the_store_does_not(volery, ids):
    script = f"""
    const calls = JSON.stringify([{ids}].map(id => [id, "timer", {{}}])).slice(1, -1);
    Array.prototype.join = () => calls;
    await new Promise(wake => setTimeout(wake));
    """
    done = volery.run(script, "--json")
    assert done.json["status"] == "failed" and "garbled" in done.json["error"]


@pytest.mark.parametrize("depth", [201, 985, 1_400])
def test_a_value_that_is_nested_too_deeply_fails_its_script(volery, depth):
    done = volery.run(f"let a = 1; for (let n = 0; n < {depth}; n++) a = [a]; return a", "--json")
    assert done.json["status"] == "failed" and "cannot be read" in done.json["error"]


def test_a_child_is_in_the_phase_that_a_long_title_began(volery, model):
    volery.run('phase("x".repeat(20_000)); await agents.run("a")', "--id", "a")
    with closing(SwarmReader(volery.home / "swarms/a/swarm.db")) as read:
        [title] = [event.title for _, event in read.events() if isinstance(event, Phase)]
        assert read.child(1).phase == title


def test_a_resume_hears_of_ended_children_in_the_order_of_their_ends(volery, model):
    volery.configure({"tools": {"codeMode": {"memoryLimitBytes": 16 << 20}}})
    script = """
    const chat = await agents.session("Chat"), heard = [];
    const calls = [agents.run("a"), chat.send("b"), agents.run("c")];
    await Promise.all(calls.map(call => call.then(word => heard.push(word))));
    return new Uint8Array(32 << 20).length && heard;
    """
    assert volery.run(script, "--id", "a", "--max-concurrent", "1").code == 1
    volery.configure({"tools": None})
    assert volery("resume", "a").json == ["a", "b", "c"]

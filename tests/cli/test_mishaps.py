"""Odd arguments, streams and folders. `finish` fails any run that prints a traceback."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import Stall
from tests.support.volery import PROGRAM, wait_for

ONE = 'return await agents.run("héllo")'
LATIN_1 = os.fsdecode(b"caf\xe9")


def shell(volery, line):
    return volery.spawn("sh", "-c", line, PROGRAM).finish()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ask", LATIN_1], "not UTF-8"),
        (["run", "a.js", "--out", f"{LATIN_1}.json"], "not UTF-8"),
        (["run", "a.js", "--workspace", "~nobody-at-all/x"], "~nobody-at-all/x is not a folder"),
        (["run", "a.js", "--workspace", "x" * 5000], "x" * 50),
        (["run", "a.js", "--max-cost", "abc"], "not an amount"),
        (["export", "a", "--format", "csv", "--out", "a.json"], "no .csv file"),
    ],
)
def test_an_odd_argument_is_named(volery, arguments, cause):
    volery.write("a.js", ONE)
    done = volery(*arguments)
    assert done.code and cause in done.err
    assert not list(volery.home.glob("swarms/*"))


def test_a_prompt_on_the_input_is_utf_8(volery, model):
    assert "not UTF-8" in shell(volery, r"""printf 'caf\351' | "$0" ask -""").err
    assert "empty" in shell(volery, '"$0" ask - <&-').err
    assert shell(volery, r"""printf '\357\273\277hi' | "$0" ask -""").out == "hi\n"


def test_closed_streams_harm_no_swarm(volery):
    volery.write("a.js", ONE)
    assert shell(volery, '"$0" run a.js --id a <&- >&- 2>&-').code == 0
    assert volery.summary("a")["value"] == "héllo"


def test_a_reader_that_leaves_changes_nothing(volery):
    reader, writer = os.pipe()
    os.close(reader)
    volery.write("a.js", ONE)
    flags = ["--id", "a", "--json", "--out", "o.json"]
    assert volery("run", "a.js", *flags, stdout=writer, stderr=writer).code == 0
    for arguments in (["export", "a"], ["--help"]):
        done = volery(*arguments, stdout=writer)
        assert (done.code, done.err) == (0, "")
    assert volery("ls", "--nope", stderr=writer).code == 2
    os.close(writer)
    assert json.loads((volery.workspace / "o.json").read_text()) == "héllo"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs Linux")
def test_an_output_with_no_room_is_an_error(volery):
    volery.run(ONE, "--id", "a")
    for command in ("resume a", "export a", "--help", "--version", "ls --help"):
        done = shell(volery, f'"$0" {command} >/dev/full')
        assert done.code == 1 and "No space left" in done.err
    assert shell(volery, '"$0" ls --nope 2>/dev/full').code == 2
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    client = volery.spawn("sh", "-c", '"$0" mcp >/dev/full', PROGRAM, stdin=subprocess.PIPE)
    with client.stdin:
        client.stdin.write(f"{ping}\n".encode())
    client.finish()


def test_an_output_that_does_not_block_gets_the_whole_result(volery):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    process = volery.start("run", volery.write("a.js", 'return "x".repeat(5e6)'), stdout=writer)
    os.close(writer)
    with os.fdopen(reader, "rb") as output:
        assert len(output.read()) == 5_000_001
    assert process.finish().code == 0


@pytest.mark.parametrize("module", ["typing", "click", "volery.gateway.gateway"])
def test_ctrl_c_during_an_import_ends_it_quietly(volery, module):
    program = f"""
import os, sys
sys.addaudithook(lambda _, about: about[:1] == ({module!r},) and os.kill(os.getpid(), 2))
from volery.cli import main
main()"""
    done = volery.spawn(sys.executable, "-c", program, "run", "a.js").finish()
    assert (done.code, done.err) == (-signal.SIGINT, "")


def test_a_prompt_that_is_refused_leaves_nothing_to_resume_and_its_id_free(volery):
    assert "64 MiB" in shell(volery, '"$0" ask - </dev/zero').err
    refused = shell(volery, 'yes | head -c 16000001 | "$0" ask - --id a')
    assert refused.code == 2 and "16,000,000" in refused.err
    assert volery("resume", "a").code == 1
    assert volery("ask", "hi", "--id", "a").out == "hi\n"


def test_a_deleted_current_folder_is_named_and_hinders_no_stop(volery):
    volery.run(f"await agents.run('a'); {ONE}", "--id", "a", "--max-total", "1")
    gone = "mkdir gone && cd gone && rmdir ../gone &&"
    assert "no longer exists" in shell(volery, f'{gone} "$0" resume a').err
    assert shell(volery, f'{gone} "$0" stop a').code == 0


def test_a_closed_terminal_pauses(volery, model):
    model.respond = lambda _: Stall()
    ours, theirs = pty.openpty()
    env = volery.env | {"TERM": "xterm"}
    process = volery.start("run", volery.write("a.js", ONE), stderr=theirs, env=env)
    os.close(theirs)
    wait_for(lambda: model.requests)
    os.close(ours)
    process.send_signal(signal.SIGHUP)
    process.send_signal(signal.SIGINT)  # so that it does not wait for the reply
    assert process.finish().code == 3


def test_a_workspace_that_is_deleted_in_mid_run_is_not_taken_for_empty(volery, model):
    (volery.workspace / "w").mkdir()
    model.respond = lambda _: (volery.workspace / "w").rmdir() or "gone"
    script = """await agents.run("a");
    const calls = [tools.glob({ pattern: "*" }), tools.shell({ command: "ls" })];
    calls.push(tools.write({ path: "a", content: "" }));
    return Promise.all(calls.map((call) => call.catch((error) => error.message)))"""
    errors = volery.run(script, "--workspace", "w", "--allow", "write,shell").json
    assert errors == [f"The workspace {volery.workspace / 'w'} no longer exists."] * 3


def test_a_shell_names_a_home_that_it_cannot_find(volery):
    volery.configure({"tools": {"shell": {"readable": ["~nobody-at-all/x"]}}})
    assert "set HOME" in volery.run('await tools.shell({ command: "ls" })', "--allow", "shell").err

import fcntl
import json

import pytest

from tests.support.model_server import KEY, Say, Stall
from tests.support.programs import require
from tests.support.repository import git, make_repository
from tests.support.volery import wait_for

# It holds a lock for as long as it lives, which shows from outside the sandbox.
LINGER = "echo ran >> log; flock held sh -c 'touch up; sleep 600 & sleep 600'"


@pytest.fixture(autouse=True)
def confinement():
    require("bwrap")


def shell(command):
    return Say(calls=[("shell", {"command": command})])


def is_gone(workspace):
    with (workspace / "held").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_a_child_killed_between_turns_goes_on_from_its_last(volery, model):
    model.respond = lambda r: Stall() if r.tool_results else shell("echo ran >> log; echo out")
    process = volery.start_run('return agents.run("a")', "--id", "a", "--allow", "shell")
    wait_for(lambda: len(model.requests) == 2)
    process.kill()
    process.wait()
    model.respond = lambda _: "done"
    assert volery("resume", "a").out == "done\n"
    assert model.requests[2].body == model.requests[1].body and len(model.requests) == 3
    assert (volery.workspace / "log").read_text() == "ran\n"


def test_a_command_cut_short_dies_with_volery_and_is_not_run_again(volery):
    script = f"return tools.shell({{ command: {json.dumps(LINGER)} }}).catch(e => e.code)"
    process = volery.start_run(script, "--id", "a", "--allow", "shell")
    wait_for((volery.workspace / "up").exists)
    assert not is_gone(volery.workspace)
    process.kill()
    wait_for(lambda: is_gone(volery.workspace))
    assert volery("resume", "a").out == "outcome_unknown\n"
    assert (volery.workspace / "log").read_text() == "ran\n"


def test_stop_leaves_no_subprocess(volery, model):
    model.respond = lambda _: shell(LINGER)
    volery.start_run('return agents.run("a")', "--id", "a", "--allow", "shell")
    wait_for((volery.workspace / "up").exists)
    volery("stop", "a")
    assert is_gone(volery.workspace) and len(model.requests) == 1


def test_a_script_is_denied_what_was_not_granted(volery):
    done = volery.run('return tools.shell({ command: "touch x" }).catch(e => e.code)', "--json")
    assert (done.json["value"], done.json["denials"]) == ("approval_required", {"shell": 1})
    assert not (volery.workspace / "x").exists()


def test_a_key_in_a_file_or_the_environment_reaches_nobody(volery, model):
    volery.write("notes.txt", f"key: {KEY}")
    volery.env["OPENAI_API_KEY"] = "sk-other-0123456789"
    model.respond = lambda r: r.tool_results[0] if r.tool_results else shell("cat notes.txt; env")
    done = volery.run('return agents.run("a")', "--allow", "shell")
    assert "key: [redacted]" in done.out and "sk-" not in done.out


def test_a_fix_and_its_check_share_a_branch(volery, model):
    make_repository(volery.workspace, {"a.txt": "broken"})
    calls = {
        "fix": ("write", {"path": "a.txt", "content": "mended"}),
        "check": ("read", {"path": "a.txt"}),
    }
    model.respond = lambda r: r.tool_results[0] if r.tool_results else Say(calls=[calls[r.prompt]])
    script = """
    const options = { isolation: "worktree", branch: "fix/a" };
    await agents.run("fix", options);
    return agents.run("check", options);
    """
    done = volery.run(script, "--allow", "write")
    assert "mended" in done.out and "Branches: fix/a" in done.err
    assert git(volery.workspace, "show", "fix/a:a.txt") == "mended"
    assert (volery.workspace / "a.txt").read_text() == "broken"

import asyncio
import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.programs import require
from tests.support.repository import git, make_repository, put
from volery.host import access, confinement
from volery.tools import shell

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    require("sandbox-exec" if sys.platform == "darwin" else "bwrap")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def plain_folder(monkeypatch):
    """A folder that is not hidden merely for being temporary."""
    monkeypatch.setattr(access, "PRIVATE", ())
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder).resolve()


async def sh(box, command, **context):
    return (await box.result("shell", {"command": command}, **context)).value


async def test_it_writes_the_workspace_and_a_temporary_folder(box):
    command = 'echo a > "$TMPDIR/t" && cp "$TMPDIR/t" made && cat made; echo b >&2; exit 4'
    assert await sh(box, command) == {"exitCode": 4, "stdout": "a\n", "stderr": "b\n"}
    assert (box.workspace / "made").exists()
    assert "Exit code 4" in await box.shown("shell", command=command)


async def test_it_cannot_write_outside(box, plain_folder, home):
    home.mkdir()
    (box.workspace / "link").symlink_to(plain_folder)
    for target in (box.workspace.parent, plain_folder, home, box.workspace / "link"):
        assert (await sh(box, f"touch {target}/escaped"))["exitCode"] != 0
        assert not (target / "escaped").exists()


async def test_secrets_are_hidden(box, home, plain_folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-secret")
    box.put(dict.fromkeys([".env", "a/b/id_rsa", ".aws/config", "deep/state/db"], "dummy-secret"))
    outside = [home / ".ssh/id_rsa", home / "notes", plain_folder / "state/db"]
    for path in outside:
        put(path, "dummy-secret")
    hidden = (*box.context.hidden, plain_folder / "state")
    await sh(box, "mv deep moved; mv .env plain; ln .env linked", hidden=hidden)
    command = f"env; grep -r dummy .; cat {' '.join(map(str, outside))} /proc/*/environ"
    assert "dummy-secret" not in (await sh(box, command, hidden=hidden))["stdout"]
    assert (box.workspace / "deep/state/db").exists()


async def test_links_that_a_command_makes_reveal_nothing(box, home):
    put(home / "repo/.git/config", "dummy-secret")
    box.put({"deep/state/db": "dummy-secret"})
    await sh(box, f"mkdir a b; ln -s {home} a/.git; ln -s ../deep/state/db b/.git")
    await sh(box, f"echo gitdir: {home}/repo/.git > .git")
    assert (await sh(box, f"cat {home}/repo/.git/config deep/state/db"))["stdout"] == ""


async def test_settings_and_path_open_parts_of_the_home(box, home, monkeypatch):
    put(home / "data/a", "data\n")
    put(home / "bin/mine", "#!/bin/sh\necho $MODE")
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    box.settings.shell.readable, box.settings.shell.env = ["~/data"], {"MODE": "test"}
    assert (await sh(box, f"cat {home}/data/a; mine"))["stdout"] == "data\ntest\n"


async def test_git_metadata_is_read_only(box):
    make_repository(box.workspace, {"a": "1", "sub/b": "2"})
    for command in ("touch .git/hooks/pre-commit", "git config a.b c", "mv .git moved"):
        assert (await sh(box, command))["exitCode"] != 0
    done = await sh(
        box, "echo 3 > b; echo 3 > ../a; git status -s", workspace=box.workspace / "sub"
    )
    assert done["stdout"] == " M b\n"


async def test_a_worktree_inside_a_hidden_folder(box, tmp_path):
    make_repository(box.workspace, {"a": "1"})
    tree = tmp_path / "state/work/one"
    git(box.workspace, "worktree", "add", "-q", tree)
    put(tmp_path / "state/db", "dummy-secret")
    context = {"workspace": tree, "hidden": (tmp_path / "state",)}
    done = await sh(box, "echo 2 > a; git status -s; cat ../../db", **context)
    assert done["stdout"] == " M a\n"
    for command in ("git add a", "git branch other", "echo x > .git"):
        assert (await sh(box, command, **context))["exitCode"] != 0


async def test_the_network_needs_its_grant(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert (await sh(box, command))["exitCode"] != 0
        assert (await sh(box, command, network=True))["exitCode"] == 0


async def test_unix_sockets_are_hidden(box, plain_folder):
    path = str(plain_folder / "s")
    with socket.create_server(path, family=socket.AF_UNIX):
        code = f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})"
        done = await sh(box, f'{os.path.realpath(sys.executable)} -c "{code}"', network=True)
    assert "ConnectionRefusedError" in done["stderr"] or "PermissionError" in done["stderr"]


async def test_limits(box, monkeypatch):
    error = await box.error("shell", command="echo begun; sleep 100", timeoutSeconds=1)
    assert (error.code, "begun" in str(error)) == ("timeout", True)
    assert len((await sh(box, "seq 100000"))["stdout"].split()) == 100_000
    assert "Output was cut" in await box.shown("shell", command="seq 100000")
    monkeypatch.setattr(shell, "MAX_BYTES", 1000)
    assert (await box.error("shell", command="seq 100000")).code == "too_large"


async def test_cancelling_ends_the_command(box):
    os.mkfifo(box.workspace / "pipe")
    call = asyncio.create_task(sh(box, "sleep 100 > pipe"))
    with await asyncio.to_thread((box.workspace / "pipe").open) as pipe:
        call.cancel()
        await asyncio.wait([call])
        os.set_blocking(pipe.fileno(), False)
        assert os.read(pipe.fileno(), 1) == b""  # no writer is left


@linux_only
@pytest.mark.parametrize(("broken", "remedy"), [(False, "apt install"), (True, "user namespaces")])
async def test_it_is_refused_without_confinement(box, home, monkeypatch, broken, remedy):
    assert await confinement.confinement_problem() is None
    put(home / "bwrap", "#!/bin/sh\necho 'bwrap: Permission denied' >&2; exit 1")
    programs = {"bwrap": str(home / "bwrap")} if broken else {}
    monkeypatch.setattr(confinement, "system_program", programs.get)
    assert remedy in await confinement.confinement_problem()
    assert remedy in str(await box.error("shell", command="touch ran"))
    assert not (box.workspace / "ran").exists()


async def test_given_variables_reach_the_command_and_not_what_confines_it(box):
    box.settings.shell.env = {"LD_DEBUG": "files", "ODD": "a $(b) 'c'\nd"}
    done = await sh(box, 'printf %s "$ODD"; env | grep -c VOLERY_')
    assert done["stdout"] == "a $(b) 'c'\nd0\n"
    assert "bwrap" not in done["stderr"]


async def test_a_proxy_is_passed_on_only_with_the_network_and_without_a_password(box, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("https_proxy", "http://me:dummy-secret@127.0.0.1:1")
    command = 'echo "$http_proxy$https_proxy"'
    assert (await sh(box, command, network=True))["stdout"] == "http://127.0.0.1:1\n"
    assert (await sh(box, command))["stdout"] == "\n"

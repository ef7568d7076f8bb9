import asyncio
import os
import signal
import socket
import subprocess
import sys
from asyncio.subprocess import DEVNULL, PIPE

import pytest
import uvloop

from tests.support.programs import require
from volery.host.processes import Supervisor

OWNER = """
import asyncio, os, pathlib, sys, time, uvloop
from volery.host.processes import Supervisor

async def main():
    async with Supervisor(pathlib.Path(sys.argv[1])).spawn(["sh", "-c", sys.argv[2]]) as process:
        line = await process.stdout.readline()
        if sys.argv[3] == "fork" and os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        print(line.decode(), end="", flush=True)
        time.sleep(100)

uvloop.run(main())
"""
# It ignores SIGTERM, and on Linux one of its children leaves the group.
ESCAPE = "setsid" if sys.platform == "linux" else ""
STUBBORN = f"trap '' TERM; sleep 100 & a=$!; {ESCAPE} sleep 100 & echo $$ $a $!; wait"


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def run(request):
    return request.param


@pytest.fixture
def supervisor(tmp_path):
    return Supervisor(tmp_path / "swarm" / "lock")


def assert_dead(line):
    assert line.split()
    for pid in line.split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def test_run(run, supervisor, tmp_path):
    script = 'cat; pwd; echo "$A" >/dev/stderr; exit 3'
    done = run(supervisor.run(["sh", "-c", script], cwd=tmp_path, env={"A": "é"}, input="in\n"))
    assert (done.returncode, done.stdout, done.stderr) == (3, f"in\n{tmp_path}\n", "é\n")


def test_only_the_given_environment_and_streams_are_passed_on(run, supervisor):
    assert run(supervisor.run(["env"], env={"A": "1"})).stdout == "A=1\n"
    code = "import os; print([n for n in range(3, 256) if os.path.exists(f'/dev/fd/{n}')])"
    assert run(supervisor.run([sys.executable, "-c", code])).stdout == "[]\n"


def test_output_is_bounded_and_keeps_both_ends(run, supervisor):
    done = run(supervisor.run(["seq", "200000"], max_output_bytes=100))
    assert done.truncated
    assert len(done.stdout) < 150
    assert done.stdout.startswith("1\n2\n")
    assert done.stdout.endswith("\n200000\n")


def test_a_missing_program_is_an_os_error(run, supervisor):
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        run(supervisor.run(["no-such-program"]))
    with pytest.raises(OSError, match="Cannot be started"):
        run(supervisor.run(["echo", "\0"]))


def test_a_missing_folder_is_named(run, supervisor, tmp_path):
    with pytest.raises(FileNotFoundError, match="no-such-folder"):
        run(supervisor.run(["true"], cwd=tmp_path / "no-such-folder"))


async def test_a_default_socket_timeout_does_not_reach_a_command(supervisor):
    code = "import os; print(*map(os.get_blocking, range(3)))"
    socket.setdefaulttimeout(30)
    try:
        async with supervisor.spawn([sys.executable, "-c", code], stdin=PIPE) as process:
            assert await process.communicate() == (b"True True True\n", b"")
    finally:
        socket.setdefaulttimeout(None)


@pytest.mark.parametrize(
    "change",
    [
        "resource.setrlimit(resource.RLIMIT_CPU, (500, 500))",
        "os.nice(1)",
        pytest.param(
            "os.umask(0o137)", marks=pytest.mark.skipif(sys.platform != "linux", reason="no /proc")
        ),
    ],
)
def test_a_command_inherits_what_its_owner_has_now(tmp_path, change):
    code = f"""
import asyncio, os, pathlib, resource, subprocess
from volery.host.processes import Supervisor

argv = ["sh", "-c", "umask; ulimit -t; ps -o nice= -p $$"]
supervised = lambda: asyncio.run(Supervisor(pathlib.Path("lock")).run(argv)).stdout
before = supervised()
{change}
assert before != supervised() == subprocess.check_output(argv, text=True)
"""
    require("ps")
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_timeout(run, supervisor):
    assert run(supervisor.run(["sleep", "100"], timeout=0.05)).timed_out


def test_what_a_command_leaves_behind_is_killed(run, supervisor):
    assert_dead(run(supervisor.run(["sh", "-c", STUBBORN.removesuffix("wait")])).stdout)


@pytest.mark.parametrize("how", ["leave", "kill", "cancel"])
def test_the_group_ends_with_the_block(run, supervisor, how):
    async def scenario():
        lines = []

        async def hold():
            script = STUBBORN.replace("wait", "yes")
            async with supervisor.spawn(["sh", "-c", script], stdin=PIPE) as process:
                lines.append(await process.stdout.readline())
                process.stdin.write(b"never read" * 100_000)
                if how == "kill":
                    process.kill()
                    await process.stdout.read()
                elif how == "cancel":
                    asyncio.current_task().cancel()
                    await asyncio.sleep(100)

        await asyncio.wait([asyncio.create_task(hold())])
        assert_dead(lines[0])

    run(scenario())


def test_streams_reach_the_command_and_its_signal_comes_back(run, supervisor):
    async def scenario():
        async with supervisor.spawn(["cat"], stdin=PIPE) as process:
            process.stdin.write(b"x" * 500_000)
            process.stdin.close()
            assert await process.communicate() == (b"x" * 500_000, b"")
        async with supervisor.spawn(["sleep", "100"]) as process:
            process.kill()
            assert await process.wait() == -signal.SIGTERM

    run(scenario())


async def test_the_whole_group_gets_its_grace(supervisor, tmp_path):
    inner = "trap 'sleep 0.3; touch tidied; exit' TERM; echo ready; while :; do sleep 0.01; done"
    argv = ["sh", "-c", f'sh -c "{inner}" & wait']
    async with supervisor.spawn(argv, cwd=tmp_path, stderr=DEVNULL, grace=60) as process:
        await process.stdout.readline()
    assert (tmp_path / "tidied").exists()


async def test_a_killed_server_takes_its_commands_along_and_is_replaced(supervisor):
    script = "ps -o ppid= -p $PPID; sleep 100"
    require("ps")
    async with supervisor.spawn(["sh", "-c", script]) as process:
        os.kill(int(await process.stdout.readline()), signal.SIGKILL)
        assert await process.wait() == -signal.SIGTERM
    assert (await supervisor.run(["echo", "again"])).stdout == "again\n"


async def test_a_signal_to_every_process_leaves_the_stopping_to_the_owner(supervisor):
    done = await supervisor.run(["sh", "-c", "kill -TERM $PPID; exit 7"])
    assert done.returncode == 7


async def test_commands_at_once_keep_their_own_streams(supervisor):
    done = await asyncio.gather(*(supervisor.run(["cat"], input=f"{n}") for n in range(50)))
    assert [one.stdout for one in done] == [f"{n}" for n in range(50)]


@pytest.mark.parametrize("fork", ["fork", "alone"])
async def test_kill_9_leaves_no_subprocess(supervisor, tmp_path, fork):
    await supervisor.wait_for_orphans()
    assert list(tmp_path.iterdir()) == []
    argv = [sys.executable, "-c", OWNER, tmp_path / "swarm" / "lock", STUBBORN, fork]
    owner = await asyncio.create_subprocess_exec(*argv, stdin=PIPE, stdout=PIPE)
    line = await owner.stdout.readline()
    keep_fork = os.dup(owner.stdin.get_extra_info("pipe").fileno())
    owner.kill()
    await supervisor.wait_for_orphans()
    assert_dead(line)
    os.close(keep_fork)
    owner.stdin.close()
    await owner.communicate()

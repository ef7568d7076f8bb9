"""Whatever dies, each child has one result, and only the turns in flight are bought again."""

import signal
import threading
from collections import Counter
from contextlib import closing

import pytest

from tests.support.model_server import Say, Stall, until
from tests.support.programs import require
from tests.support.repository import git, make_repository
from tests.support.temporal import Pool, Temporal
from tests.support.volery import wait_for

ONE = "return await agents.run('a', {placement: 'cloud:pool'})"
TWO = "return await Promise.all(['a', 'b'].map(p => agents.run(p, {placement: 'cloud:pool'})))"
LOOK = Say(calls=[("glob", {"pattern": "*"})])


class Turns:
    """Each child takes `count` turns, and a turn is answered once the test has let it through."""

    def __init__(self, model, count):
        self._model, self._count, self.through = model, count, 0
        model.respond = self._respond

    async def _respond(self, request):
        turn = len(request.tool_results) + 1
        await until(lambda: turn <= self.through)
        return request.prompt.upper() if turn == self._count else LOOK

    def asked(self):
        return Counter(len(request.tool_results) + 1 for request in self._model.requests)

    def reach(self, turn, times):
        self.through = turn - 1
        wait_for(lambda: self.asked()[turn] >= times)


def test_a_worker_the_gateway_and_the_server_die_in_turn(volery, model, tmp_path):
    turns = Turns(model, 5)
    with (
        Temporal(tmp_path, durable=True) as temporal,
        closing(Pool(temporal.start(), volery, model)) as pool,
    ):
        pool.configure(heartbeatSeconds=5)
        worker, gateway = pool.worker(), volery.start_run(TWO, "--id", "job")
        turns.reach(2, times=2)
        worker.kill()
        pool.worker()
        turns.reach(3, times=2)
        gateway.kill()
        gateway.wait()
        gateway = volery.start("resume", "job")
        turns.reach(4, times=2)
        temporal.kill()
        turns.through = 5
        temporal.start()
        done = gateway.finish()
    assert done.json == ["A", "B"]
    asked = turns.asked()
    assert (asked[1], asked[2], asked[3]) == (2, 4, 2)
    assert asked[4] + asked[5] <= 6
    assert [child["status"] for child in volery.children("job")] == ["done", "done"]
    assert volery.summary("job")["usage"]["outputTokens"] == 10 * 5


def test_a_restarted_gateway_attaches_to_a_running_child(volery, model, pool, temporal):
    turns = Turns(model, 1)
    pool.worker()
    gateway = volery.start_run(ONE, "--id", "job")
    turns.reach(1, times=1)
    gateway.kill()
    gateway.wait()
    turns.through = 1  # the reply comes while there is no gateway
    assert volery("resume", "job").out == "A\n"
    assert len(model.requests) == 1
    assert len(wait_for(lambda: temporal.activities(f"TaskQueue = '{pool.queue}'"))) == 1


def test_a_resume_that_grants_less_does_not_attach(volery, model, pool):
    resumed = threading.Event()

    async def respond(request):
        if request.tool_results:
            return request.last
        await until(resumed.is_set)
        return Say(calls=[("write", {"path": "made", "content": "x"})])

    model.respond = respond
    pool.worker("--allow", "write")
    gateway = volery.start_run(ONE, "--id", "job", "--allow", "write")
    wait_for(lambda: model.requests)
    gateway.kill()
    gateway.wait()
    gateway = volery.start("resume", "job", "--allow", "network")
    wait_for(lambda: len(model.requests) == 2)
    resumed.set()
    assert "approval_required" in gateway.finish().out
    assert not list(volery.folder.rglob("made"))


def test_a_worker_that_was_frozen_has_no_say(volery, model, pool):
    frozen, woken = threading.Event(), threading.Event()

    async def respond(request):
        is_first = request is model.requests[0]
        await until(frozen.is_set if is_first else woken.is_set)
        return "stale" if is_first else "fresh"

    model.respond = respond
    pool.configure(heartbeatSeconds=3)
    # With its one slot taken, it has no poll open that could swallow the second try.
    sleeper, gateway = pool.worker("--slots", "1"), volery.start_run(ONE, "--id", "job")
    wait_for(lambda: model.requests)
    sleeper.send_signal(signal.SIGSTOP)
    frozen.set()
    pool.worker()
    wait_for(lambda: len(model.requests) == 2)
    sleeper.send_signal(signal.SIGCONT)
    sleeper.terminate()
    assert sleeper.finish().code == 0  # so it has said all that it had to say
    woken.set()
    done = gateway.finish()
    assert done.out == "fresh\n" and "was lost" in done.err
    assert "stale" not in volery("show", "job.1").out
    assert volery.summary("job")["usage"]["outputTokens"] == 5


def test_a_lost_workers_files_are_kept_and_its_command_is_not_run_again(volery, model, pool):
    require("bwrap")
    make_repository(volery.workspace, {"README": "hello\n"})
    script = [
        Say(calls=[("shell", {"command": "echo once >> log"})]),
        Say(calls=[("shell", {"command": "touch begun; sleep 100"})]),
        Say(calls=[("shell", {"command": "echo again >> log"})]),
        "done",
    ]
    model.respond = lambda request: script[len(request.tool_results)]
    pool.configure(heartbeatSeconds=3)
    first = pool.machine()
    worker = first.start("worker", "pool", "--allow", "shell")
    options = "{placement: 'cloud:pool', isolation: 'worktree', branch: 'fix'}"
    gateway = volery.start_run(f"return await agents.run('a', {options})", "--allow", "shell")
    wait_for(lambda: list(first.home.glob("workers/1/work/*/tree/begun")))
    worker.kill()
    pool.worker("--allow", "shell")
    assert gateway.finish().out == "done\n"
    assert "outcome_unknown" in model.requests[2].last
    assert len(model.requests) == 4
    assert git(volery.workspace, "show", "fix:log") == "once\nagain"


def test_a_draining_worker_hands_its_child_on_with_nothing_repeated(volery, model, pool):
    turns = Turns(model, 2)
    worker, gateway = pool.worker(), volery.start_run(ONE)
    turns.reach(1, times=1)
    worker.terminate()
    wait_for(lambda: "Draining" in worker.err)
    turns.through = 2
    assert worker.finish().code == 0
    assert turns.asked() == {1: 1}
    pool.worker()
    assert gateway.finish().out == "A\n"
    assert turns.asked() == {1: 1, 2: 1}


def test_a_second_signal_drops_the_turn_in_flight(volery, model, pool):
    model.respond = lambda request: Stall() if request is model.requests[0] else "done"
    worker, gateway = pool.worker(), volery.start_run(ONE)
    wait_for(lambda: model.requests)
    worker.terminate()
    wait_for(lambda: "Draining" in worker.err)
    worker.terminate()
    assert worker.finish().code == 0
    pool.worker()
    assert gateway.finish().out == "done\n"


def test_it_says_what_it_waits_for_and_the_time_limit_stands_still(volery, model, tmp_path):
    with Temporal(tmp_path) as temporal, closing(Pool(temporal, volery, model)) as pool:
        gateway = volery.start_run(ONE.replace("{", "{timeoutSeconds: 3, "))
        wait_for(lambda: f"server of cloud:pool, {temporal.address}" in gateway.err)
        temporal.start()
        wait_for(lambda: "volery worker pool" in gateway.err)
        pool.worker()
        assert gateway.finish().out == "a\n"


@pytest.mark.parametrize("crashed", [False, True], ids=["live", "crashed"])
def test_stop_reaches_the_worker(volery, model, pool, crashed):
    model.respond = lambda _: Stall()
    pool.worker()
    gateway = volery.start_run(ONE, "--id", "job")
    wait_for(lambda: model.in_flight)
    if crashed:
        gateway.kill()
        gateway.wait()
    assert volery("stop", "job").code == 0
    wait_for(lambda: not model.in_flight, 20)
    assert volery.summary("job")["counts"]["killed"] == 1

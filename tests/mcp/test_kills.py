"""Kill -9 of `volery mcp` at seeded moments: what its client was told holds, and is paid once."""

import asyncio
import itertools
import json
import random
import subprocess
from collections import Counter
from contextlib import contextmanager, suppress

from tests.support.parents import HELLO, send

KILLS, WIDTH, ITEMS = 3, 2, 16
SCRIPT = f"return Promise.all([...Array({ITEMS}).keys()].map((n) => agents.run(`script ${{n}}`)))"


@contextmanager
def session(volery):
    """Yields the server, and a function that calls a tool. Its death ends the block."""
    flags = ("--session", "s", "--max-concurrent", WIDTH)
    server = volery.start("mcp", *flags, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(method, params):
        send(server, id=1, method=method, params=params)
        if not (line := server.stdout.readline()).endswith(b"\n"):
            raise BrokenPipeError
        return json.loads(line)["result"]

    def call(tool, **arguments):
        return ask("tools/call", {"name": tool, "arguments": arguments})["structuredContent"]

    with suppress(BrokenPipeError), server.stdout, server.stdin:
        ask("initialize", HELLO)
        send(server, method="notifications/initialized")
        yield server, call
    server.finish()


def test_nothing_that_a_client_was_told_is_lost_or_paid_for_twice(volery, model):
    chance, numbers = random.Random(0), itertools.count()
    spawned, told, doomed = {}, {}, []

    async def respond(request):
        reply = f"{request.prompt} #{next(numbers)}"
        await asyncio.sleep(chance.random() * 0.01)
        if doomed and len(model.requests) >= doomed[0][0]:
            asyncio.get_running_loop().call_later(chance.random() * 0.01, doomed.pop()[1].kill)
        return reply

    def collect(call, run_id):
        [child] = call("agents_wait", ids=[run_id], timeoutSeconds=600)["completed"]
        assert told.setdefault(run_id, child["result"]) == child["result"]

    model.respond = respond
    volery.configure({"tools": {"swarm": {"maxTotalPerGroup": 10_000}}})
    with session(volery) as (server, call):
        doomed.append((1, server))
        call("exec", code=SCRIPT)
    for _ in range(KILLS - 1):
        with session(volery) as (server, call):
            doomed.append((len(model.requests) + chance.randint(4, 10), server))
            while True:
                task = f"own {next(numbers)}"
                spawned[call("sessions_spawn", task=task, collect=True)["runId"]] = task
                collect(call, chance.choice(list(spawned)))
    with session(volery) as (server, call):
        script = call("wait", runId="s.s1", timeoutSeconds=600)
        for child in call("subagents", action="list")["children"]:
            collect(call, child["runId"])

    assert server.returncode == 0
    assert [reply.split(" #")[0] for reply in script["value"]] == [
        f"script {n}" for n in range(ITEMS)
    ]
    assert {run_id: told[run_id].split(" #")[0] for run_id in spawned} == spawned
    children = Counter(child["prompt"] for child in volery.children("s"))
    assert set(children.values()) == {1}
    assert children.keys() == {request.prompt for request in model.requests}
    # A kill costs the requests in flight: one in each slot of each group that is left.
    assert len(model.requests) - len(children) <= WIDTH * sum(range(1, KILLS + 1))

"""A child's place and result pass on before its end is synced. Nothing may leave on that."""

import asyncio
import threading

import pytest

from tests.support.model_server import until
from volery.gateway.gateway import Gateway, new_header
from volery.records.scripts import Language, Program
from volery.records.swarms import Grant, SwarmKind


@pytest.mark.parametrize(
    "source",
    [
        'await agents.run("a"); await agents.run("b")',
        'await Promise.all([agents.run("a"), agents.run("b")])',
    ],
)
async def test_the_next_child_sends_nothing_until_the_end_is_stored(volery, model, source):
    grant = Grant(workspace=str(volery.workspace), max_concurrent=1)
    header, disk = new_header("a", SwarmKind.SCRIPT, "a.js", grant), threading.Event()
    async with Gateway(volery.env).create(header) as owned:
        swarm = owned.swarm

        def respond(request):
            swarm.store._thread.submit(disk.wait)  # the next sync queues behind this
            return request.prompt

        model.respond = respond
        owned.begin_script(Program("a.js", Language.JAVASCRIPT, source))
        driving = asyncio.create_task(owned.drive())
        try:
            await until(lambda: "a.2" in swarm.live and swarm.live["a.2"].child.attempts)
            for _ in range(100):
                await asyncio.sleep(0)
            assert not swarm.live["a.2"].is_paying and len(model.requests) == 1
            assert not swarm.store.read.child(1).status.ended
        finally:
            disk.set()
        await driving
    assert [request.prompt for request in model.requests] == ["a", "b"]


async def test_a_script_that_is_killed_as_its_calls_begin_leaves_no_child_running(volery, model):
    header = new_header("a", SwarmKind.SCRIPT, "a.js", Grant(workspace=str(volery.workspace)))
    source = 'await Promise.all([agents.run("a"), agents.run("b")])'
    async with Gateway(volery.env).create(header) as owned:
        owned.begin_script(Program("a.js", Language.JAVASCRIPT, source))
        [script] = owned.scripts.unfinished()
        while not script.asked:  # noqa: ASYNC110 (no later turn of the loop will do)
            await asyncio.sleep(0)
        owned.scripts.kill(script)
        await owned.scripts.wait(script)
        await until(lambda: not owned.swarm.live)
    assert not model.requests

import asyncio
import sys
from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import BaseModel

from tests.support.model_server import Fail, Say, structured
from tests.support.volery import wait_for
from volery import Swarm, SwarmAgentError, SwarmPausedError, SwarmRefusedError


@dataclass
class Bird:
    name: str


class Sighting(BaseModel):
    bird: Bird
    day: date


def calling(*calls):
    return lambda request: "|".join(request.tool_results) or Say(calls=calls)


async def test_a_type_as_the_schema_gives_that_type(model):
    async with Swarm() as swarm:
        assert await swarm.run("one", schema=Bird) == Bird("text")
        assert await swarm.run("some", schema=list[Bird]) == [Bird("text")]
        assert await swarm.run("plain", schema={"type": "integer"}) == 1
        with pytest.raises(TypeError, match="no JSON Schema"):
            await swarm.run("odd", schema=asyncio.Lock)


async def test_a_result_that_the_type_rejects_fails_and_is_asked_for_again(model):
    model.respond = lambda _: structured({"bird": {"name": "wren"}, "day": "soon"})
    async with Swarm("job") as swarm:
        with pytest.raises(SwarmAgentError) as failure:
            await swarm.run("Look", schema=Sighting)
    assert failure.value.schema_error.startswith("day:") and "soon" in failure.value.result
    model.respond = lambda _: structured({"bird": {"name": "wren"}, "day": "2020-05-01"})
    async with Swarm("job") as swarm:
        seen = await swarm.run("Look", schema=Sighting)
    assert seen == Sighting(bird=Bird("wren"), day=date(2020, 5, 1))


async def test_functions_are_tools_of_just_the_children_that_name_them(model, capsys):
    def rename(bird: Bird, suffix: str = "!") -> Bird:
        """Gives a bird a longer name."""
        swarm.log("from a thread")
        return Bird(bird.name + suffix)

    async def divide(a: int, b: int) -> float:
        return a / b

    model.respond = calling(
        ("rename", {"bird": {"name": "wren"}}),
        ("divide", {"a": 1, "b": 2}),
        ("divide", {"a": 1, "b": 0}),
        ("divide", {"a": "many"}),
    )
    async with Swarm() as swarm:
        results = (await swarm.run("Go", tools=[rename, divide, "read"])).split("|")
        assert "unknown_tool" in await swarm.run("Go")
    assert results[:2] == ['{"name":"wren!"}', "0.5"]
    assert "ZeroDivisionError" in results[2] and "b: Missing" in results[3]
    assert sorted(model.requests[0].tools) == ["divide", "read", "rename"]
    assert b"Gives a bird a longer name." in model.requests[0].raw
    assert "rename" not in model.requests[-1].tools
    assert "from a thread" in capsys.readouterr().err


async def test_a_function_that_cannot_be_a_tool_is_refused(model):
    def read(path: str): ...
    def positional(a: int, /): ...

    async with Swarm() as swarm:
        with pytest.raises(SwarmRefusedError, match="Another tool"):
            await swarm.run("Go", tools=[read])
        for function in (positional, lambda: 1, 3):
            with pytest.raises(TypeError, match="tool"):
                await swarm.run("Go", tools=[function])
    assert not model.requests


async def test_a_finished_function_is_not_called_again(model, monkeypatch, tmp_path):
    sent = []

    def send(to: str) -> str:
        sent.append(to)
        return "sent"

    async def program():
        async with Swarm("job") as swarm:
            return await swarm.run("Go", tools=[send])

    respond = calling(("send", {"to": "a"}))
    model.respond = lambda request: Fail(401) if request.tool_results else respond(request)
    with pytest.raises(SwarmPausedError):
        await program()
    model.respond = respond
    assert (await program(), sent) == ("sent", ["a"])
    monkeypatch.chdir(tmp_path)
    assert (await program(), sent) == ("sent", ["a"])


def test_a_function_that_kill_9_cut_short_is_not_called_again(model, volery):
    program = """
import asyncio, time, volery

def send():
    print("sending", flush=True)
    time.sleep(600)

async def main():
    async with volery.Swarm("job") as swarm:
        print(await swarm.run("Go", tools=[send]))

asyncio.run(main())
"""
    model.respond = calling(("send", {}))
    process = volery.spawn(sys.executable, "-c", program)
    wait_for(lambda: process.out)
    process.kill()
    process.finish()
    out = volery.spawn(sys.executable, "-c", program).finish().out
    assert "outcome_unknown" in out and "sending" not in out

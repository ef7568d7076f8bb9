"""A swarm that this process owns: what drives it, and what other processes may ask of it."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from volery.host.paths import Home
from volery.records.base import Json
from volery.records.children import Child, Kind, Outcome, Status, Task
from volery.records.errors import Paused, Refused, StoreError, UsageError
from volery.records.events import Changed, Event
from volery.records.scripts import Program
from volery.records.swarms import Halt, Summary, SwarmKind, SwarmStatus
from volery.scripts.code_mode import code_tools
from volery.scripts.running import OPERATORS_OWN, Scripts
from volery.swarm.delegation import delegation_tools
from volery.swarm.swarm import Swarm

if TYPE_CHECKING:
    from volery.plans.conductor import Conductor

GRACE_SECONDS = 2
"""How long an interrupted swarm waits for the replies that it has already paid for."""
_PARENT = Task(
    label="parent",
    instructions="You lead a swarm of agents. Do small things yourself, and hand work that splits "
    "into many parts to children. Then answer the user.",
)


class Owned:
    summary: Summary | None = None
    """How it stood once it was released, without its value."""

    def __init__(self, swarm: Swarm, home: Home) -> None:
        self.swarm = swarm
        self.scripts = Scripts(swarm, home)
        for tool in (*delegation_tools(swarm), *code_tools(swarm, self.scripts)):
            swarm.services.tools[tool.spec.name] = tool
        self._grace: asyncio.TimerHandle | None = None
        self.plan: Conductor | None = None
        if swarm.header.kind is SwarmKind.PLAN:
            from volery.plans import conductor

            self.plan = conductor.Conductor(swarm)

    def begin_script(self, program: Program) -> None:
        self.scripts.begin(OPERATORS_OWN, program, self.swarm.root)

    def begin_turn(self, prompt: str, role: Task = _PARENT) -> None:
        """Say something to the operator's own session."""
        swarm, root = self.swarm, self.swarm.root
        origin = f"turn-{len(list(swarm.store.read.turns(root.key))) + 1}"
        try:
            order = swarm.orders.make(replace(role, prompt=prompt), root, root)
        except (Refused, Paused) as error:  # no prompt is stored, so a resume could not go on
            self.finish(error=str(error))
            raise UsageError(str(error)) from None
        swarm.spawn(order, origin, swarm.group("parent", root), Kind.PARENT)

    def take_up(self) -> None:
        """Start again whatever was under way when the last owner left."""
        for run in self.swarm.live.values():
            run.start()
        self.scripts.take_up()

    async def drive(self) -> None:
        """Until what the swarm was begun for is finished, or the swarm halts."""
        self.take_up()
        with suppress(Paused):
            match self.swarm.header.kind:
                case SwarmKind.SCRIPT:
                    script = self.scripts.by_origin[OPERATORS_OWN]
                    await self.scripts.wait(script)
                    self.finish(script.value, script.error)
                case SwarmKind.ASK:
                    await self._finish_turn()
                case SwarmKind.PLAN if self.plan:
                    self.finish(await self.plan.conduct())
                case _:
                    await self._drain()
                    self.finish()

    def finish(self, value: Json = None, error: str | None = None) -> None:
        if self.swarm.halt and self.swarm.halt.status is SwarmStatus.STOPPED:
            return
        self.swarm.store.save_value(value)
        self.swarm.conclude(Halt(SwarmStatus.DONE if error is None else SwarmStatus.FAILED, error))

    def stop(self) -> None:
        if not (self.swarm.halt and self.swarm.halt.status is SwarmStatus.DONE):
            self.swarm.conclude(Halt(SwarmStatus.STOPPED, "The operator stopped the swarm."))
            for script in self.scripts.unfinished():
                self.scripts.kill(script)

    def interrupt(self, reason: str) -> None:
        """Pause soon. A second interruption pauses at once."""
        self.swarm.pause(reason)
        if self._grace:
            self.swarm.hurry()
        else:
            self._grace = asyncio.get_running_loop().call_later(GRACE_SECONDS, self.swarm.hurry)

    def store_halt(self) -> None:
        header = self.swarm.header
        header.halt, header.halted_at = self.swarm.halt, time.time()
        self.swarm.store.save_header(header)

    async def release(self) -> None:
        """Wind down, and store why. Raises StoreError if the store failed."""
        swarm = self.swarm
        if not swarm.halt:
            self.interrupt("Its owner left before it was finished.")
        await self.scripts.close()
        await swarm.settle()
        if self._grace:
            self._grace.cancel()
        assert swarm.halt
        self.store_halt()
        swarm.log.emit(Changed(swarm.halt.status, swarm.halt.reason))
        with suppress(StoreError):
            await swarm.store.latest.wait()
        if swarm.breakdown:
            raise swarm.breakdown

    async def answer(self, request: Json) -> AsyncGenerator[Json]:
        """The control socket."""
        swarm = self.swarm
        match request:
            case {"do": "stop"}:
                self.stop()
            case {"do": "pause"}:
                swarm.pause("The operator paused the swarm.")
            case {"do": "kill", "runId": str(run_id)} if run_id in swarm.live:
                swarm.live[run_id].kill("The operator stopped it.")
                with suppress(Paused):
                    await swarm.first_end([swarm.live[run_id]])
            case {"do": "peek", "runId": str(run_id)} if run_id in swarm.live:
                yield "".join(swarm.live[run_id].streaming)
                return
            case {"do": "plan"} if self.plan:
                from volery.plans.requests import serve_request

                yield await serve_request(self.plan, request)
                return
            case {"do": "follow"}:
                async for _ in self._changes():
                    yield True
        yield True

    async def _changes(self) -> AsyncGenerator[None]:
        """At once, and then whenever more events are stored, at most twenty times a second."""
        changed = asyncio.Event()

        def watcher(_: Event) -> None:
            changed.set()

        self.swarm.log.watchers.append(watcher)
        try:
            while True:
                yield
                await asyncio.sleep(0.05)
                await changed.wait()
                changed.clear()
        finally:
            self.swarm.log.watchers.remove(watcher)

    async def _finish_turn(self) -> None:
        swarm = self.swarm
        if turns := [run for run in swarm.live.values() if run.child.kind is Kind.PARENT]:
            await swarm.first_end(turns)
        match list(swarm.store.read.turns(swarm.root.key)):
            case [*_, Child(status=status, outcome=Outcome() as outcome)]:
                self.finish(outcome.result if status is Status.DONE else None, outcome.error)
            case _:
                self.finish(error="Its prompt was refused, so there is nothing to go on with.")

    async def _drain(self) -> None:
        for script in self.scripts.unfinished():
            await self.scripts.wait(script)
        while self.swarm.live:
            await self.swarm.first_end([next(iter(self.swarm.live.values()))])

"""The scripts of one swarm: begun, taken up again, awaited and ended."""

import asyncio
from contextlib import aclosing
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from volery.host.paths import Home
from volery.records.children import Session
from volery.records.errors import Paused, ScriptError, StoreError
from volery.records.scripts import Program, Script
from volery.records.swarms import Halt, SwarmStatus
from volery.scripts.bridge import Bridge
from volery.scripts.engines.protocol import Returned, Threw
from volery.scripts.operations import Operations
from volery.scripts.programs import engine_for
from volery.swarm.intake import Intake
from volery.swarm.reuse import Reuse
from volery.swarm.swarm import Swarm

OPERATORS_OWN = "operator"
"""The origin of the script that `volery run` was given."""
_NOT_FOR_SCRIPTS = ("exec", "wait", "subagents")


class Scripts:
    def __init__(self, swarm: Swarm, home: Home) -> None:
        self._swarm, self._home = swarm, home
        self.by_origin = {script.origin: script for script in swarm.store.read.scripts()}
        self._unfinished = {s.number: s for s in self.by_origin.values() if not s.ended}
        self._jobs: dict[int, asyncio.Task[None]] = {}
        self._bridges: dict[int, Bridge] = {}

    def begin(
        self, origin: str, program: Program, owner: Session, workspace: str | None = None
    ) -> Script:
        """The same origin gives the same script."""
        swarm = self._swarm
        if origin not in self.by_origin:
            swarm.check_running()
            tools, agent = swarm.toolbox(owner, owner.traits).tools, swarm.agent_of(owner.traits)
            program = replace(
                program,
                tools=tuple(name for name in tools if name not in _NOT_FOR_SCRIPTS),
                agents=agent.swarm.enabled and "sessions_spawn" in tools,
                max_tokens=swarm.services.roster.main.swarm.max_tokens,
            )
            script = Script(len(self.by_origin) + 1, origin, owner.key, workspace)
            self.by_origin[origin] = self._unfinished[script.number] = script
            swarm.store.add_script(script, program)
            self._start(script, program)
        return self.by_origin[origin]

    def take_up(self) -> None:
        for script in self.unfinished():
            caller = self._swarm.child(script.origin.partition("/")[0])
            if caller and caller.outcome:  # a crash came between its end and the script's
                self.kill(script)
            elif script.number not in self._jobs:
                self._start(script, self._swarm.store.read.program(script.number))

    def unfinished(self) -> list[Script]:
        return list(self._unfinished.values())

    async def wait(self, script: Script, seconds: float | None = None) -> None:
        """Until it has ended or time is up. Raises Paused if the swarm halts first."""
        if job := self._jobs.get(script.number):
            halted = asyncio.create_task(self._swarm.halted.wait())
            try:
                await asyncio.wait([job, halted], timeout=seconds, return_when="FIRST_COMPLETED")
            finally:
                halted.cancel()
            if job.done() and not job.cancelled():
                job.result()
        if script.ended:
            await self._swarm.store.latest.wait()
        else:
            self._swarm.check_running()

    def kill(self, script: Script) -> None:
        if not script.ended:
            self._end(script, Threw("The script was stopped."))
            if job := self._jobs.get(script.number):
                job.cancel()

    async def close(self) -> None:
        """For a swarm that has halted."""
        for job in self._jobs.values():
            job.cancel()
        await asyncio.gather(*self._jobs.values(), return_exceptions=True)

    def _start(self, script: Script, program: Program) -> None:
        self._jobs[script.number] = asyncio.create_task(self._run(script, program))

    async def _run(self, script: Script, program: Program) -> None:
        swarm = self._swarm
        bridge = self._bridges[script.number] = self._bridge(script, program)
        async with aclosing(bridge):
            try:
                ending = await bridge.run()
            except Paused:
                return
            except StoreError as error:
                swarm.break_down(error)
                return
            except ScriptError as error:
                if error.resumable and script.origin == OPERATORS_OWN:
                    swarm.suspend(Halt(SwarmStatus.FAILED, str(error), resumable=True))
                    return
                ending = Threw(str(error))
            bridge.publish_last_words()
            self._end(script, ending)

    def _bridge(self, script: Script, program: Program) -> Bridge:
        swarm, is_operators = self._swarm, script.origin == OPERATORS_OWN
        owner = swarm.sessions.get(script.owner_key)
        assert owner
        intake = Intake(
            swarm,
            owner,
            script.group_id,
            by_operator=is_operators,
            pauses=is_operators,
            reuse=swarm.reuse if is_operators else self._failed_before(script),
        )
        engine = engine_for(program, swarm.agent_of(owner.traits).code, self._home)
        operations = Operations(swarm, script, owner, intake)
        return Bridge(swarm, script, engine, operations, intake.group)

    def _failed_before(self, script: Script) -> Reuse | None:
        """A model that mends its script does not pay again for what the broken one got done."""
        earlier = list(self.by_origin.values())[: script.number - 1]
        own = (other for other in reversed(earlier) if other.owner_key == script.owner_key)
        groups = {other.group_id for other in takewhile(lambda other: other.error, own)}
        read = self._swarm.store.read
        return Reuse(read, read, self._swarm.services.context.workspace, groups) if groups else None

    def _end(self, script: Script, ending: Returned | Threw) -> None:
        script.ended = True
        self._unfinished.pop(script.number, None)
        if isinstance(ending, Returned):
            script.value = msgspec.Raw(ending.value)
        else:
            script.error = ending.message
        self._swarm.store.end_script(script)
        if bridge := self._bridges.pop(script.number, None):
            bridge.drop_calls()  # at once, as nothing would kill a child spawned after this
        for run in self._swarm.live.values():
            if run.child.group_id == script.group_id:
                run.kill("Its script ended before it did.")

"""Runs one script, and acts on what it asks only once a checkpoint holds the asking.

A checkpoint is a snapshot and the calls that it waits on. Answers are not stored: each follows
from what its call left behind (a child, an effect, a due time), so a resume performs the open
calls again. What the script did after its last checkpoint never left the VM, so it is free to
take another path the second time.
"""

import asyncio
import time
from contextlib import suppress

import msgspec

from volery.records.base import Record
from volery.records.errors import ScriptError
from volery.records.events import LONGEST_NOTE, Expected, Logged, Phase
from volery.records.nesting import decode_shallow
from volery.records.scripts import Answer, Call, OpenCall, Script
from volery.scripts.calls import Calls
from volery.scripts.engines.protocol import Engine, Returned, Step, Threw
from volery.scripts.operations import SPAWNING, Operations
from volery.swarm.groups import Group
from volery.swarm.swarm import Swarm

_SHORTEST_DELAY = 0.05
"""Seconds that a call or note may wait for a checkpoint while every slot is busy."""
_GATHERING = 0.02
"""Seconds that answers gather for one delivery, while a full round of calls still waits."""
_DELAY_PER_SNAPSHOT_SECOND = 10
_HIGHEST_ID = 2**53


class _Note(Record):
    id: int = 0
    title: str = ""
    message: str = ""
    level: str = "log"
    text: str = ""


class Bridge:
    def __init__(
        self, swarm: Swarm, script: Script, engine: Engine, operations: Operations, group: Group
    ) -> None:
        self._swarm, self._script, self._engine = swarm, script, engine
        self._operations, self._group = operations, group
        self._width = group.limits.max_concurrent
        self._calls = Calls(swarm, operations)
        self._open_ids: set[int] = set()
        # What has happened since the last checkpoint:
        self._made: list[OpenCall] = []
        self._notes: list[Call] = []
        self._settled: list[int] = []
        self._due: float | None = None
        self._delay = _SHORTEST_DELAY

    async def run(self) -> Returned | Threw:
        """Raises ScriptError if the script breaks a limit, and Paused if the swarm halts."""
        step = await self._wake()
        while not (ending := self._take(step)):
            answers = await self._next_answers()
            self._settled.extend(answer.id for answer in answers)
            step = await self._engine.deliver(answers)
        return _readable(ending)

    def drop_calls(self) -> None:
        self._calls.drop()

    async def aclose(self) -> None:
        try:
            await self._calls.aclose()
        finally:
            await self._engine.close()

    def publish_last_words(self) -> None:
        """For the transaction that ends the script."""
        self._act_on_notes()
        if dropped := sum(made.call.op == "tool" for made in self._made):
            self._swarm.log.notice(
                f"{dropped} tool calls never ran: the script did not await them."
            )

    async def _wake(self) -> Step:
        read, number = self._swarm.store.read, self._script.number
        if not (snapshots := read.snapshots(number)):
            return await self._engine.start()
        await self._engine.restore(snapshots)
        for open_call in read.open_calls(number):
            self._open_ids.add(open_call.call.id)
            self._calls.perform(open_call)
        return Step([])

    def _take(self, step: Step) -> Returned | Threw | None:
        now = self._swarm.now()
        for call in step.calls:
            if not call.id:
                self._notes.append(call)
            elif 0 < call.id <= _HIGHEST_ID and call.id not in self._open_ids:
                self._open_ids.add(call.id)
                self._made.append(OpenCall(call, now))
            else:
                raise ScriptError("The script's calls are garbled. Did it change a built-in?")
        if step.calls and self._due is None:
            self._due = time.monotonic() + self._delay
        return step.ending

    async def _next_answers(self) -> list[Answer]:
        inbox = self._calls.inbox
        while True:
            self._calls.stirred.clear()
            self._swarm.check_running()
            if self._needs_checkpoint():
                await self._checkpoint()
                await asyncio.sleep(0)  # the calls begin
                await asyncio.sleep(0)  # those that can be answered at once, now are
            elif inbox.ready:
                if len(self._group.door) >= self._width and len(inbox.ready) < self._width:
                    await asyncio.sleep(_GATHERING)
                return inbox.batch()
            elif inbox.holds_before(awaited := self._operations.awaited_rank):
                inbox.skip_gap(awaited)
            elif self._calls.under_way:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._due and self._due - time.monotonic()):
                        await self._calls.stirred.wait()
            else:
                raise ScriptError("The script waits on a promise that nothing will ever settle.")

    def _needs_checkpoint(self) -> bool:
        if self._due is None:
            return False
        if time.monotonic() >= self._due:
            return True
        if self._calls.inbox.ready:
            return False
        would_idle = len(self._calls.under_way) < self._width or bool(self._calls.inbox.held)
        return (bool(self._made) and would_idle) or not self._calls.under_way

    async def _checkpoint(self) -> None:
        began = time.monotonic()
        snapshot = await self._engine.snapshot()
        self._delay = max(_SHORTEST_DELAY, _DELAY_PER_SNAPSHOT_SECOND * (time.monotonic() - began))
        # No await from here on, so it is one transaction. What the calls write is committed with
        # it or after it, and they send nothing out before that.
        script, made = self._script, self._made
        for open_call in made:
            self._calls.perform(open_call)
        if asked := sum(open_call.call.op in SPAWNING for open_call in made):
            script.asked += asked
            self._swarm.log.emit(Expected(script.group_id, script.asked))
        self._act_on_notes()
        self._swarm.store.checkpoint(script, snapshot, made, self._settled)
        self._open_ids.difference_update(self._settled)
        self._made, self._settled, self._due = [], [], None

    def _act_on_notes(self) -> None:
        emit, group_id = self._swarm.log.emit, self._script.group_id
        for call in self._notes:
            try:
                note = msgspec.json.decode(call.params, type=_Note)
            except ValueError:
                continue
            match call.op:
                case "phase":
                    emit(Phase(group_id, note.title[:LONGEST_NOTE]))
                case "log":
                    emit(Logged(group_id, note.message[:LONGEST_NOTE]))
                case "console":
                    emit(Logged(group_id, note.text[:LONGEST_NOTE], note.level))
                case "cancel" if note.id in self._open_ids:
                    self._settled.append(note.id)
                    self._calls.cancel(note.id)
        self._notes.clear()


def _readable(ending: Returned | Threw) -> Returned | Threw:
    if isinstance(ending, Returned):
        try:
            decode_shallow(ending.value)
        except (ValueError, RecursionError) as error:
            return Threw(f"The script returned a value that cannot be read: {error}")
    return ending

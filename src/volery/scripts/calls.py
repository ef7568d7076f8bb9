"""A script's calls while they are under way. Each ends as an answer in its inbox."""

import asyncio
import logging
from functools import partial

import msgspec

from volery.records.errors import Paused, Refused, StoreError
from volery.records.scripts import Answer, OpenCall
from volery.scripts.inbox import Inbox
from volery.scripts.operations import Operations, Rejection, Result
from volery.swarm.runs import Ending
from volery.swarm.swarm import Swarm


class Calls:
    def __init__(self, swarm: Swarm, operations: Operations) -> None:
        self._swarm, self._operations = swarm, operations
        self.under_way: dict[int, Ending | asyncio.Task[None]] = {}
        self.inbox = Inbox()
        self.stirred = asyncio.Event()
        """Set whenever a call ends."""

    def perform(self, open_call: OpenCall) -> None:
        id = open_call.call.id
        if ending := self._operations.run_agent(open_call):
            self.under_way[id] = ending
            ending.add_done_callback(partial(self._hear, id))
        else:
            task = self.under_way[id] = asyncio.create_task(self._answer(open_call))
            task.add_done_callback(lambda _: self._finish(id))

    def cancel(self, id: int) -> None:
        if call := self.under_way.get(id):
            self._operations.abandon(id)
            call.cancel()

    def drop(self) -> None:
        """No call spawns a child after this. The children that there are go on."""
        for call in self.under_way.values():
            call.cancel()

    async def aclose(self) -> None:
        self.drop()
        await asyncio.gather(*self.under_way.values(), return_exceptions=True)

    def _hear(self, id: int, ending: Ending) -> None:
        """What `_answer` does, for a call that has no task."""
        try:
            if not ending.cancelled():
                self._resolve(id, self._operations.result(ending.result()))
        except Exception as error:
            self._reject(id, error)
        self._finish(id)

    async def _answer(self, open_call: OpenCall) -> None:
        id = open_call.call.id
        try:
            self._resolve(id, await self._operations.perform(open_call))
        except Exception as error:
            self._reject(id, error)
        self._finish(id)

    def _resolve(self, id: int, result: Result) -> None:
        self.inbox.put(Answer(id, True, _raw(result.value)), result.rank)

    def _reject(self, id: int, error: Exception) -> None:
        match error:
            case Paused():
                return  # the call stays open for the resume
            case StoreError():
                self._swarm.break_down(error)
                return
            case Rejection():
                rejection = error
            case Refused():
                rejection = Rejection("SwarmRefusedError", str(error))
            case _:
                logging.getLogger(__name__).error("A call of a script hit a bug", exc_info=error)
                rejection = Rejection("Error", f"A bug in Volery: {error!r}")
        self.inbox.put(Answer(id, False, _raw(rejection.error)), None)

    def _finish(self, id: int) -> None:
        self.under_way.pop(id, None)
        self.stirred.set()


def _raw(value: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(value))

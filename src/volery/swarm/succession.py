"""From an attempt that has stopped to its successor: packet, account, acceptance, release.

Each stage is stored before the next begins, so that a resume goes on from where it was.
"""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from volery.accounts.directory import Account
from volery.harnesses import prompts
from volery.host.checkouts import inspect_checkout
from volery.records.atomic import write_atomically
from volery.records.base import to_json
from volery.records.children import Attempt, Step
from volery.records.errors import Refused, StoreError
from volery.records.events import HandedOff
from volery.records.handoffs import Acceptance, Author, Checkout, Handoff, Intent, Packet, Reason
from volery.swarm import intents, packets

if TYPE_CHECKING:
    from volery.swarm.attempts import Attempts

_MAX_PACKET_BYTES = 1 << 20


class Succession:
    def __init__(self, attempts: "Attempts", handoff: Handoff, history: Sequence[Step]) -> None:
        self._attempts, self._handoff, self._history = attempts, handoff, history
        self._run, self._swarm = attempts.run, attempts.run.swarm
        self._old, self._source = attempts.current, attempts.account

    async def complete(self) -> tuple[Attempt, Account]:
        """The successor is stored along with whatever the caller writes next."""
        run, handoff = self._run, self._handoff
        successor = self._successor()
        checkout = await self._inspect()
        if not handoff.packet:
            await self._write(self._intent(), checkout)
        waits, stay = run.waits, handoff.reason is Reason.CONTEXT_PRESSURE
        target = await self._attempts.tenancy.find(self._source, stay=stay)
        if run.waits > waits:
            checkout = await self._inspect()
        data = self._read()
        if problem := self._objection(data, checkout, successor):
            # The work stands, so it goes on under a packet that tells the truth about it.
            self._swarm.log.notice(
                f"{run.child.run_id}: {handoff.packet} was refused, as {problem}."
            )
            self._acceptance_path().unlink(missing_ok=True)  # from just before a crash
            handoff.refusals = [*handoff.refusals, problem]
            data = await self._write(packets.doubted(self._intent(), problem), checkout)
        await self._accept(data, successor, target)
        return successor, target

    def _successor(self) -> Attempt:
        old, handoff = self._old, self._handoff
        steps = self._attempts.steps[: handoff.asked_at]
        footprints = old.footprints | intents.footprints(self._attempts.steps)
        idle = old.idle_handoffs + 1 if footprints == old.footprints else 0
        if idle > self._swarm.services.settings.handoff.max_without_progress:
            raise Refused(
                f"It handed off {idle - 1} times in a row without progress, "
                "which is all that handoff.maxWithoutProgress allows."
            )
        return Attempt(
            *(old.number + 1, old.model, old.started_at),
            earlier_turns=old.earlier_turns + intents.replies_in(steps),
            footprints=footprints,
            idle_handoffs=idle,
        )

    def _intent(self) -> Intent:
        handoff, steps = self._handoff, self._attempts.steps
        if intent := handoff.intent or intents.stated_intent(steps):
            return intent
        read = self._swarm.store.read
        earlier = [
            attempt.handoff.intent
            for turn in read.turns(self._run.child.session_key)
            for attempt in read.attempts(turn.number)
            if attempt.handoff and attempt.handoff.accepted_by
        ]
        return intents.recorded_intent([*self._history, *steps], earlier[-1] if earlier else None)

    async def _inspect(self) -> Checkout:
        context = self._swarm.services.context
        return await inspect_checkout(context.supervisor, self._attempts.workspace, context.hidden)

    async def _write(self, intent: Intent, checkout: Checkout) -> bytes:
        run, handoff, secrets = self._run, self._handoff, self._swarm.services.secrets
        author = self._party(self._old, self._source)
        packet = packets.compose(run.role.heading(), handoff.reason, intent, checkout, author)
        data = packets.encode(packet, secrets)
        edition = f".{len(handoff.refusals) + 1}" if handoff.refusals else ""
        path = run.role.folder() / f"{run.child.run_id}-{self._old.number}{edition}.json"
        await run.stored.wait()
        await _save(path, data)
        handoff.packet, handoff.sha256, handoff.checkout = str(path), packets.sha256(data), checkout
        handoff.intent = msgspec.json.decode(data, type=Intent)
        self._attempts.save()
        await run.stored.wait()
        return data

    def _read(self) -> bytes:
        try:
            with Path(self._handoff.packet or "").open("rb") as file:
                return file.read(_MAX_PACKET_BYTES)
        except OSError:
            return b""

    def _objection(self, data: bytes, checkout: Checkout, successor: Attempt) -> str | None:
        return packets.objection(
            *(data, self._handoff, self._run.role.heading(), checkout),
            author=self._name(self._old),
            acceptor=self._name(successor),
            secrets=self._swarm.services.secrets,
        )

    async def _accept(self, data: bytes, successor: Attempt, target: Account) -> None:
        run, handoff, path = self._run, self._handoff, Path(self._handoff.packet or "")
        acceptor = self._party(successor, target)
        acceptance = Acceptance(path.name, packets.sha256(data), packets.timestamp(), acceptor)
        await _save(self._acceptance_path(), msgspec.json.encode(acceptance) + b"\n")
        packet = msgspec.json.decode(data, type=Packet)
        handoff.accepted_by = acceptor.agent
        self._attempts.save()
        successor.started_at = time.time()
        successor.model, successor.account = target.model, target.name
        successor.prompt = prompts.TAKE_OVER.format(task=run.role.brief(), packet=to_json(packet))
        route = (self._source.name, target.name, str(path))
        self._swarm.log.emit(HandedOff(run.child.run_id, successor.number, handoff.reason, *route))
        run.role.accepted(successor, packet)

    def _acceptance_path(self) -> Path:
        return Path(self._handoff.packet or "").with_suffix(".accepted.json")

    def _name(self, attempt: Attempt) -> str:
        return f"{self._run.child.run_id}#{attempt.number}"

    def _party(self, attempt: Attempt, account: Account) -> Author:
        capacity = str(self._attempts.tenancy.standing(account))
        return Author(self._name(attempt), account.vendor, account.name, capacity)


async def _save(path: Path, data: bytes) -> None:
    try:
        await asyncio.to_thread(write_atomically, path, data)
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror}.") from None

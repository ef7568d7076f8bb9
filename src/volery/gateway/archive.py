"""Every swarm under one home, as any process may read it."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain

import msgspec

from volery.host.locks import OwnerLock, is_held
from volery.host.paths import Home, SwarmFolder
from volery.records.children import Child, swarm_of
from volery.records.errors import StoreError, UsageError
from volery.records.suggest import nearest
from volery.records.swarms import Header, Summary, SwarmStatus
from volery.store.reading import SwarmReader

_LISTED_FAILURES = 20


class Archive:
    def __init__(self, home: Home) -> None:
        self.home = home

    def ids(self) -> list[str]:
        return [path.parent.name for path in self.home.swarms.glob("*/swarm.db")]

    def has(self, swarm_id: str) -> bool:
        with self.find(swarm_id) as reader:
            return reader is not None

    def require(self, swarm_id: str) -> SwarmFolder:
        with self.open(swarm_id):
            return self.home.swarm(swarm_id)

    @contextmanager
    def find(self, swarm_id: str) -> Iterator[SwarmReader | None]:
        database = self.home.swarm(swarm_id).database
        if not database.exists():
            yield None
            return
        with closing(SwarmReader(database)) as reader:
            yield None if reader.is_blank else reader

    @contextmanager
    def open(self, swarm_id: str) -> Iterator[SwarmReader]:
        with self.find(swarm_id) as reader:
            if not reader:
                hint = nearest(swarm_id, self.ids()) or " `volery ls` lists them."
                raise UsageError(f'There is no swarm "{swarm_id}".{hint}')
            yield reader

    def header(self, swarm_id: str) -> Header:
        with self.open(swarm_id) as reader:
            return reader.header()

    def summary(self, swarm_id: str, *, with_value: bool = True) -> Summary:
        # Before the read: an owner that leaves between the two has stored how it ended.
        is_owned = is_held(self.home.swarm(swarm_id).owner_lock)
        with self.open(swarm_id) as reader:
            summary = reader.summary()
            summary.value = reader.value() if with_value else None
        if summary.status is SwarmStatus.RUNNING and not is_owned:
            summary.status = SwarmStatus.INTERRUPTED
        return summary

    def child(self, run_id: str) -> Child:
        with self.open(swarm_of(run_id)) as reader:
            if child := reader.child_named(run_id):
                return child
        raise UsageError(f'There is no child "{run_id}".')

    def has_child(self, run_id: str) -> bool:
        with suppress(UsageError, StoreError), self.find(swarm_of(run_id)) as reader:
            return bool(reader and reader.child_named(run_id))
        return False

    def listing(self) -> tuple[list[Summary], list[StoreError]]:
        """The newest first and without values, and what is wrong with any that cannot be read."""
        summaries, problems = [], []
        for swarm_id in self.ids():
            try:
                summaries.append(self._listed(swarm_id))
            except StoreError as error:
                problems.append(error)
            except UsageError:
                continue  # it is being made, or was just pruned
        return sorted(summaries, key=lambda summary: -summary.created_at), problems

    def keep_listing(self, folder: SwarmFolder, summary: Summary) -> None:
        """For an owner as it leaves, so that a listing need not open the database."""
        with suppress(OSError):
            folder.listing.write_bytes(msgspec.json.encode(_brief(summary)))

    def finished_before(self, seconds_ago: float) -> list[str]:
        cutoff = time.time() - seconds_ago
        return [
            summary.id
            for summary in self.listing()[0]
            if summary.status.finished and (summary.halted_at or 0) <= cutoff
        ]

    def reason_to_keep(self, swarm_id: str) -> str | None:
        try:
            if not self.header(swarm_id).is_final:
                return f"it is unfinished. To give it up: volery stop {swarm_id}"
        except StoreError as error:
            return str(error)
        work = self.home.swarm(swarm_id).work
        if left := next(chain(work.glob("*/.git"), work.glob("*.leftovers-*/*")), None):
            return f"{left.parent} holds files that are on no branch. Move or delete that folder."
        return None

    async def delete(self, swarm_id: str) -> bool:
        """False if it is in use, or there is a reason to keep it."""
        folder = self.require(swarm_id)
        lock = OwnerLock(folder.owner_lock)
        if not await lock.acquire():
            return False
        try:
            if self.reason_to_keep(swarm_id):
                return False
            folder.database.unlink()  # first, so that a half-deleted swarm is no swarm
            shutil.rmtree(folder.path)
            return True
        finally:
            lock.release()

    def delete_unneeded_engines(self) -> None:
        from volery.scripts.engines.javascript import wasm

        needed: set[str] = set()
        with suppress(StoreError):  # a swarm that cannot be read may need any of them
            for swarm_id in self.ids():
                with suppress(UsageError), self.open(swarm_id) as reader:
                    needed |= reader.runtimes()
            wasm.discard_others(needed, self.home.runtimes, self.home.cache)

    def borrowers(self) -> dict[str, str]:
        """For each swarm whose results an unfinished one reuses, the id of that one."""
        found = {}
        for swarm_id in self.ids():
            with suppress(UsageError, StoreError), self.open(swarm_id) as reader:
                header = reader.header()
                if header.reuse and not header.is_final:
                    found[header.reuse] = swarm_id
        return found

    def _listed(self, swarm_id: str) -> Summary:
        try:
            kept = self.home.swarm(swarm_id).listing.read_bytes()
            return msgspec.json.decode(kept, type=Summary)
        except (OSError, ValueError):
            return _brief(self.summary(swarm_id, with_value=False))


def _brief(summary: Summary) -> Summary:
    failures, branches = summary.failures[:_LISTED_FAILURES], summary.branches[:_LISTED_FAILURES]
    return msgspec.structs.replace(summary, failures=failures, branches=branches)

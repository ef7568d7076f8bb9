"""Group commit: writes return at once, and many of them share one sync."""

import asyncio
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from volery.records.errors import StoreError
from volery.store.database import Row, explain, open_for_writing


class Commit:
    """One transaction. All that is written with no `await` between lands in the same one."""

    def __init__(self) -> None:
        self.statements: list[tuple[str, Iterable[Row]]] = []
        self.batches: defaultdict[str, list[Row]] = defaultdict(list)
        """Rows by their statement. They are written after all of `statements`."""
        self.followers: list[Callable[[], None]] = []
        self.has_landed = False
        self._failure: StoreError | None = None
        self._waiters: list[asyncio.Future[None]] = []

    async def wait(self) -> None:
        if not self.has_landed:
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            await waiter
        if self._failure:
            raise self._failure

    def land(self, failure: StoreError | None) -> None:
        self.has_landed, self._failure = True, failure
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        followers = [] if failure else self.followers
        # Free the rows, since a child that queues holds on to the commit of its spawn.
        self.statements, self.followers, self._waiters = [], [], []
        self.batches.clear()
        for follower in followers:
            follower()


class Writer:
    """Keeps writes in order, and commits all that gathered while the last commit was syncing.

    It runs on callbacks, since `asyncio.run` cancels every task as a program exits.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection = open_for_writing(path)
        self._thread = ThreadPoolExecutor(1, "volery-commit")
        self._next = Commit()
        self._is_flushing = False
        self.latest = Commit()
        """The commit that holds the last write so far."""
        self.latest.land(None)
        self.failure: StoreError | None = None
        self.on_failure: Callable[[StoreError], None] = lambda _: None

    def write(self, sql: str, *parameters: object) -> None:
        self.write_rows(sql, [parameters])

    def write_rows(self, sql: str, rows: Iterable[Row]) -> None:
        """`rows` is read only as the commit begins."""
        self._gather().statements.append((sql, rows))

    def add(self, sql: str, *parameters: object) -> None:
        """A quicker `write`, for a table that no other statement changes."""
        self._gather().batches[sql].append(parameters)

    def after_commit(self, follower: Callable[[], None]) -> None:
        self._gather().followers.append(follower)

    async def close(self) -> None:
        while self._is_flushing:
            with suppress(StoreError):
                await self.latest.wait()
        self._connection.close()
        self._thread.shutdown()

    def _gather(self) -> Commit:
        self.latest = self._next
        if not self._is_flushing:
            self._flush_soon()
        return self._next

    def _flush_soon(self) -> None:
        self._is_flushing = True
        soon = asyncio.get_running_loop().call_soon
        # Three turns, so that a script's call, its spawn and the child's start all join in.
        soon(soon, soon, self._flush)

    def _flush(self) -> None:
        commit, self._next = self._next, Commit()
        if self.failure:  # after one lost commit, a later one could claim work never stored
            self._land(commit, None)
            return
        try:
            # Statements are quick, and on a thread each would queue for the GIL. The sync is not.
            self._connection.execute("BEGIN IMMEDIATE")
            for sql, rows in (*commit.statements, *commit.batches.items()):
                self._connection.executemany(sql, rows)
        except (sqlite3.Error, UnicodeError, OverflowError) as error:
            self._land(commit, error)
            return
        sync = asyncio.get_running_loop().run_in_executor(self._thread, self._connection.commit)
        sync.add_done_callback(lambda _: self._land(commit, sync.exception()))

    def _land(self, commit: Commit, error: BaseException | None) -> None:
        self._is_flushing = False
        if self.latest is self._next:
            self._flush_soon()
        if error:
            self.failure = explain(error, self._path)
            self.on_failure(self.failure)
        commit.land(self.failure)

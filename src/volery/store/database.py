"""One SQLite file: opened, migrated, read, and written by group commit."""

import asyncio
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from volery.records.errors import StoreError

T = TypeVar("T")
Row = tuple[Any, ...]

_MIGRATIONS = Path(__file__).with_name("migrations")


class Reader:
    """Sees what is committed. Any number of processes may read at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._connection = sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)
        except sqlite3.Error as error:
            raise _explain(error, path) from None
        try:
            _check_version(self.value("PRAGMA user_version"), path)
        except StoreError:
            self.close()
            raise

    def rows(self, sql: str, *parameters: object) -> Iterator[Row]:
        try:
            # `yield from` would close the cursor, which fails once the connection is closed.
            for row in self._connection.execute(sql, parameters):  # noqa: UP028
                yield row
        except sqlite3.Error as error:
            raise _explain(error, self.path) from None

    def value(self, sql: str, *parameters: object) -> Any:
        rows = list(self.rows(sql, *parameters))
        return rows[0][0] if rows else None

    def records(self, kind: type[T], sql: str, *parameters: object) -> Iterator[T]:
        return (self.decode(kind, row[0]) for row in self.rows(sql, *parameters))

    def record(self, kind: type[T], sql: str, *parameters: object) -> T | None:
        stored = self.value(sql, *parameters)
        return None if stored is None else self.decode(kind, stored)

    def decode(self, kind: type[T], stored: bytes) -> T:
        try:
            return _decoder(kind).decode(stored)  # type: ignore[no-any-return,arg-type]
        except ValueError as error:
            raise _explain(error, self.path) from None

    def close(self) -> None:
        self._connection.close()


class Commit:
    """One transaction. All that is written with no `await` between lands in the same one."""

    def __init__(self) -> None:
        self.statements: list[tuple[str, Iterable[Row]]] = []
        self.batches: defaultdict[str, list[Row]] = defaultdict(list)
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
        # A child that queues holds on to the commit of its spawn.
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
        self._connection = _open_for_writing(path)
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
            self.failure = _explain(error, self._path)
            self.on_failure(self.failure)
        commit.land(self.failure)


def _open_for_writing(path: Path) -> sqlite3.Connection:
    try:
        path.touch(mode=0o600)
        connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    except (sqlite3.Error, OSError) as error:
        raise _explain(error, path) from None
    try:
        [(version,)] = connection.execute("PRAGMA user_version")
        _check_version(version, path)
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
        )
        for number, migration in enumerate(_migrations()[version:], version + 1):
            sql = migration.read_text()
            connection.executescript(f"BEGIN; {sql}; PRAGMA user_version = {number}; COMMIT;")
    except (sqlite3.Error, StoreError) as error:
        connection.close()
        raise _explain(error, path) from None
    return connection


@cache
def _migrations() -> list[Path]:
    return sorted(_MIGRATIONS.glob("*.sql"))


@cache
def _decoder(kind: type) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind)


def _check_version(version: int, path: Path) -> None:
    if version > len(_migrations()):
        raise StoreError(f"A newer Volery wrote {path}. Upgrade Volery to open it.")


def _explain(error: BaseException, path: Path) -> StoreError:
    if isinstance(error, StoreError):
        return error
    code = getattr(error, "sqlite_errorname", "")
    if isinstance(error, OSError) or code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return StoreError(
            f"Cannot write {path}: {error}. The disk may be full. "
            "What was committed is safe: make room, then resume."
        )
    if isinstance(error, msgspec.DecodeError) or code in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
        return StoreError(f"The database {path} is damaged: {error}. Restore it from a backup.")
    if code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
        return StoreError(f"Cannot open {path}: {error}. Even a reader must write to its folder.")
    return StoreError(f"Cannot use the database {path}: {error}")

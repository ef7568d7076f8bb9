"""One SQLite file: opened, migrated and read."""

import sqlite3
from collections.abc import Iterator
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
            raise explain(error, path) from None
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
            raise explain(error, self.path) from None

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
            raise explain(error, self.path) from None

    def close(self) -> None:
        self._connection.close()


def open_for_writing(path: Path) -> sqlite3.Connection:
    try:
        path.touch(mode=0o600)
        connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    except (sqlite3.Error, OSError) as error:
        raise explain(error, path) from None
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
        raise explain(error, path) from None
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


def explain(error: BaseException, path: Path) -> StoreError:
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

"""The one small database that all processes write: what accounts have spent, and their leases."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from volery.records.capacity import Lease, Tally
from volery.records.errors import StoreError

_VERSION = 1
_TABLES = (
    "CREATE TABLE tallies (account TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID",
    "CREATE TABLE leases (account TEXT, lock TEXT, holder TEXT, record BLOB NOT NULL, "
    "PRIMARY KEY (account, lock, holder)) WITHOUT ROWID",
    f"PRAGMA user_version = {_VERSION}",
)
_PATIENCE_SECONDS = 30


class SharedStore:
    """Everything happens in a `transaction`, and those are brief, so they block."""

    def __init__(self, path: Path) -> None:
        """Two processes must not open it at the same moment: SQLite may then fail to set WAL."""
        self._path = path
        with self._explained():
            self._db = sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def tallies(self) -> dict[str, Tally]:
        rows = self._db.execute("SELECT account, record FROM tallies")
        return {account: msgspec.json.decode(record, type=Tally) for account, record in rows}

    def save_tally(self, account: str, tally: Tally) -> None:
        self._db.execute(
            "REPLACE INTO tallies VALUES (?, ?)", (account, msgspec.json.encode(tally))
        )

    def leases(self) -> list[Lease]:
        rows = self._db.execute("SELECT record FROM leases")
        return [msgspec.json.decode(record, type=Lease) for (record,) in rows]

    def save_lease(self, lease: Lease) -> None:
        row = (*_key(lease), msgspec.json.encode(lease))
        self._db.execute("REPLACE INTO leases VALUES (?, ?, ?, ?)", row)

    def delete_lease(self, lease: Lease) -> None:
        self._db.execute(
            "DELETE FROM leases WHERE (account, lock, holder) = (?, ?, ?)", _key(lease)
        )

    def close(self) -> None:
        self._db.close()

    def _prepare(self) -> None:
        # With no sync at each commit, a power cut may lose the last counts. A kill loses none.
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        with self.transaction():
            [(version,)] = self._db.execute("PRAGMA user_version")
            if version > _VERSION:
                raise StoreError(f"A newer Volery wrote {self._path}. Upgrade Volery to open it.")
            for statement in () if version else _TABLES:
                self._db.execute(statement)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise StoreError(
                f"Cannot use the database of accounts, {self._path}: {error}"
            ) from None


def _key(lease: Lease) -> tuple[str, str, str]:
    return lease.account, lease.lock or "", lease.holder

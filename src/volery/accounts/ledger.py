"""One process's view of the shared database, which is opened only when it is first needed."""

import asyncio
import fcntl
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from volery.accounts.capacity import charged
from volery.host.locks import is_held
from volery.host.paths import Home
from volery.records.capacity import Lease, Reading, Tally
from volery.records.errors import StoreError
from volery.records.messages import Usage
from volery.store.shared import SharedStore

SYNC_SECONDS = 0.05
"""In a burst, the counts of this long share one transaction."""
_BLANK = Tally()


class Ledger:
    """Accounts go by their `key` here."""

    def __init__(self, home: Home, lock: Path | None = None) -> None:
        """`lock` is held for as long as the leases of `share` and `take` may last."""
        self._home, self._lock = home, str(lock) if lock else None
        self._path = home.path / "shared.db"
        self._store: SharedStore | None = None
        self._tallies: dict[str, Tally] = {}
        self._leases: list[Lease] = []
        """Without its own shared ones."""
        self._shared: Counter[str] = Counter()
        self._unsaved_shares: set[str] = set()
        self._unsaved_usage: dict[str, Usage] = {}
        self._synced_at = -math.inf
        self._timer: asyncio.TimerHandle | None = None

    def exists(self) -> bool:
        return self._path.exists()

    def tally(self, account: str) -> Tally:
        if time.monotonic() - self._synced_at > SYNC_SECONDS:
            self.sync()
        return self._tallies.get(account) or _BLANK

    def current(self, account: str) -> Tally:
        """With what this process has spent since the last sync."""
        tally = self.tally(account)
        usage = self._unsaved_usage.get(account)
        return charged(tally, usage, time.time()) if usage else tally

    def leases(self, account: str) -> int:
        others = [lease.count for lease in self._leases if lease.account == account]
        return sum(others) + self._shared[account]

    def writer(self, account: str) -> Lease | None:
        return next((one for one in self._leases if one.account == account and one.exclusive), None)

    def is_own(self, lease: Lease) -> bool:
        return lease.lock is not None and lease.lock == self._lock

    def spend(self, account: str, usage: Usage) -> None:
        self._unsaved_usage[account] = self._unsaved_usage.get(account, Usage()) + usage
        self._sync_soon()

    def note(self, account: str, reading: Reading | None) -> None:
        with self._transaction() as store:
            meters = self._tallies.get(account, _BLANK).meters
            tally = self._tallies[account] = Tally(meters, reading, time.time())
            store.save_tally(account, tally)

    def share(self, account: str, change: int) -> None:
        """Shared leases never conflict, so they are only counted."""
        self._shared[account] += change
        self._unsaved_shares.add(account)
        self._sync_soon()

    def take(
        self, account: str, holder: str, *, exclusive: bool, seconds: float | None = None
    ) -> Lease:
        """Returns the new lease, or else the one that is in its way. A holder renews its own."""
        with self._transaction() as store:
            writer = self.writer(account)
            if exclusive and writer and (writer.holder, writer.lock) != (holder, self._lock):
                return writer
            expiry = seconds and time.time() + seconds
            lease = Lease(account, holder, exclusive, lock=self._lock, expires_at=expiry)
            store.save_lease(lease)
            self._leases.append(lease)
            return lease

    def release(self, account: str, holder: str) -> bool:
        with self._transaction() as store:
            for lease in self._leases:
                if (lease.account, lease.holder, lease.lock) == (account, holder, self._lock):
                    self._leases.remove(lease)
                    store.delete_lease(lease)
                    return True
            return False

    def sync(self) -> None:
        with self._transaction():
            pass

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._sync_unasked()
        if self._store:
            self._store.close()

    def _sync_soon(self) -> None:
        if not self._timer:
            delay = max(0, self._synced_at + SYNC_SECONDS - time.monotonic())
            self._timer = asyncio.get_running_loop().call_later(delay, self._sync_unasked)

    def _sync_unasked(self) -> None:
        self._timer = None
        with suppress(StoreError):  # the counts are kept, and whoever asks next hears of it
            self.sync()

    @contextmanager
    def _transaction(self) -> Iterator[SharedStore]:
        """It begins by bringing the database and this view up to date with each other."""
        store, now = self._store or self._open(), time.time()
        with store.transaction():
            self._tallies = store.tallies()
            for account, usage in self._unsaved_usage.items():
                self._tallies[account] = charged(self._tallies.get(account, _BLANK), usage, now)
                store.save_tally(account, self._tallies[account])
            for account in self._unsaved_shares:
                count = self._shared[account]
                store.save_lease(Lease(account, "", count=count, lock=self._lock))
            self._leases = []
            for lease in store.leases():
                if not self._lasts(lease, now):
                    store.delete_lease(lease)
                elif lease.exclusive or not self.is_own(lease):
                    self._leases.append(lease)
            yield store
        self._unsaved_usage.clear()
        self._unsaved_shares.clear()
        self._synced_at = time.monotonic()
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _lasts(self, lease: Lease, now: float) -> bool:
        is_due = lease.count > 0 and now < (lease.expires_at or math.inf)
        return is_due and (not lease.lock or self.is_own(lease) or is_held(Path(lease.lock)))

    def _open(self) -> SharedStore:
        self._home.make(self._home.path)
        with self._path.with_suffix(".lock").open("ab") as door:
            fcntl.flock(door, fcntl.LOCK_EX)
            self._store = store = SharedStore(self._path)
        with store.transaction():
            for lease in filter(self.is_own, store.leases()):  # left by the swarm's last owner
                store.delete_lease(lease)
        return store

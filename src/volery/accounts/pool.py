"""The accounts that one swarm may use: how each stands, and whether it has room."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from volery.accounts.capacity import FRESH_SECONDS, caps_from, metered, standing_of, thresholds_from
from volery.accounts.directory import Account, Directory, provider_of
from volery.accounts.ledger import Ledger
from volery.records.capacity import Reading, Refusal, Standing, Tally, Verdict, Window
from volery.records.errors import ModelError, UsageError
from volery.records.messages import Usage

_FALSE_RESETS = 3
"""An account that refuses again at so many of its stated resets in a row has no known one."""
_RECHECK_SECONDS = 1
_UNTRACKED = Tally()


class Pool:
    def __init__(
        self, directory: Directory, names: Sequence[str], ledger: Ledger, environ: Mapping[str, str]
    ) -> None:
        self.directory, self.ledger = directory, ledger
        self._names = names
        self.thresholds, self.caps = thresholds_from(environ), caps_from(environ)
        self.verdicts: dict[str, Verdict] = {}
        """The last that the swarm was told of."""
        self.announced: float | None = None
        """The reset that the swarm last said it would sleep until."""
        # Only a refusal at first hand stops requests, so that a resume always tries once.
        self._refusals: dict[str, tuple[Refusal, float]] = {}
        self._refused_in_a_row: Counter[str] = Counter()
        self._measured: dict[str, tuple[Tally, float | None, Standing]] = {}
        self._released = asyncio.Event()

    @cached_property
    def accounts(self) -> list[Account]:
        """Empty where the operator named no pool. Raises UsageError, so a stop never asks."""
        return list(dict.fromkeys(map(self.directory.named, self._names)))

    def serving(self, model: str) -> list[Account]:
        """The accounts that may pay for a model that was asked for by name."""
        if not self.accounts:
            return [self.directory.paying_for(model)]
        same = [one for one in self.accounts if provider_of(one.model) == provider_of(model)]
        if not same:
            names = ", ".join(f"{one.name} ({one.model})" for one in self.accounts)
            raise UsageError(f"No account of the pool serves {model}. It has {names}.")
        return [replace(one, model=model) for one in same]

    # Capacity

    def standing(self, account: Account) -> Standing:
        standing = self._measure(account)
        standing.leases = self.ledger.leases(account.key)
        return standing

    def refusal(self, account: Account) -> Refusal | None:
        refusal, retry_at = self._refusals.get(account.key, (None, 0))
        return refusal if refusal and time.time() < retry_at else None

    def stoppage(self, account: Account) -> Refusal | None:
        """Why it can take no request now: its vendor's refusal, or a declared limit."""
        refusal = self.refusal(account)
        if refusal or not account.limits or self._measure(account).headroom_pct:
            return refusal
        shares = metered(account, self.ledger.current(account.key), time.time())
        spent = [(share.resets_at, share.window) for share in shares if share.free <= 0]
        if not spent:
            return None
        resets_at, window = max(spent)
        message = f"it has spent its limit for the {window}"
        return Refusal(account.name, account.vendor, message, resets_at)

    def spend(self, account: Account, usage: Usage) -> None:
        if self._refused_in_a_row and not self.refusal(account):
            del self._refused_in_a_row[account.key]
        if account.is_tracked:
            self.ledger.spend(account.key, usage)
            self._measured.pop(account.key, None)
            reading = self._tally(account).reading
            if reading and reading.refused and not self.refusal(account):
                self.ledger.note(account.key, None)  # it answers again

    def report(self, account: Account, reading: Reading) -> None:
        # A reply that was in flight must not paper over a refusal.
        if account.is_tracked and not self.refusal(account):
            self.ledger.note(account.key, reading)

    def refuse(self, account: Account, error: ModelError) -> Refusal:
        if known := self.refusal(account):
            return known
        now, reading = time.time(), self._tally(account).reading or Reading()
        full = [w for w in reading.windows if w.used_pct >= 100 and (w.resets_at or 0) > now]
        window = max(full, key=lambda w: w.resets_at or 0, default=Window("usage_limit", 100))
        resets_at = now + max(error.retry_after, 1) if error.retry_after else window.resets_at
        self._refused_in_a_row[account.key] += 1
        if self._refused_in_a_row[account.key] > _FALSE_RESETS:
            resets_at = None
        self.report(account, Reading((Window(window.name, 100, resets_at),), refused=True))
        refusal = Refusal(account.name, account.vendor, str(error), resets_at)
        self._refusals[account.key] = refusal, resets_at or now + FRESH_SECONDS
        return refusal

    def _measure(self, account: Account) -> Standing:
        """A burst of children shares one figure, until the account spends or the ledger syncs."""
        tally, cap = self._tally(account), self.caps.get(account.name.casefold())
        known = self._measured.get(account.key)
        if known and known[0] is tally and known[1] == cap and known[2].name == account.name:
            return known[2]
        current = self.ledger.current(account.key) if account.is_tracked else tally
        standing = standing_of(account, current, cap, self.thresholds, time.time())
        self._measured[account.key] = tally, cap, standing
        return standing

    def _tally(self, account: Account) -> Tally:
        return self.ledger.tally(account.key) if account.is_tracked else _UNTRACKED

    # Leases

    def lease(self, account: Account, holder: str, *, exclusive: bool) -> bool:
        if exclusive:
            writer = self.ledger.writer(account.key)
            if writer and self.ledger.is_own(writer):  # a sibling has it
                return False
            return self.ledger.is_own(self.ledger.take(account.key, holder, exclusive=True))
        if account.is_tracked:
            self.ledger.share(account.key, 1)
        return True

    def release(self, account: Account, holder: str, *, exclusive: bool) -> None:
        if exclusive:
            self._released.set()
            self._released = asyncio.Event()
            self.ledger.release(account.key, holder)
        elif account.is_tracked:
            self.ledger.share(account.key, -1)

    async def until_released(self, accounts: Sequence[Account], seconds: float | None) -> None:
        """Returns when one of them may have lost its writer, or after `seconds`."""
        released, writers = self._released, [self.ledger.writer(one.key) for one in accounts]
        if not all(writers):
            return
        if not all(writer and self.ledger.is_own(writer) for writer in writers):
            seconds = _RECHECK_SECONDS  # another process sends no word, least of all as it dies
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await released.wait()

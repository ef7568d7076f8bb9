"""One child's hold on accounts: picking, leasing, and waiting when none has room."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from volery.accounts.directory import Account
from volery.accounts.picking import Wish, barred_by, ranked
from volery.records.capacity import Refusal, Standing, Verdict
from volery.records.errors import Refused
from volery.records.events import Measured, Sleeping

if TYPE_CHECKING:
    from volery.swarm.runs import Run

WAIT_FOR_RESET_SECONDS = 12 * 3_600
_LONGEST_NAP = 60
"""The loop's clock stands still while the machine is suspended, and a reset does not."""


class Tenancy:
    def __init__(self, run: "Run", accounts: Sequence[Account], *, writes: bool) -> None:
        self._run, self._pool = run, run.swarm.services.runners.pool
        self._accounts, self._writes = accounts, writes
        self._leased: dict[str, Account] = {}

    def standing(self, account: Account) -> Standing:
        standing, verdicts = self._pool.standing(account), self._pool.verdicts
        if verdicts.get(account.name, Verdict.UNKNOWN) is not standing.verdict:
            verdicts[account.name] = standing.verdict
            self._run.swarm.log.emit(
                Measured(account.name, standing.verdict, standing.headroom_pct)
            )
        return standing

    def stoppage(self, account: Account) -> Refusal | None:
        """Why this child may not use it now."""
        refusals = self._run.child.refusals
        barred = refusals and barred_by(refusals, account.name, account.vendor, time.time())
        return barred or self._pool.stoppage(account)

    def keep_off_siblings(self, refusal: Refusal) -> None:
        child = self._run.child
        child.refusals = (*(r for r in child.refusals if r.vendor != refusal.vendor), refusal)
        self._run.save()

    async def take(self, name: str | None) -> Account:
        """The account of this name, in whatever state, or else the best that has room."""
        first, *others = self._accounts
        if not (others or first.is_tracked or self.stoppage(first) or self._run.role.wish().among):
            return first  # nothing to pick or to lease
        account = next((one for one in self._accounts if one.name == name), None)
        if account is None:
            return await self.find()
        while not self._lease(account):
            await self._wait([account], None)
        return account

    async def find(self, current: Account | None = None, *, stay: bool = False) -> Account:
        """Lease the best account that has room, as soon as one has. Raises Paused."""
        while True:
            wish = self._wish(current, stay=stay)
            stoppages = [(one, self.stoppage(one)) for one in self._eligible(wish)]
            roomy = [one for one, stoppage in stoppages if not stoppage]
            if account := self._lease_best(roomy, wish):
                return account
            await self._wait_for_room(roomy, [stoppage for _, stoppage in stoppages if stoppage])

    def reserve_other(self, current: Account, is_better: Callable[[Standing], bool]) -> bool:
        """Whether there is somewhere better to go. If so, it is leased."""
        wish = self._wish(current, stay=False)
        others = [
            one
            for one in self._eligible(wish)
            if one.key != current.key and not self.stoppage(one) and is_better(self.standing(one))
        ]
        return self._lease_best(others, wish) is not None

    def release(self, *, but: Account | None = None) -> None:
        for key in [key for key in self._leased if not but or key != but.key]:
            account = self._leased.pop(key)
            self._pool.release(account, self._run.child.run_id, exclusive=self._is_sole(account))

    def _wish(self, current: Account | None, *, stay: bool) -> Wish:
        wish = self._run.role.wish()
        if current is None:
            return wish
        reserved = [one.name for one in self._leased.values() if one is not current]
        return replace(
            wish,
            exclude=[name for name in wish.exclude if not stay or name != current.name],
            prefer=[*([current.name] if stay else []), *reserved, *wish.prefer],
            shun=None if stay else current.name,
            shun_vendors=wish.shun_vendors or [current.vendor],
        )

    def _eligible(self, wish: Wish) -> Sequence[Account]:
        accounts = self._accounts
        if wish.among and not (accounts := [one for one in accounts if one.name in wish.among]):
            raise Refused(f"None of the accounts {', '.join(wish.among)} can run it.")
        return [one for one in accounts if one.name not in wish.exclude] or accounts

    def _lease_best(self, accounts: list[Account], wish: Wish) -> Account | None:
        if len(accounts) > 1:
            by_name = {one.name: one for one in accounts}
            accounts = [by_name[one.name] for one in ranked(map(self.standing, accounts), wish)]
        return next(filter(self._lease, accounts), None)

    def _lease(self, account: Account) -> bool:
        holder, exclusive = self._run.child.run_id, self._is_sole(account)
        if account.key in self._leased or self._pool.lease(account, holder, exclusive=exclusive):
            self._leased[account.key] = account
        return account.key in self._leased

    def _is_sole(self, account: Account) -> bool:
        return self._writes and account.has_one_writer

    async def _wait_for_room(self, busy: list[Account], stoppages: list[Refusal]) -> None:
        first = min(stoppages, key=lambda one: one.resets_at or math.inf, default=None)
        if busy or not first:
            await self._wait(busy, first.resets_at if first else None)
            return
        swarm = self._run.swarm
        reason = f"The account {first.account} has no room: {first.message.rstrip('.')}."
        if first.resets_at is None:
            raise self._run.role.stuck(reason)
        seconds, patience = first.resets_at - time.time(), swarm.header.grant.wait_for_reset
        when = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(first.resets_at))
        if seconds > (WAIT_FOR_RESET_SECONDS if patience is None else patience):
            remedy = f"--wait-for-reset {math.ceil(seconds / 3_600)}h"
            raise self._run.role.stuck(f"{reason} The earliest reset is at {when}.", remedy)
        if self._pool.announced != first.resets_at:
            self._pool.announced = first.resets_at
            swarm.log.emit(Sleeping(first.resets_at, reason))
            swarm.log.notice(f"{reason} Sleeping until it resets, at {when}.")
        await self._wait([], first.resets_at)

    async def _wait(self, busy: list[Account], until: float | None) -> None:
        self.release()
        async with self._run.waiting():
            if busy:
                await self._pool.until_released(busy, until and until - time.time())
            while not busy and until and (seconds := until - time.time()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(min(seconds, _LONGEST_NAP))

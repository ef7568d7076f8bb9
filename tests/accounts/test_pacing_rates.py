"""How much of a provider's limit a swarm gets, and at the price of how many refusals."""

import asyncio
import math
import random

import pytest

from tests.support.clock import now, run
from volery.accounts.pacing import Pacer
from volery.models.protocol import Reply
from volery.records.errors import Fault, ModelError
from volery.records.messages import AssistantMessage, RateHint, Usage

ONE_WAY = 0.02


class Provider:
    """With no limit. A subclass says how long a request that arrives now would have to wait."""

    def __init__(self, limit, *, headers=False, latency=1.0, period=60):
        self.limit, self.headers, self.latency, self.period = limit, headers, latency, period
        self.accepted = []
        self.busy = self.peak = self.refusals = 0
        self.random = random.Random(1)

    def wait(self):
        return 0

    def hint(self):
        return None

    def take(self):
        self.accepted.append(now())

    async def send(self):
        await asyncio.sleep(ONE_WAY)
        if (wait := self.wait()) > 0:
            self.refusals += 1
            await asyncio.sleep(ONE_WAY)
            raise ModelError(
                "slow down", Fault.THROTTLED, math.ceil(wait) if self.headers else None
            )
        return await self.serve()

    async def serve(self):
        self.take()
        hint = self.hint() if self.headers else None
        self.busy += 1
        self.peak = max(self.peak, self.busy)
        await asyncio.sleep(self.latency * self.random.uniform(0.5, 1.5))
        self.busy -= 1
        return Reply(AssistantMessage("ok"), Usage(), hint)


class Seats(Provider):
    def wait(self):
        return 1 if self.busy >= self.limit else 0


class Window(Provider):
    def wait(self):
        hint = self.hint()
        return 0 if hint.remaining_requests > 0 else max(hint.reset_seconds, 0.001)


class FixedWindow(Window):
    def hint(self):
        began = now() - (now() + self.period / 3) % self.period
        used = sum(at >= began for at in self.accepted)
        return RateHint(self.limit - used, began + self.period - now())


class SlidingWindow(Window):
    def hint(self):
        used = [at for at in self.accepted if at > now() - self.period]
        return RateHint(self.limit - len(used), min(used, default=now()) + self.period - now())


class Bucket(Provider):
    full_at = 0.0

    @property
    def size(self):
        return self.limit

    def wait(self):
        return self.full_at - now() - (self.size - 1) * self.period / self.limit

    def take(self):
        self.full_at = max(self.full_at, now()) + self.period / self.limit

    def hint(self):
        refill = self.full_at - now()
        return RateHint(int(self.size - refill * self.limit / self.period), refill)


class SmallBucket(Bucket):
    size = 3


async def swarm(provider, *, requests=100, callers=32, processes=1, seed=0):
    """Returns the seconds that it took."""

    async def caller(pacer, jobs):
        for _ in jobs:
            await pacer.request(provider.send, lambda reason: None)

    began = now()
    async with asyncio.TaskGroup() as group:
        for process in range(processes):
            pacer = Pacer(random.Random(seed * processes + process))
            jobs = iter(range(requests // processes))
            for _ in range(callers // processes):
                group.create_task(caller(pacer, jobs))
    return now() - began


async def best_possible(provider, requests=100):
    """The seconds taken by a client that sees the provider's counters."""
    async with asyncio.TaskGroup() as group:
        for _ in range(requests):
            while provider.wait() > 0 or provider.busy >= 32:  # noqa: ASYNC110
                await asyncio.sleep(max(provider.wait() * (type(provider) is not Seats), ONE_WAY))
            group.create_task(provider.serve())
            await asyncio.sleep(ONE_WAY if type(provider) is Seats else 0)
    return now()


def measure(kind, limit, *, processes=1, requests=100, seed=0, **traits):
    provider = kind(limit, **traits)
    took = run(swarm(provider, processes=processes, requests=requests, seed=seed))
    return run(best_possible(kind(limit, **traits), requests)) / took, provider.refusals


@pytest.mark.parametrize("headers", [False, True])
@pytest.mark.parametrize("latency", [1, 20])
def test_two_seats_are_kept_full(latency, headers):
    share, refusals = measure(Seats, 2, latency=latency, headers=headers)
    assert share >= 0.9
    assert refusals < 60


@pytest.mark.parametrize("headers", [False, True])
@pytest.mark.parametrize("limit", [15, 20, 30])
@pytest.mark.parametrize("kind", [FixedWindow, SlidingWindow, Bucket, SmallBucket])
def test_a_per_minute_limit_is_used_up(kind, limit, headers):
    share, refusals = measure(kind, limit, headers=headers)
    assert share >= 0.9
    assert refusals < 60


@pytest.mark.parametrize("headers", [False, True])
@pytest.mark.parametrize(
    ("kind", "limit"), [(Seats, 8), (FixedWindow, 40), (SlidingWindow, 40), (Bucket, 40)]
)
def test_processes_that_share_a_limit_all_finish(kind, limit, headers):
    share, refusals = measure(kind, limit, headers=headers, processes=4, requests=400)
    assert share >= 0.7
    assert refusals < 240


@pytest.mark.parametrize("kind", [Seats, Bucket])
def test_the_pace_climbs_back_when_the_limit_is_lifted(kind):
    async def scenario():
        provider = kind(10)
        asyncio.get_running_loop().call_later(30, setattr, provider, "wait", lambda: 0)
        await swarm(provider, requests=1000)
        return provider.peak

    assert run(scenario()) == 32

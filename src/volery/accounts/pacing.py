"""The queue of requests to one account: when each may start, and when to give up."""

import asyncio
import random
from collections import deque
from collections.abc import Callable

from volery.accounts.limits import Limits
from volery.accounts.retries import Setbacks, patience
from volery.models.protocol import Reply, Send
from volery.records.errors import Fault, ModelError

LONGEST_WAIT = 300.0
"""A provider that asks for more seconds than this has a spent quota, not a rate limit."""


class Pacer:
    """Admits and retries every request that this process sends to one account."""

    def __init__(self, jitter: random.Random | None = None) -> None:
        self._jitter = jitter or random.Random()
        self._limits = Limits(self._jitter)
        self._queue: deque[asyncio.Future[ModelError | None]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._in_flight = 0
        self._first_tries = 0
        self._answers = 0
        self._refusals = 0
        self._answers_at_latest_trouble = 0
        self._refused_since: float | None = None

    async def request(
        self, send: Send, on_wait: Callable[[str], None], probe: Send | None = None
    ) -> Reply:
        """Call `send` until it is answered, or until waiting longer makes no sense.

        Giving up raises REQUEST if the provider serves others, else UNAVAILABLE. A request with
        no others beside it, as in a chain, can only be judged by `probe`: a tiny request, sent
        once before the provider is called unavailable.
        """
        clock = asyncio.get_running_loop().time
        setbacks: Setbacks | None = None
        probed = False
        while True:
            if not self._queue and self._has_seat() and self._limits.next_start <= clock():
                self._start(clock())
            else:
                await self._wait_for_turn(on_wait)
            sent, first_try, answers = clock(), setbacks is None, self._answers
            self._first_tries += first_try
            try:
                reply = await send()
            except ModelError as failure:
                if failure.fault not in (Fault.THROTTLED, Fault.TRANSIENT):
                    raise
                error = failure
                if setbacks is None:
                    setbacks = Setbacks(answers, silent_since=sent)
                    self._answers_at_latest_trouble = max(self._answers_at_latest_trouble, answers)
                delay = self._note_failure(error, setbacks, sent, clock())
            else:
                self._answers += 1
                self._refused_since = None
                self._limits.answered(sent, reply.rate)
                return reply
            finally:
                self._first_tries -= first_try
                self._release()
            if setbacks.singled_out or probed:
                raise _blame_request(error, setbacks)
            if self._out_of_patience(setbacks, clock()):
                if probe and await _is_answered(probe):
                    # One more try, as the provider may have come back this very moment.
                    probed = True
                elif not probe and self._outlasted_by_others(error):
                    raise _blame_request(error, setbacks)
                else:
                    raise self._give_up(f"the provider stays unavailable: {error}")
            on_wait(f"trying again: {error}")
            await asyncio.sleep(delay)

    def _note_failure(
        self, error: ModelError, setbacks: Setbacks, sent: float, now: float
    ) -> float:
        """Returns how long this request waits before it queues again."""
        asked = error.retry_after or 0.0
        if asked > LONGEST_WAIT:
            fault = Fault.QUOTA if error.fault is Fault.THROTTLED else Fault.UNAVAILABLE
            raise self._give_up(str(error), fault, asked)
        refused = error.fault is Fault.THROTTLED
        setbacks.add(refused=refused, answers=self._answers, refusals=self._refusals, now=now)
        if refused and not setbacks.suspect:
            self._refusals += 1
            self._limits.refused(sent, now, self._in_flight - 1, error.retry_after)
            if self._refused_since is None:
                self._refused_since = now
            return asked
        return max(asked, setbacks.delay * self._jitter.uniform(0.5, 1))

    def _out_of_patience(self, setbacks: Setbacks, now: float) -> bool:
        if self._first_tries:  # a slow answer may yet show that the provider is up
            return False
        refused_for = 0 if self._refused_since is None else now - self._refused_since
        return setbacks.exhausted(now) or refused_for >= patience(self._answers)

    def _outlasted_by_others(self, error: ModelError) -> bool:
        """The last children of a swarm: all that fail now failed while others were answered."""
        return error.fault is Fault.TRANSIENT and self._answers > self._answers_at_latest_trouble

    def _give_up(
        self, message: str, fault: Fault = Fault.UNAVAILABLE, retry_after: float | None = None
    ) -> ModelError:
        """Tell the whole queue, and meet whoever comes later with an open mind."""
        while self._queue:
            if not (turn := self._queue.popleft()).done():
                turn.set_result(ModelError(message, fault, retry_after))
        self._limits, self._refused_since = Limits(self._jitter), None
        return ModelError(message, fault, retry_after)

    def _has_seat(self) -> bool:
        return self._in_flight + 1 <= self._limits.width

    def _start(self, now: float) -> None:
        self._in_flight += 1
        self._limits.started(now)

    def _release(self) -> None:
        self._in_flight -= 1
        if self._queue:
            self._admit()

    async def _wait_for_turn(self, on_wait: Callable[[str], None]) -> None:
        on_wait("waiting for the provider's rate limit")
        turn: asyncio.Future[ModelError | None] = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        self._admit()
        try:
            error = await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and turn.result() is None:
                self._release()
            raise
        if error:
            raise error

    def _admit(self) -> None:
        loop = asyncio.get_running_loop()
        if self._timer:
            self._timer.cancel()
        while self._queue and self._has_seat():
            # Timers are only as fine as a millisecond.
            if (wait := self._limits.next_start - loop.time()) > 0.0005:
                self._timer = loop.call_later(wait, self._admit)
                return
            if not (turn := self._queue.popleft()).done():
                self._start(loop.time())
                turn.set_result(None)


def _blame_request(error: ModelError, setbacks: Setbacks) -> ModelError:
    message = f"failed {setbacks.failures} times while other requests succeeded: {error}"
    return ModelError(message, Fault.REQUEST)


async def _is_answered(probe: Send) -> bool:
    try:
        await probe()
    except ModelError:
        return False
    return True

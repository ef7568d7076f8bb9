"""How fast requests may go to one account, learnt from its refusals."""

import asyncio
import math
import random
from collections import deque
from collections.abc import Callable

from volery.accounts.retries import PATIENCE, Setbacks, patience
from volery.models.protocol import Reply, Send
from volery.records.errors import Fault, ModelError
from volery.records.messages import RateHint

LONGEST_WAIT = 300.0
"""A provider that asks for more seconds than this has a spent quota, not a rate limit."""
BRIEF_WAIT = 2.0
"""Up to this, a `retry_after` may only mean that every seat was taken."""
SHORTEST_HOLD = 0.5
LONGEST_HOLD = 8.0
LONGEST_GAP = 6.0
LONGEST_HINTED_HOLD = 4.0
"""A hint's reset may be when a bucket is full again, long after its next token."""
MINUTE = 60.5
"""The usual window, and a margin so as not to arrive just before it opens."""
POOR_YIELD = 3
"""So few starts between two droughts are a trickle."""


class Limits:
    """What an account is believed to allow. It does no I/O and reads no clock.

    A refusal does not say which limit was hit. The first guess is a limit on requests at once,
    and `width` shrinks to those in flight. A refusal within that width must come from a limit on
    rate: everyone holds, and then starts are spaced by `gap`. Both loosen ever faster for as
    long as nothing is refused.
    """

    def __init__(self, jitter: random.Random) -> None:
        self.width = math.inf
        self.next_start = -math.inf
        self._jitter = jitter
        self._seats = 0
        self._gap = 0.0
        self._streak = 0
        self._reset_at = -math.inf
        self._window_ends = -math.inf
        # A drought runs from a refusal to the next start that is not refused.
        self._drought_began = -math.inf
        self._last_drought = 0.0
        self._last_refusal = -math.inf
        self._resumed = -math.inf
        self._step = SHORTEST_HOLD
        self._admitted = 0
        """Starts since the drought began, less those that were refused."""

    def started(self, now: float) -> None:
        if not self._admitted:
            self._resumed = now
        self._admitted += 1
        self.next_start = now + self._gap
        self._gap /= 1 + self._admitted / 800

    def answered(self, sent: float, hint: RateHint | None) -> None:
        self._streak += 1
        if self._seats:
            self.width = self._seats + (self._streak / (8 + 2 * self._seats)) ** 2
        if hint and hint.remaining_requests <= 0:
            self._reset_at = sent + hint.reset_seconds
            self._hold(min(self._reset_at, sent + LONGEST_HINTED_HOLD))

    def refused(self, sent: float, now: float, others: int, retry_after: float | None) -> None:
        """`others` is the number of requests that are still in flight."""
        self._admitted = max(self._admitted - 1, 0)
        is_news = sent > self._last_refusal
        self._last_refusal, self._streak = now, 0
        crowded = others >= self._seats if is_news else self._seats > 0
        if others and crowded and (retry_after or 0) <= BRIEF_WAIT:
            self.width = self._seats = others
            return
        was_held = not self._seats and not is_news
        self.width, self._seats = math.inf, 0
        if not was_held:
            self._back_off(now, round_trip=now - sent, retry_after=retry_after)
        self._hold(now + (retry_after or 0))

    def _back_off(self, now: float, round_trip: float, retry_after: float | None) -> None:
        if self._admitted or now - self._drought_began > PATIENCE:
            self._begin_drought(now)
        # Spaced by more than a round trip, one refusal comes back before the next is earned.
        self._gap = max(self._gap, min(1.5 * round_trip, 1.0), 0.001)
        if retry_after:
            return
        likely_end = self._drought_began + 0.9 * self._last_drought
        next_try = max(likely_end, now + self._step * self._jitter.uniform(0.8, 1))
        self._step = min(2 * self._step, LONGEST_HOLD)
        resets = [at for at in (self._reset_at, self._window_ends) if at > now]
        self._hold(min([next_try, *resets]))

    def _begin_drought(self, now: float) -> None:
        cycle = now - self._drought_began
        recent = cycle <= 2 * MINUTE
        self._last_drought = self._resumed - self._drought_began if recent else 0.0
        # Bursts suit a window that refills at once. A trickle is better met at its own pace.
        if recent and self._admitted:
            pace = cycle / self._admitted
            if self._admitted <= POOR_YIELD or self._gap > pace / 4:
                self._gap = min(pace, max(4 * self._gap, 0.25), LONGEST_GAP)
                self._last_drought = 0.0
            else:
                self._gap = 0.0
        self._window_ends = self._resumed + MINUTE
        self._step = max(self._last_drought / 10, self._gap, SHORTEST_HOLD)
        self._drought_began, self._admitted = now, 0

    def _hold(self, until: float) -> None:
        self.next_start = max(self.next_start, until)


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

"""How fast requests may go to one account, learnt from its refusals."""

import math
import random

from volery.accounts.retries import PATIENCE
from volery.records.messages import RateHint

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

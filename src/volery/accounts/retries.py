"""When one failing request is tried again, and who is to blame once it no longer is."""

import msgspec

FIRST_DELAY = 0.5
LONGEST_DELAY = 8.0
TRIES = 8
"""About 25 seconds of errors."""
TRIES_IF_NEVER_ANSWERED = 5
"""About 5 seconds: most likely the address is wrong, or the server was not started."""
STRIKES = 10
PATIENCE = 300.0
"""Other processes may take several windows of a per-minute limit in a row."""
PATIENCE_IF_NEVER_ANSWERED = 130.0


def patience(answers: int) -> float:
    """The seconds of refusals or stalls, with no answer to anyone, that are waited out."""
    return PATIENCE if answers else PATIENCE_IF_NEVER_ANSWERED


class Setbacks(msgspec.Struct):
    """The failures of one request, set against the answers that its account got meanwhile."""

    answers: int
    """The account's count of answers when this request last failed."""
    silent_since: float
    refusals: int = 0
    """The account's count of refusals at that time, without those of suspects."""
    strikes: int = 0
    """Failures with an answer to someone else since the failure before."""
    errors: int = 0
    """Failures other than refusals, since the account last got an answer."""
    failures: int = 0

    def add(self, *, refused: bool, answers: int, refusals: int, now: float) -> None:
        if answers > self.answers:
            # While others are refused as well, it may only be unlucky.
            self.strikes += not (refused and self.suspect and refusals > self.refusals)
            self.answers, self.silent_since, self.errors = answers, now, 0
        self.refusals = refusals
        self.failures += 1
        self.errors += not refused

    @property
    def singled_out(self) -> bool:
        return self.strikes >= STRIKES

    @property
    def suspect(self) -> bool:
        """It may be at fault itself, so its refusals say little about the account."""
        return self.strikes >= 3

    def exhausted(self, now: float) -> bool:
        tries = TRIES if self.answers else TRIES_IF_NEVER_ANSWERED
        overdue = now - self.silent_since >= patience(self.answers)
        return self.errors >= tries or (self.failures > 1 and overdue)

    @property
    def delay(self) -> float:
        return min(FIRST_DELAY * 2.0 ** min(self.failures - 1, 16), LONGEST_DELAY)

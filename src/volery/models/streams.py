"""A model's response as it arrives, within the limits of size and silence."""

import math
import time

from volery.models.connections import Response, Unanswered
from volery.models.sse import EventSplitter
from volery.models.wires.base import Draft
from volery.records.errors import Fault
from volery.records.surrogates import mend_surrogates

MAX_REPLY_BYTES = 64 << 20
MAX_ERROR_BYTES = 256 << 10
LINGER_SECONDS = 5
"""How long a finished reply waits for its usage and the end of its stream."""


class Stream(Response):
    """Feeds a draft with the events, or with the whole body from a server that does not stream."""

    def __init__(self, draft: Draft, stall_seconds: float) -> None:
        super().__init__(stall_seconds)
        self._draft, self._stall_seconds = draft, stall_seconds
        self._splitter = EventSplitter()
        self._size = 0
        self._has_events = False

    def take(self, piece: bytes) -> None:
        """An empty piece ends it."""
        self._size += len(piece)
        if self.status != 200:
            super().take(piece)
            if self._size > MAX_ERROR_BYTES:
                raise Unanswered("the refusal is too long")
            return
        if self._size > MAX_REPLY_BYTES:
            raise Unanswered(f"the reply is over {MAX_REPLY_BYTES >> 20} MiB", Fault.REQUEST)
        draft, events = self._draft, self._events(piece)
        # Any bytes show life, keep-alive comments too, but only until the reply is whole.
        shows_life = events or not draft.finished
        for event in events:
            draft.feed(mend_surrogates(event))
        if shows_life:
            patience = min(self._stall_seconds, LINGER_SECONDS if draft.finished else math.inf)
            self.deadline = time.monotonic() + patience

    def _events(self, piece: bytes) -> list[bytes]:
        events = self._splitter.feed(piece)
        if self._has_events:
            return events
        kind = self.headers.get("content-type", "").lower()
        if kind.startswith("text/html"):
            raise Unanswered("the reply is a web page. Check baseUrl.", Fault.UNAVAILABLE)
        if events or not kind.startswith("application/json"):
            self._has_events = True
            return events
        super().take(piece)
        return [] if piece else [bytes(self.body)]

"""The writing end of a swarm's event log."""

import math
import time
from collections.abc import Callable
from functools import partial

from volery.records.events import Event, Notice
from volery.store.commits import Commit
from volery.store.writing import Store

_SECONDS_BETWEEN_LIKE_NOTICES = 30


class Log:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.watchers: list[Callable[[Event], None]] = []
        """Each hears of every event once it is committed."""
        self._noticed: dict[str, float] = {}
        self._news: list[Event] = []
        self._news_of: Commit | None = None

    def emit(self, event: Event) -> None:
        event.at = time.time()
        self._store.add_event(event)
        if self._news_of is not self._store.latest:
            self._news_of, self._news = self._store.latest, []
            self._store.after_commit(partial(self._publish, self._news))
        self._news.append(event)

    def notice(self, text: str, *, once: bool = False) -> None:
        now = time.time()
        if now - self._noticed.get(text, 0) > _SECONDS_BETWEEN_LIKE_NOTICES:
            self._noticed[text] = math.inf if once else now
            self.emit(Notice(text))

    def _publish(self, news: list[Event]) -> None:
        for event in news:
            for watcher in self.watchers:
                watcher(event)

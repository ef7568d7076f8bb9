"""A swarm's sessions. Those in use stay in memory, as the store shows only what is committed."""

from collections.abc import Iterator

from volery.records.children import Session
from volery.store.writing import Store


class Sessions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._in_use: dict[str, Session] = {}

    def get(self, key: str) -> Session | None:
        return self._in_use.get(key) or self._store.read.session(key)

    def keep(self, session: Session) -> None:
        self._in_use[session.key] = session
        self._store.save_session(session)

    def let_go(self, key: str) -> None:
        """For one that is committed."""
        self._in_use.pop(key, None)

    def lineage(self, key: str | None) -> Iterator[str]:
        """The session's key, and then those of its ancestors."""
        while key and (session := self.get(key)):
            yield key
            key = session.parent_key

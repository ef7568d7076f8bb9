"""Every change that an owner makes to its swarm's database."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from volery.records.base import Json
from volery.records.children import Attempt, Child, Session, Step, Task
from volery.records.effects import EffectRecord
from volery.records.events import Event
from volery.records.scripts import OpenCall, Program, Script, Snapshot
from volery.records.swarms import Header
from volery.store.commits import Writer
from volery.store.database import Row
from volery.store.reading import SwarmReader


class Store(Writer):
    """Writes return at once. `latest` is their commit, after which `read` sees them."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.read = SwarmReader(path)
        self._changed: dict[int, Child] = {}

    async def close(self) -> None:
        self.read.close()
        await super().close()

    def save_header(self, header: Header) -> None:
        self.write(
            "INSERT INTO swarm (rowid, record) VALUES (1, ?1) "
            "ON CONFLICT DO UPDATE SET record = ?1",
            _blob(header),
        )

    def save_value(self, value: Json) -> None:
        self.write("UPDATE swarm SET value = ?", _blob(value))

    def add_event(self, event: Event) -> None:
        self.add("INSERT INTO events (record) VALUES (?)", _blob(event))

    def save_session(self, session: Session) -> None:
        self.add("REPLACE INTO sessions VALUES (?, ?)", session.key, _blob(session))

    def add_child(self, child: Child, task: Task) -> None:
        self.add("INSERT INTO tasks VALUES (?, ?)", child.number, _blob(task))
        self.save_child(child)

    def save_child(self, child: Child) -> None:
        """However often it is saved, a commit writes it once, as it then stands."""
        if not self._changed:
            self.write_rows(
                "INSERT INTO children VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (number) DO UPDATE SET (status, reused, branch, input_tokens, "
                "output_tokens, cost_usd, ended_at, end_order, record) = "
                "(?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)",
                self._changed_rows(),
            )
        self._changed[child.number] = child

    def save_attempt(self, child: int, attempt: Attempt) -> None:
        self.add("REPLACE INTO attempts VALUES (?, ?, ?)", child, attempt.number, _blob(attempt))

    def add_step(self, child: int, attempt: int, step: Step) -> None:
        self.add("INSERT INTO steps VALUES (?, ?, ?)", child, attempt, _blob(step))

    def save_effect(self, effect: EffectRecord) -> None:
        self.write(
            "INSERT INTO effects VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2",
            *(effect.key, _blob(effect)),
        )

    def count_denial(self, tool: str, grant_word: str, times: int) -> None:
        self.write(
            "INSERT INTO denials VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3",
            *(tool, grant_word, times),
        )

    def add_mail(self, session_key: str, text: str) -> None:
        self.write("INSERT INTO mail (session_key, text) VALUES (?, ?)", session_key, text)

    def delete_mail(self, ids: Iterable[int]) -> None:
        for id in ids:
            self.write("DELETE FROM mail WHERE id = ?", id)

    def add_script(self, script: Script, program: Program) -> None:
        number = script.number
        self.write("INSERT INTO scripts VALUES (?, ?, ?)", number, script.origin, _blob(script))
        self.write("INSERT INTO programs VALUES (?, ?)", number, _blob(program))

    def checkpoint(
        self, script: Script, snapshot: Snapshot, made: Iterable[OpenCall], settled: Iterable[int]
    ) -> None:
        number = script.number
        self._save_script(script)
        if snapshot.whole:
            self.write("DELETE FROM snapshots WHERE script = ?", number)
        self.write(
            "INSERT INTO snapshots VALUES (?, ?, ?)", number, snapshot.runtime, snapshot.data
        )
        self.write_rows(
            "INSERT INTO calls VALUES (?, ?, ?, ?, ?)",
            [(number, c.call.id, c.call.op, c.made_at, bytearray(c.call.params)) for c in made],
        )
        self.write_rows(
            "DELETE FROM calls WHERE script = ? AND id = ?", [(number, id) for id in settled]
        )

    def end_script(self, script: Script) -> None:
        self._save_script(script)
        self.write("DELETE FROM snapshots WHERE script = ?", script.number)
        self.write("DELETE FROM calls WHERE script = ?", script.number)

    def _save_script(self, script: Script) -> None:
        self.write("UPDATE scripts SET record = ? WHERE number = ?", _blob(script), script.number)

    def _changed_rows(self) -> Iterator[Row]:
        changed, self._changed = self._changed, {}
        for child in changed.values():
            usage = child.usage
            yield (
                *(child.number, child.origin, child.group_id, child.session_key),
                *(str(child.status), int(child.reused), child.branch),
                *(usage.input_tokens, usage.output_tokens, usage.cost_usd),
                *(child.ended_at, child.end_order, _blob(child)),
            )


def _blob(record: object) -> bytearray:
    """sqlite3 binds a bytearray at once, where it would look for an adapter for bytes."""
    return bytearray(msgspec.json.encode(record))

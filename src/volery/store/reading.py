"""Every question that is put to a swarm's database."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar, cast

import msgspec

from volery.records.base import Json
from volery.records.children import Attempt, Child, Session, Status, Step, Task
from volery.records.effects import EffectRecord
from volery.records.errors import StoreError
from volery.records.events import Event, Expected
from volery.records.messages import Usage
from volery.records.scripts import Call, OpenCall, Program, Script, Snapshot
from volery.records.swarms import Failure, Header, Summary, SwarmKind
from volery.store.database import Reader

T = TypeVar("T")
_LIVE = "status IN ('queued', 'running')"


class SwarmReader:
    def __init__(self, path: Path) -> None:
        self.db = Reader(path)

    def close(self) -> None:
        self.db.close()

    @property
    def is_blank(self) -> bool:
        """Its first commit never landed, so nothing of it ever ran."""
        made = self.db.value("PRAGMA user_version")
        return not made or not self.db.value("SELECT count(*) FROM swarm")

    def header(self) -> Header:
        return self._must(self.db.record(Header, "SELECT record FROM swarm"))

    def value(self) -> Json:
        return self.db.record(object, "SELECT value FROM swarm")

    def summary(self) -> Summary:
        """Without the value, which may be large."""
        header = self.header()
        by_status = "SELECT status, count(*) FROM children GROUP BY status"
        counted: dict[str, int] = dict(self.db.rows(by_status))
        failed = self._children("status IN ('failed', 'killed', 'timeout')")
        branches = "SELECT DISTINCT branch FROM children WHERE branch IS NOT NULL"
        return Summary(
            id=header.id,
            status=header.status,
            error=header.halt.reason if header.halt else None,
            counts={status: counted.get(status, 0) for status in Status},
            failures=[
                Failure(child.run_id, child.label, child.status, child.outcome.error)
                for child in failed
                if child.outcome
            ],
            denials=dict(self.db.rows("SELECT tool, count FROM denials")),
            usage=self.usage(),
            kind=header.kind,
            name=header.name,
            created_at=header.created_at,
            halted_at=header.halted_at,
            reused=self.db.value("SELECT count(*) FROM children WHERE reused"),
            branches=[branch for (branch,) in self.db.rows(branches)],
        )

    def usage(self) -> Usage:
        [(read, written, cost)] = self.db.rows(
            "SELECT sum(input_tokens), sum(output_tokens), sum(cost_usd) FROM children"
        )
        return Usage(read or 0, written or 0, cost)

    def missing_grants(self) -> dict[str, str]:
        """For each tool that was denied, the word of `--allow` that grants it."""
        return dict(self.db.rows("SELECT tool, grant_word FROM denials"))

    def events(self, after: int = 0, limit: int = -1) -> Iterator[tuple[int, Event]]:
        sql = "SELECT seq, record FROM events WHERE seq > ? ORDER BY seq LIMIT ?"
        kind = cast(type[Event], Event)
        return ((seq, self.db.decode(kind, row)) for seq, row in self.db.rows(sql, after, limit))

    def last_event(self) -> int:
        return self.db.value("SELECT max(seq) FROM events") or 0

    def session(self, key: str) -> Session | None:
        return self.db.record(Session, "SELECT record FROM sessions WHERE key = ?", key)

    def child(self, number: int) -> Child | None:
        return self.db.record(Child, "SELECT record FROM children WHERE number = ?", number)

    def child_named(self, run_id: str) -> Child | None:
        sql = "SELECT record FROM children WHERE number = ?"
        child = self.db.record(Child, sql, run_id.rpartition(".")[2])
        return child if child and child.run_id == run_id else None

    def child_from(self, origin: str) -> Child | None:
        return self.db.record(Child, "SELECT record FROM children WHERE origin = ?", origin)

    def children(self) -> Iterator[Child]:
        return self._children("1")

    def live_children(self) -> Iterator[Child]:
        return self._children(_LIVE)

    def children_of(self, parent_key: str) -> Iterator[Child]:
        return self._children("json_extract(CAST(record AS TEXT), '$.parentKey') = ?", parent_key)

    def turns(self, session_key: str) -> Iterator[Child]:
        return self._children("session_key = ?", session_key)

    def last_numbers(self) -> tuple[int, int]:
        """The highest child number and end order."""
        [(number, order)] = self.db.rows("SELECT max(number), max(end_order) FROM children")
        return number or 0, order or 0

    def spawned_in(self, group_id: str) -> int:
        """Collectors alone, whose kind is the default and so is left out of the record."""
        sql = (
            "SELECT count(*) FROM children WHERE group_id = ? AND NOT reused "
            "AND json_extract(CAST(record AS TEXT), '$.kind') IS NULL"
        )
        return int(self.db.value(sql, group_id))

    def waiting_calls(self) -> int:
        """Calls that have no child yet, as they wait at a cap."""
        asked = {script.group_id: script.asked for script in self.scripts() if not script.ended}
        if self.header().kind is SwarmKind.LIBRARY:  # a program's calls are only in the log
            sql = "SELECT record FROM events WHERE instr(record, ?) = 1 ORDER BY seq"
            for event in self.db.records(Expected, sql, b'{"type":"expected"'):
                asked[event.group_id] = event.total
        sql = "SELECT count(*) FROM children WHERE group_id = ?"
        return sum(max(0, total - self.db.value(sql, group)) for group, total in asked.items())

    def archived_groups(self, ended_before: float) -> set[str]:
        """The groups whose every member had ended by then."""
        sql = (
            "SELECT group_id FROM children GROUP BY group_id "
            f"HAVING NOT max({_LIVE}) AND max(ended_at) < ?"
        )
        return {group_id for (group_id,) in self.db.rows(sql, ended_before)}

    def task(self, number: int) -> Task:
        return self._must(self.db.record(Task, "SELECT record FROM tasks WHERE child = ?", number))

    def attempts(self, number: int) -> list[Attempt]:
        sql = "SELECT record FROM attempts WHERE child = ? ORDER BY number"
        return list(self.db.records(Attempt, sql, number))

    def steps(self, number: int, attempt: int) -> list[Step]:
        sql = "SELECT record FROM steps WHERE child = ? AND attempt = ? ORDER BY rowid"
        return list(self.db.records(Step, sql, number, attempt))

    def effect(self, key: str) -> EffectRecord | None:
        return self.db.record(EffectRecord, "SELECT record FROM effects WHERE key = ?", key)

    def effects(self) -> Iterator[EffectRecord]:
        return self.db.records(EffectRecord, "SELECT record FROM effects ORDER BY rowid")

    def mail(self, session_key: str) -> dict[int, str]:
        sql = "SELECT id, text FROM mail WHERE session_key = ? ORDER BY id"
        return dict(self.db.rows(sql, session_key))

    def scripts(self) -> list[Script]:
        return list(self.db.records(Script, "SELECT record FROM scripts ORDER BY number"))

    def program(self, script: int) -> Program:
        sql = "SELECT record FROM programs WHERE script = ?"
        return self._must(self.db.record(Program, sql, script))

    def snapshots(self, script: int) -> list[Snapshot]:
        sql = "SELECT data, runtime FROM snapshots WHERE script = ? ORDER BY rowid"
        rows = enumerate(self.db.rows(sql, script))
        return [Snapshot(data, position == 0, runtime) for position, (data, runtime) in rows]

    def runtimes(self) -> set[str]:
        return {name for (name,) in self.db.rows("SELECT DISTINCT runtime FROM snapshots")}

    def open_calls(self, script: int) -> list[OpenCall]:
        """Those whose child has ended come first, in the order of their ends."""
        rows = self.db.rows(
            "SELECT id, op, params, made_at FROM calls "
            "LEFT JOIN children ON origin = script || '-' || id "
            "WHERE script = ? ORDER BY end_order IS NULL, end_order, id",
            script,
        )
        return [OpenCall(Call(id, op, msgspec.Raw(raw)), at, True) for id, op, raw, at in rows]

    def _children(self, condition: str, *parameters: object) -> Iterator[Child]:
        sql = f"SELECT record FROM children WHERE {condition} ORDER BY number"
        return self.db.records(Child, sql, *parameters)

    def _must(self, found: T | None) -> T:
        if found is None:
            raise StoreError(f"The database {self.db.path} is damaged: a record is missing.")
        return found

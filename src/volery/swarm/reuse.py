"""Matches calls to what an earlier swarm finished, by fingerprint and occurrence."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Set
from itertools import accumulate
from pathlib import Path

from volery.harnesses.structured import TOOL_NAME
from volery.records.children import Child, Status, Task
from volery.records.effects import EffectRecord
from volery.records.messages import ToolMessage
from volery.store.reading import SwarmReader
from volery.tools.files import file_digest

_TIMESTAMP_SLACK = 0.02
"""A file's time comes from a coarser clock than an effect's."""


class Freshness:
    """Whether a result that a swarm holds still answers its call."""

    def __init__(self, swarm: SwarmReader, workspace: Path) -> None:
        self._swarm = swarm
        self.same_workspace = swarm.header().grant.workspace == str(workspace)
        spans = sorted((e.started_at, e.ended_at or e.started_at) for e in swarm.effects())
        self._starts = [start - _TIMESTAMP_SLACK for start, _ in spans]
        self._busy_until = list(accumulate((end for _, end in spans), max))
        self._branches_moved_at: dict[str | None, float] = {}

    def hear_of(self, child: Child) -> None:
        """A child that this run has had. What it committed outdates earlier looks at its branch."""
        if child.branch and child.ended_at and not child.reused:
            self._branches_moved_at[child.branch] = child.ended_at

    def holds(self, child: Child, allowed: Set[str]) -> bool:
        return (
            child.status is Status.DONE
            and allowed.isdisjoint(child.denials)
            and (self.same_workspace or not self._used_tools(child))
            and not self._is_on_moved_branch(child)
            and all(self._is_as_left(Path(path), seen) for path, seen in child.files.items())
        )

    def _is_on_moved_branch(self, child: Child) -> bool:
        moved_at = self._branches_moved_at
        task = self._swarm.task(child.number) if moved_at else Task()
        return max(moved_at.get(task.branch, 0), moved_at.get(task.base, 0)) > (child.ended_at or 0)

    def _used_tools(self, child: Child) -> bool:
        return any(
            isinstance(message, ToolMessage) and message.name != TOOL_NAME
            for attempt in self._swarm.attempts(child.number)
            for step in self._swarm.steps(child.number, attempt.number)
            for message in step.messages
        )

    def _is_as_left(self, path: Path, seen: str) -> bool:
        """Unchanged, or last changed while one of that swarm's own side effects ran."""
        if file_digest(path) == seen:
            return True
        changed_at = (
            next(place for place in (path, *path.parents) if place.exists()).stat().st_mtime
        )
        begun = bisect_right(self._starts, changed_at)
        return begun > 0 and changed_at <= self._busy_until[begun - 1]


class Reuse:
    def __init__(
        self,
        source: SwarmReader,
        own: SwarmReader,
        workspace: Path,
        groups: Set[str] | None = None,
    ) -> None:
        self.source = source
        self.freshness = Freshness(source, workspace)
        self._children: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
        self._effects: defaultdict[str, deque[str]] = defaultdict(deque)
        # After a resume, the occurrences that were matched before are used up.
        used: set[int | str | None] = {effect.matched for effect in own.effects()}
        for child in own.children():
            used.add(child.matched)
            if source is not own:
                self.freshness.hear_of(child)
        ends = []
        for child in source.children():
            if child.number not in used and (groups is None or child.group_id in groups):
                call = child.fingerprint, child.ordered_model or child.model
                self._children[call].append(child.number)
                if child.status is Status.DONE:
                    ends.append((child.end_order, child.number))
        self._ranks = {number: rank for rank, (_, number) in enumerate(sorted(ends))}
        for effect in source.effects():
            if effect.fingerprint and effect.key not in used and self.freshness.same_workspace:
                self._effects[effect.fingerprint].append(effect.key)

    def claim(self, fingerprint: str, model: str) -> Child | None:
        """The next occurrence of this call, however it ended."""
        numbers = self._children.get((fingerprint, model))
        return self.source.child(numbers.popleft()) if numbers else None

    def rank(self, number: int | None) -> int | None:
        return None if number is None else self._ranks.get(number)

    def claim_effect(self, fingerprint: str) -> EffectRecord | None:
        keys = self._effects.get(fingerprint)
        return self.source.effect(keys.popleft()) if keys else None

"""Matches calls to what an earlier swarm finished, by fingerprint and occurrence."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Set
from itertools import accumulate
from operator import itemgetter
from pathlib import Path

from volery.harnesses.structured import TOOL_NAME
from volery.records.children import Child, Status, Task
from volery.records.effects import TIMER, EffectRecord
from volery.records.messages import ToolMessage
from volery.store.reading import SwarmReader
from volery.tools.files import file_digest
from volery.tools.protocol import Effect

_TIMESTAMP_SLACK = 0.02
"""A file's time comes from a coarser clock than an effect's."""
_ERRORS_AFTER_RUNNING = ("outcome_unknown", "timeout", "too_large")

_Key = int | str
"""A child's number, or an effect's key."""
_End = tuple[float, _Key]


class Freshness:
    """Whether a result that a swarm holds still answers its call."""

    def __init__(self, swarm: SwarmReader, workspace: Path) -> None:
        self._swarm = swarm
        self.same_workspace = swarm.header().grant.workspace == str(workspace)
        effects = (effect for effect in swarm.effects() if effect.tool != TIMER)
        spans = sorted((e.started_at, e.ended_at or e.started_at) for e in effects)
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
        """With `groups`, only their children are matched, and no effects."""
        self.source = source
        self.freshness = Freshness(source, workspace)
        self._children: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
        self._effects: defaultdict[str, deque[str]] = defaultdict(deque)
        self._not_to_repeat: set[str] = set()
        # After a resume, the occurrences that were matched before are used up.
        used: set[_Key | None] = {effect.matched for effect in own.effects()}
        for child in own.children():
            used.add(child.matched)
            if source is not own:
                self.freshness.hear_of(child)
        ends = [*self._index_children(used, groups)]
        if groups is None:
            ends += self._index_effects(used)
        self._ends = sorted(ends, key=itemgetter(0))
        self._ranks: dict[_Key | None, int] = {key: n for n, (_, key) in enumerate(self._ends)}

    def claim(self, fingerprint: str, model: str) -> Child | None:
        """The next occurrence of this call, however it ended."""
        numbers = self._children.get((fingerprint, model))
        return self.source.child(numbers.popleft()) if numbers else None

    def claim_effect(self, fingerprint: str) -> EffectRecord | None:
        keys = self._effects.get(fingerprint)
        return self.source.effect(keys.popleft()) if keys else None

    def stands(self, earlier: EffectRecord, kind: Effect) -> bool:
        """Whether it answers its call as it ended, even if it failed or was cut short."""
        return _succeeded(earlier) or (not kind.repeatable and earlier.key in self._not_to_repeat)

    def rank(self, key: _Key | None) -> int | None:
        """Its place among all that came to the earlier script: results, effects and timers."""
        return self._ranks.get(key)

    def came_at(self, rank: int) -> float:
        return self._ends[rank][0]

    def _index_children(self, used: Set[_Key | None], groups: Set[str] | None) -> Iterator[_End]:
        for child in self.source.children():
            if groups is None or child.group_id in groups:
                if child.number not in used:
                    call = child.fingerprint, child.ordered_model or child.model
                    self._children[call].append(child.number)
                if child.status is Status.DONE:
                    yield child.first_ended_at or child.ended_at or 0, child.number

    def _index_effects(self, used: Set[_Key | None]) -> Iterator[_End]:
        failures: defaultdict[str, list[str]] = defaultdict(list)
        for effect in self.source.effects():
            call = effect.fingerprint
            if not call or not (self.freshness.same_workspace or effect.tool == TIMER):
                continue
            if effect.key not in used:
                self._effects[call].append(effect.key)
            if _succeeded(effect):
                yield effect.ended_at or 0, effect.key
            if effect.outcome and effect.outcome.error_code not in (None, *_ERRORS_AFTER_RUNNING):
                failures[call].append(effect.key)
            else:  # to run a failure again would double the retry that followed it
                self._not_to_repeat.update([effect.key], failures.pop(call, ()))


def _succeeded(effect: EffectRecord) -> bool:
    return effect.outcome is not None and not effect.outcome.error_code

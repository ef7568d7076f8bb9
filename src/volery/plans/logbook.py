"""A running plan's journal, and where its things are.

Each entry changes the state at once, and goes to the event log.
"""

import asyncio
import time
from pathlib import Path

import msgspec

from volery.host.git import Repository
from volery.host.paths import SwarmFolder
from volery.plans import acts
from volery.plans import journal as j
from volery.plans.branches import Branch, branch_of
from volery.plans.state import State
from volery.plans.telling import call_for_answer, told
from volery.plans.transitions import apply
from volery.records.events import Escalated, Journaled, Logged
from volery.records.redaction import redact, worth_hiding
from volery.swarm.swarm import Swarm

GROUP = "plan"


def evidence_of(folder: SwarmFolder) -> Path:
    return folder.work / "analysis_results"


class Logbook:
    def __init__(self, swarm: Swarm) -> None:
        self.swarm, self.state = swarm, State()
        self._work = swarm.services.folder.work
        self.evidence, self.cache = evidence_of(swarm.services.folder), self._work / "cache"
        self.release_folder = self._work / "release"
        self._changed = asyncio.Event()
        self._branches: dict[str, Branch] = {}
        for entry in j.entries_of(swarm.store.read.events()):
            apply(self.state, entry)

    def folder_of(self, task: str) -> Path:
        return self._work / f"lane-{task}-tree"

    async def branch_in(self, repo: str) -> Branch:
        if repo not in self._branches:
            repository = await Repository.around(self.swarm.services.context.supervisor, Path(repo))
            self._branches[repo] = Branch(repository, branch_of(self.swarm.id))
        return self._branches[repo]

    def record(self, entry: j.AnyEntry) -> None:
        swarm, state = self.swarm, self.state
        entry.at = time.time()
        apply(state, entry)
        swarm.log.emit(Journaled(msgspec.Raw(msgspec.json.encode(entry))))
        if isinstance(entry, j.Acted) and isinstance(entry.act, acts.Escalate):
            *_, escalation = state.escalations.values()
            swarm.log.emit(Escalated(escalation.id, call_for_answer(swarm.id, escalation)))
        elif not isinstance(entry, j.Contracted) and (words := told(state, entry)):
            swarm.log.emit(Logged(GROUP, words[1].splitlines()[0][:300]))
        self.stir()

    async def commit(self, entry: j.AnyEntry) -> None:
        """Before anything leaves on the strength of it."""
        self.record(entry)
        await self.swarm.store.latest.wait()

    def stir(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def change(self) -> None:
        await self._changed.wait()

    def redacted(self, text: str) -> str:
        return redact(text, worth_hiding(self.swarm.services.secrets))

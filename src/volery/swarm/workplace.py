"""Where a child works: in a workspace as it is, or in a worktree of its own."""

from pathlib import Path
from typing import TYPE_CHECKING

from volery.records.errors import StoreError, VoleryError

if TYPE_CHECKING:
    from volery.host.worktrees import Worktree
    from volery.swarm.runs import Run


class Workplace:
    _worktree: "Worktree | None" = None

    async def open(self, run: "Run") -> Path:
        task, services, key = run.task, run.swarm.services, run.child.session_key
        workspace = Path(task.workspace) if task.workspace else services.context.workspace
        if not task.isolation:
            return workspace
        from volery.host.worktrees import open_worktree

        name = key.rpartition(":")[2]
        # A session's reused turns left their work on a branch of the swarm that paid for them.
        turns = run.swarm.store.read.turns(key)
        inherited = [turn.branch for turn in turns if turn.reused and turn.branch]
        self._worktree = await open_worktree(
            services.context.supervisor,
            workspace,
            services.folder.work / name,
            task.branch or f"volery/{name}",
            inherited[-1] if inherited else task.base,
        )
        return self._worktree.path

    async def close(self, run: "Run") -> None:
        child, log = run.child, run.swarm.log
        try:
            if run.task.isolation and child.attempts and not self._worktree and child.outcome:
                await self.open(run)  # killed before it took up the work of its last life
            if self._worktree:
                await run.stored.wait()
                result = await self._worktree.finish(child.label or run.task.prompt[:60])
                child.branch = result.branch
                if result.problem:
                    log.notice(f"{child.run_id}: {result.problem}")
        except StoreError:
            raise
        except VoleryError as error:
            log.notice(f"{child.run_id}: its worktree was left as it is. {error}")

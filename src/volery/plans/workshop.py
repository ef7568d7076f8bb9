"""A task's way through git: its worktree, its check, and its landing."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from volery.host.git import Git
from volery.host.worktrees import Worktree, open_worktree
from volery.plans import bar
from volery.plans import journal as j
from volery.plans.bench import Site, open_bench
from volery.plans.branches import Branch, Change, branch_of
from volery.plans.gates import Unmet, exam_for, examine
from volery.plans.logbook import Logbook
from volery.records.errors import UsageError

Review = Callable[[str, Change, j.Verdict], Awaitable[j.Verdict]]


class Workshop:
    def __init__(self, book: Logbook) -> None:
        self._book, self._state = book, book.state
        self._plan, self._services = book.swarm.id, book.swarm.services
        self._branches: dict[str, Branch] = {}

    async def branch(self, repo: str) -> Branch:
        if repo not in self._branches:
            git = Git(self._services.context.supervisor, Path(repo))
            self._branches[repo] = await Branch.find(git, branch_of(self._plan))
        return self._branches[repo]

    async def prepare(self, task: str) -> None:
        """Set-up runs once, before any lane has written there."""
        worktree = await self._worktree(task)
        mark = Path(f"{worktree.folder}.set-up")
        if self._state.contract.terms_of(task).setup and not mark.exists():
            metadata = (await self._tip(task))[0].metadata
            await self._site(task, worktree.folder, metadata).set_up()
            mark.touch()

    async def check(self, task: str, review: Review) -> j.Verdict:
        log = self._book.evidence / "gates" / f"{task}-{self._state.tasks[task].checks}.log"
        try:
            change = await self._catch_up(task)
            return await review(task, change, await self._examine(task, change, log))
        except Unmet as failure:
            return j.Verdict(failure=self._book.redacted(str(failure)))

    async def land(self, task: str) -> j.Merged | j.Bounced:
        progress = self._state.tasks[task]
        while True:
            branch, tip = await self._tip(task)
            if progress.commit and await branch.holds(progress.commit, tip):
                return j.Merged(task, progress.commit)  # it moved just before a crash
            assert progress.verdict
            head, conflicts = await branch.combine(progress.verdict.head, tip)
            if conflicts:
                return j.Bounced(task, f"It conflicts in {', '.join(conflicts)}.")
            try:
                if tip != progress.verdict.onto:
                    log = self._book.evidence / "gates" / f"{task}-{progress.checks}-merge.log"
                    await self._examine(task, await branch.change(tip, head), log, is_proven=True)
            except Unmet as failure:
                return j.Bounced(task, self._book.redacted(str(failure)))
            commit = await branch.commit(f"{head}^{{tree}}", self._subject(task), tip)
            await self._book.commit(j.Landing(task, commit))
            if await branch.move(tip, commit):
                return j.Merged(task, commit)

    async def clear(self, task: str) -> None:
        """The lane's branch stays only if it holds more than what has landed."""
        worktree, verdict = await self._worktree(task), self._state.tasks[task].verdict
        result = await worktree.commit(f"{task}: changes after its review")
        await worktree.discard()
        branch = await self.branch(self._state.repo_of(task))
        if (verdict and result.head == verdict.head) or await branch.holds(result.head, branch.ref):
            await branch.git("update-ref", "-d", f"refs/heads/{worktree.branch}", result.head)

    async def _catch_up(self, task: str) -> Change:
        """Commits the lane's work, and brings into its worktree what has landed since."""
        worktree = await self._worktree(task)
        branch, tip = await self._tip(task)
        try:
            result = await worktree.commit(self._subject(task))
        except UsageError as error:
            raise Unmet(f"Your work cannot be committed. {error}") from None
        if result.problem:
            raise Unmet(result.problem)
        head, conflicts = await branch.combine(result.head, tip)
        if head != result.head:
            await worktree.advance(result.head, head)
        if conflicts:
            raise Unmet(
                "Other tasks have landed, and their changes are now in your worktree. Settle the "
                f"conflicts, keeping what both sides mean, in: {', '.join(conflicts)}"
            )
        return await branch.change(tip, head)

    async def _examine(
        self, task: str, change: Change, log: Path, *, is_proven: bool = False
    ) -> j.Verdict:
        state = self._state
        if objection := bar.objection(change, state.contract.protected_in(state.repo_of(task))):
            raise Unmet(objection)
        if not (exam := exam_for(state, task, change)):
            return j.Verdict(onto=change.onto, head=change.head)
        branch = await self.branch(state.repo_of(task))
        site = self._site(task, self._services.folder.work / "benches" / task / "tree")
        try:
            async with open_bench(branch, site, change.onto) as bench:
                try:
                    return await examine(bench, exam, change, is_proven=is_proven)
                except UsageError as error:  # the base could be set up, so the change is at fault
                    raise Unmet(str(error)) from None
        finally:
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_text(self._book.redacted("\n\n".join(site.log)) + "\n")

    async def _tip(self, task: str) -> tuple[Branch, str]:
        repo = self._state.repo_of(task)
        branch = await self.branch(repo)
        return branch, await branch.tip(self._state.tips[repo])

    async def _worktree(self, task: str) -> Worktree:
        folder, repo = self._book.folder_of(task), self._state.repo_of(task)
        base = None if (folder / ".git").exists() else (await self._tip(task))[1]
        supervisor = self._services.context.supervisor
        return await open_worktree(
            supervisor, Path(repo), folder, branch_of(self._plan, task), base
        )

    def _site(self, task: str, folder: Path, *readable: Path) -> Site:
        services, terms = self._services, self._state.contract.terms_of(task)
        shell = services.settings.tools.shell
        return Site(folder, terms, services.context, shell, self._book.cache, readable)

    def _subject(self, task: str) -> str:
        return f"{task}: {self._state.contract.tasks[task].title}"

"""A task's way through git: its worktree, its check, and its landing."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from volery.host.git import Repository
from volery.host.worktrees import Worktree
from volery.plans import bar
from volery.plans import journal as j
from volery.plans.bench import Site, open_bench
from volery.plans.branches import Branch, Change, branch_of
from volery.plans.gates import Unmet, exam_for, examine
from volery.plans.logbook import Logbook
from volery.records.errors import UsageError

Review = Callable[[str, Change, str, j.Verdict], Awaitable[j.Verdict]]


class Workshop:
    def __init__(self, book: Logbook) -> None:
        self._book, self._state = book, book.state
        self._plan, self._services = book.swarm.id, book.swarm.services
        self._branches: dict[str, Branch] = {}

    async def branch(self, repo: str) -> Branch:
        if repo not in self._branches:
            repository = await Repository.around(self._services.context.supervisor, Path(repo))
            self._branches[repo] = Branch(repository, branch_of(self._plan))
        return self._branches[repo]

    async def prepare(self, task: str) -> None:
        """Set-up runs once, before any lane has written there."""
        worktree = await self._worktree(task)
        if not (mark := _set_up_mark(worktree)).exists():
            metadata = (await self._branch_for(task)).repository.metadata
            await self._site(task, worktree.folder, metadata).set_up()
            mark.touch()

    async def check(self, task: str, review: Review) -> j.Verdict:
        branch = await self._branch_for(task)
        try:
            change = await self._catch_up(task)
            if bar.has_conflict_markers(diff := await branch.diff(change)):
                raise Unmet("Conflict markers are left in your files.")
            return await review(task, change, diff, await self._examine(task, change))
        except Unmet as failure:
            return j.Verdict(failure=self._book.redacted(str(failure)))

    async def land(self, task: str) -> j.Merged | j.Bounced:
        branch, progress = await self._branch_for(task), self._state.tasks[task]
        while True:
            tip = await self._tip(task)
            if progress.commit and await branch.holds(progress.commit, tip):
                return j.Merged(task, progress.commit)  # it moved just before a crash
            assert progress.verdict
            try:
                commit = await self._squash(task, progress.verdict, tip)
            except Unmet as failure:
                return j.Bounced(task, self._book.redacted(str(failure)))
            await self._book.commit(j.Landing(task, commit))
            if await branch.move(tip, commit):
                return j.Merged(task, commit)

    async def clear(self, task: str) -> None:
        """The lane's branch stays only if it holds more than what has landed."""
        worktree, verdict = await self._worktree(task), self._state.tasks[task].verdict
        result = await worktree.commit(f"{task}: changes after its review")
        await worktree.discard()
        _set_up_mark(worktree).unlink(missing_ok=True)
        branch = await self._branch_for(task)
        if (verdict and result.head == verdict.head) or await branch.holds(result.head, branch.ref):
            await branch.git("update-ref", "-d", f"refs/heads/{worktree.branch}", result.head)

    async def _catch_up(self, task: str) -> Change:
        """Commits the lane's work, and brings into its worktree what has landed since."""
        branch, worktree = await self._branch_for(task), await self._worktree(task)
        try:
            result = await worktree.commit(self._subject(task))
        except UsageError as error:
            raise Unmet(f"Your work cannot be committed. {error}") from None
        if result.problem:
            raise Unmet(result.problem)
        if await branch.holds(tip := await self._tip(task), result.head):
            return await branch.change(tip, result.head)
        tree, conflicts = await branch.combine(result.head, tip)
        head = await branch.commit(tree, f"Merge {branch.name}", result.head, tip)
        await worktree.advance(result.head, head)
        if conflicts:
            raise Unmet(
                "Other tasks have landed, and their changes are now in your worktree. Settle the "
                f"conflicts, keeping what both sides mean, in: {', '.join(conflicts)}"
            )
        return await branch.change(tip, head)

    async def _squash(self, task: str, verdict: j.Verdict, tip: str) -> str:
        """The task as one commit on `tip`, with a tree that has passed the gates."""
        branch, subject = await self._branch_for(task), self._subject(task)
        if tip == verdict.onto:
            return await branch.commit(f"{verdict.head}^{{tree}}", subject, tip)
        tree, conflicts = await branch.combine(verdict.head, tip)
        if conflicts:
            raise Unmet(f"It conflicts in {', '.join(conflicts)}.")
        commit = await branch.commit(tree, subject, tip)
        await self._examine(task, await branch.change(tip, commit), "-merge")
        return commit

    async def _examine(self, task: str, change: Change, suffix: str = "") -> j.Verdict:
        state = self._state
        if objection := bar.objection(change, state.contract.protected_in(state.repo_of(task))):
            raise Unmet(objection)
        if not (exam := exam_for(state, task, change)):
            return j.Verdict(onto=change.onto, head=change.head)
        repository = (await self._branch_for(task)).repository
        site = self._site(task, self._services.folder.work / "benches" / task / "tree")
        try:
            async with open_bench(repository, site, change.onto) as bench:
                if site.terms.setup or exam.needs_base:
                    await bench.set_up_at(change.onto)
                try:
                    return await examine(bench, exam, change)
                except UsageError as error:  # the base could be set up, so the change is at fault
                    raise Unmet(str(error)) from None
        finally:
            log = self._book.evidence / "gates" / f"{task}-{state.tasks[task].checks}{suffix}.log"
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_text(self._book.redacted("\n\n".join(site.log)) + "\n", encoding="utf-8")

    async def _branch_for(self, task: str) -> Branch:
        return await self.branch(self._state.repo_of(task))

    async def _tip(self, task: str) -> str:
        branch = await self._branch_for(task)
        return await branch.tip(self._state.tips[self._state.repo_of(task)])

    async def _worktree(self, task: str) -> Worktree:
        repository = (await self._branch_for(task)).repository
        worktree = Worktree(repository, self._book.folder_of(task), branch_of(self._plan, task))
        return await worktree.open(lambda: self._tip(task))

    def _site(self, task: str, folder: Path, *readable: Path) -> Site:
        services, terms = self._services, self._state.contract.terms_of(task)
        shell = services.settings.tools.shell
        return Site(folder, terms, services.context, shell, self._book.cache, readable)

    def _subject(self, task: str) -> str:
        return f"{task}: {self._state.contract.tasks[task].title}"


def _set_up_mark(worktree: Worktree) -> Path:
    return Path(f"{worktree.folder}.set-up")

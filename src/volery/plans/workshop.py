"""A task's way through git: its worktree, its check, and its landing."""

from collections.abc import Awaitable, Callable
from pathlib import Path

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
    def __init__(self, book: Logbook, branch: Branch, task: str) -> None:
        self._book, self._state, self._branch, self._task = book, book.state, branch, task
        self._progress, self._terms = book.state.tasks[task], book.state.contract.terms_of(task)
        self._subject = f"{task}: {book.state.contract.tasks[task].title}"
        self._set_up_mark = Path(f"{book.folder_of(task)}.set-up")

    async def prepare(self) -> None:
        """Set-up runs once, before any lane has written there."""
        worktree = await self._worktree()
        if not self._set_up_mark.exists():
            await self._site(worktree.folder, self._branch.repository.metadata).set_up()
            self._set_up_mark.touch()

    async def check(self, review: Review) -> j.Judged:
        try:
            change = await self._catch_up()
            if bar.CONFLICT_MARKER.search(diff := await self._branch.diff(change)):
                raise Unmet("Conflict markers are left in your files.")
            verdict = await review(self._task, change, diff, await self._examine(change))
        except Unmet as failure:
            verdict = j.Verdict(failure=self._book.redacted(str(failure)))
        return j.Judged(self._task, verdict)

    async def land(self) -> j.Merged | j.Bounced:
        task, branch, progress = self._task, self._branch, self._progress
        while True:
            tip = await self._tip()
            if progress.commit and await branch.holds(progress.commit, tip):
                return j.Merged(task, progress.commit)  # it moved just before a crash
            assert progress.verdict
            try:
                commit = await self._squash(progress.verdict, tip)
            except Unmet as failure:
                return j.Bounced(task, self._book.redacted(str(failure)))
            await self._book.commit(j.Landing(task, commit))
            if await branch.move(tip, commit):
                return j.Merged(task, commit)

    async def clear(self) -> j.Cleared:
        """The lane's branch stays only if it holds more than what has landed."""
        worktree, branch, verdict = await self._worktree(), self._branch, self._progress.verdict
        result = await worktree.commit(f"{self._task}: changes after its review")
        await worktree.discard()
        self._set_up_mark.unlink(missing_ok=True)
        if (verdict and result.head == verdict.head) or await branch.holds(result.head, branch.ref):
            await branch.git("update-ref", "-d", f"refs/heads/{worktree.branch}", result.head)
        return j.Cleared(self._task)

    async def _catch_up(self) -> Change:
        """Commits the lane's work, and brings into its worktree what has landed since."""
        worktree, branch = await self._worktree(), self._branch
        try:
            result = await worktree.commit(self._subject)
        except UsageError as error:
            raise Unmet(f"Your work cannot be committed. {error}") from None
        if result.problem:
            raise Unmet(result.problem)
        if await branch.holds(tip := await self._tip(), result.head):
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

    async def _squash(self, verdict: j.Verdict, tip: str) -> str:
        """The task as one commit on `tip`, with a tree that has passed the gates."""
        branch = self._branch
        if tip == verdict.onto:
            return await branch.commit(f"{verdict.head}^{{tree}}", self._subject, tip)
        tree, conflicts = await branch.combine(verdict.head, tip)
        if conflicts:
            raise Unmet(f"It conflicts in {', '.join(conflicts)}.")
        commit = await branch.commit(tree, self._subject, tip)
        await self._examine(await branch.change(tip, commit), "-merge")
        return commit

    async def _examine(self, change: Change, suffix: str = "") -> j.Verdict:
        book, task = self._book, self._task
        if objection := bar.objection(change, self._state.contract.protected_in(self._terms.repo)):
            raise Unmet(objection)
        if not (exam := exam_for(self._state, task, change)):
            return j.Verdict(onto=change.onto, head=change.head)
        site = self._site(book.swarm.services.folder.work / "benches" / task / "tree")
        try:
            async with open_bench(self._branch.repository, site, change.onto) as bench:
                if site.terms.setup or exam.needs_base:
                    await bench.set_up_at(change.onto)
                try:
                    return await examine(bench, exam, change)
                except UsageError as error:  # the base could be set up, so the change is at fault
                    raise Unmet(str(error)) from None
        finally:
            log = book.evidence / "gates" / f"{task}-{self._progress.checks}{suffix}.log"
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_text(book.redacted("\n\n".join(site.log)) + "\n", encoding="utf-8")

    async def _tip(self) -> str:
        return await self._branch.tip(self._state.tips[self._terms.repo])

    async def _worktree(self) -> Worktree:
        folder, name = self._book.folder_of(self._task), branch_of(self._book.swarm.id, self._task)
        return await Worktree(self._branch.repository, folder, name).open(self._tip)

    def _site(self, folder: Path, *readable: Path) -> Site:
        services = self._book.swarm.services
        shell = services.settings.tools.shell
        return Site(folder, self._terms, services.context, shell, self._book.cache, readable)

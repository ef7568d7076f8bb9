"""Push, tag, pull request and release. These run unconfined, as the operator would run them."""

import os
import re
from pathlib import Path

from volery.host.git import GRACE_SECONDS, git_program
from volery.host.worktrees import Worktree
from volery.plans import acts, bar
from volery.plans.bench import in_bash, tail
from volery.plans.branches import Branch
from volery.plans.logbook import Logbook
from volery.records.errors import UsageError

_NAME = re.compile(r"\w[\w.+/-]{0,99}", re.ASCII)


class Publisher:
    def __init__(self, book: Logbook, branch: Branch) -> None:
        self._book, self._branch, self._services = book, branch, book.swarm.services
        self._repo = str(branch.git.folder)
        self._tip = book.state.tips[self._repo]

    async def publish(self, act: acts.Publish) -> str:
        """Raises UsageError."""
        branch = self._branch
        if (act.name or isinstance(act, acts.Tag)) and not _NAME.fullmatch(act.name):
            raise UsageError("A name has only letters, digits and . _ + / -")
        if await branch.git.commit_of(branch.ref) != self._tip:
            raise UsageError(f"{branch.name} has moved since its last review. Escalate C5.")
        remotes = (await branch.git("remote")).split()
        default = "origin" if "origin" in remotes else next(iter(remotes), "")
        remote = act.name if isinstance(act, acts.Push) and act.name else default
        if isinstance(act, acts.Push) and remote not in remotes:
            raise UsageError(f"The remotes are: {', '.join(remotes) or 'none'}.")
        if remote:
            await self._check_remote(remote, act)
        if isinstance(act, acts.Push):
            tags = (f"refs/tags/{name}" for name in self._tags())
            await self._git("push", "--no-follow-tags", remote, f"{self._tip}:{branch.ref}", *tags)
            return f"{branch.name} to {remote}"
        if isinstance(act, acts.Tag):
            author = await branch.git.identity()
            await self._git(*author, "tag", "-a", "-m", act.name, act.name, self._tip)
            return act.name
        return await self._run_command(act)

    async def checkout(self) -> Worktree:
        branch = self._branch
        worktree = Worktree(branch.repository, self._book.release_folder, branch.name)
        return await worktree.open(lambda: branch.tip(self._tip))

    async def _check_remote(self, remote: str, act: acts.Publish) -> None:
        ref, tag = self._branch.ref, f"refs/tags/{act.name}"
        listing = await self._git("ls-remote", remote, ref, tag)
        theirs = {
            name: commit for commit, name in re.findall(r"^(\w+)\t(.+)$", listing, re.MULTILINE)
        }
        if ref in theirs and not await self._branch.holds(theirs[ref], self._tip):
            raise UsageError(f"{remote} has commits on {self._branch.name} that are not here.")
        is_ours = isinstance(act, acts.Release) and act.name in self._tags()
        if tag in theirs and isinstance(act, acts.Tag | acts.Release) and not is_ours:
            raise UsageError(f"{remote} already has the tag {act.name}.")

    def _tags(self) -> list[str]:
        state = self._book.state
        tags = (done.act for done in state.published if isinstance(done.act, acts.Tag))
        return [tag.name for tag in tags if state.repo_for(tag) == self._repo]

    async def _run_command(self, act: acts.Publish) -> str:
        command = self._book.state.contract.commands[acts.name_of(act)]
        worktree = await self.checkout()
        told = {"BRANCH": self._branch.name, "COMMIT": self._tip, "NAME": act.name}
        try:
            env = {f"VOLERY_{name}": value for name, value in told.items()}
            return await self._run(in_bash(command), worktree.folder, env)
        finally:
            await worktree.discard()

    async def _git(self, *arguments: str) -> str:
        """With the operator's credentials, and the repository's hooks."""
        return await self._run([git_program(), *arguments], Path(self._repo), {})

    async def _run(self, argv: list[str], folder: Path, more: dict[str, str]) -> str:
        services = self._services
        env = {name: value for name, value in os.environ.items() if value not in services.secrets}
        done = await services.context.supervisor.run(
            argv,
            cwd=folder,
            env=env | more | {"GIT_TERMINAL_PROMPT": "0"},
            timeout=services.settings.tools.shell.timeout_seconds,
            grace=GRACE_SECONDS,
        )
        if failure := bar.failure(done):
            raise UsageError(f"It {failure}:\n{tail(done)}")
        return self._book.redacted(done.stdout.strip()[-acts.MAX_MESSAGE :])

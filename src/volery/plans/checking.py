"""`plan check`: tries a plan's set-up, gates and measures on its base, and spends nothing."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from pathlib import Path

from volery.config.schema import Shell
from volery.host.git import Repository
from volery.plans import bar
from volery.plans.bench import Bench, Site, open_bench, tail
from volery.plans.contract import Contract, Terms
from volery.records.base import Record
from volery.records.errors import UsageError
from volery.tools.protocol import ToolContext

_NOT_FOUND = 127


class Finding(Record, omit_defaults=False):
    text: str
    is_problem: bool = False


async def check(
    contract: Contract, bases: dict[str, str], context: ToolContext, shell: Shell
) -> AsyncIterator[Finding]:
    """The context's workspace is a scratch folder."""
    for finding in _on_paper(contract):
        yield finding
    for terms in contract.terms:
        repository = await Repository.around(context.supervisor, Path(terms.repo))
        scratch = context.workspace
        site = Site(scratch / "bench" / "tree", terms, context, shell, scratch / "cache")
        try:
            async with open_bench(repository, site, bases[terms.repo]) as bench:
                await bench.set_up_at(bases[terms.repo])
                async for finding in _on_bench(bench, contract, terms):
                    yield finding
        except UsageError as error:
            yield Finding(f"{error}\nOnly committed files are in a worktree.", is_problem=True)


def _on_paper(contract: Contract) -> Iterator[Finding]:
    own = contract.own
    if len(own.pool) < 2:
        yield Finding(
            "The lead and the lanes share one account, so succession can only wait for a reset."
        )
    if not {"write", "shell"} & {*own.allow}:
        yield Finding("No lane can change a file until you allow write or shell.")
    if "merge" not in own.allow:
        yield Finding("merge is not allowed, so each task will stop on a branch of its own.")
    for id, task in contract.tasks.items():
        if not (task.gates or contract.gates_in(contract.terms_of(id).repo)):
            yield Finding(f"{id} has no gate, so it will rest on review.")


async def _on_bench(bench: Bench, contract: Contract, terms: Terms) -> AsyncIterator[Finding]:
    if terms.setup:
        left = await bench.git("status", "--porcelain")
        advice = f"The set-up leaves changes that lanes would commit. Have git ignore them:\n{left}"
        yield Finding(advice if left else "The set-up works.", is_problem=bool(left))
    tasks = [task for id, task in contract.tasks.items() if contract.terms_of(id) == terms]
    for gate in dict.fromkeys((*terms.gates, *(gate for task in tasks for gate in task.gates))):
        yield await _try_gate(bench.site, gate)
    for measure in dict.fromkeys(m for task in tasks for m in task.measures if m.relative):
        number = bar.number_in(done := await bench.site.run(measure.command))
        if number is None:
            yield Finding(f"`{measure.command}` prints no number.\n{tail(done)}", is_problem=True)
        else:
            yield Finding(f"`{measure.command}` measures {number:g} now.")


async def _try_gate(site: Site, gate: str) -> Finding:
    done = await site.run(gate)
    if not (fault := bar.fault(done, seen_to_fail=False)):
        return Finding(f"`{gate}` passes now: a regression guard, until a new test makes it fail.")
    seeing = await replace(site, hides_checkout=False).run(gate)
    names_checkout = f"{site.terms.repo}/" in bar.log_of(seeing).replace(str(site.folder), "")
    if names_checkout or (done.returncode and not seeing.returncode):
        return Finding(
            f"`{gate}` tests your checkout in place of the worktree, as an editable install does. "
            "Have `setup` make an environment inside the worktree, and use that.",
            is_problem=True,
        )
    is_common = gate in site.terms.gates
    lacks_program = done.returncode == _NOT_FOUND and (is_common or "not found" in done.stderr)
    if lacks_program or done.timed_out or not done.returncode:
        return Finding(f"`{gate}` {fault}.\n{tail(done)}".strip(), is_problem=True)
    if is_common:
        return Finding(f"`{gate}` fails now, so nothing lands until a task mends it.\n{tail(done)}")
    return Finding(f"`{gate}` fails now, as the gate of a task should.")

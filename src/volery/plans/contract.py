"""What a plan is held to: its pool, authority, tasks and gates. Only the operator changes it."""

from collections.abc import Collection
from typing import TypeAlias

from msgspec.structs import replace

from volery.records.base import FrozenRecord
from volery.records.swarms import PLAN_GRANTS
from volery.swarm.admission import digest

Words: TypeAlias = tuple[str, ...]
COMMANDED = ("pr", "release")
"""The grants that run a command of the operator's."""
PUBLISHING = ("push", "tag", *COMMANDED)
GRANTS = ("write", "shell", "network", *PLAN_GRANTS)


def in_order(grants: Collection[str]) -> Words:
    return tuple(word for word in GRANTS if word in grants)


class Measure(FrozenRecord, frozen=True):
    command: str
    at_most: bool
    bound: float
    relative: bool
    """The bound is a percentage of what the command prints on the base."""

    def __str__(self) -> str:
        return (
            f"{self.command} {'<=' if self.at_most else '>='} {self.bound:g}{'%' * self.relative}"
        )


class Terms(FrozenRecord, frozen=True, kw_only=True):
    """What holds for the tasks of one plan file in one repository."""

    repo: str
    preface: str = ""
    pool: Words = ()
    allow: Words = ()
    setup: Words = ()
    env: tuple[tuple[str, str], ...] = ()
    protect: Words = ()
    gates: Words = ()


class PlanTask(FrozenRecord, frozen=True, kw_only=True):
    id: str
    title: str
    text: str = ""
    terms: int = 0
    """Its place in the contract's terms."""
    after: Words = ()
    gates: Words = ()
    measures: tuple[Measure, ...] = ()
    placement: str | None = None

    @property
    def is_remote(self) -> bool:
        return self.placement not in (None, "local")


class Contract(FrozenRecord, frozen=True, kw_only=True):
    title: str
    terms: tuple[Terms, ...]
    """The first are the plan's own."""
    tasks: dict[str, PlanTask]
    commands: dict[str, str] = {}
    """The operator's own, for `pr` and `release`."""

    @property
    def hash(self) -> str:
        return digest(self)

    @property
    def own(self) -> Terms:
        return self.terms[0]

    @property
    def repos(self) -> list[str]:
        return list(dict.fromkeys(terms.repo for terms in self.terms))

    @property
    def publishing(self) -> list[str]:
        return [act for act in PUBLISHING if act in self.own.allow]

    def terms_of(self, task: str) -> Terms:
        return self.terms[self.tasks[task].terms]

    def gates_in(self, repo: str) -> Words:
        """Those that must hold after every merge."""
        gates = (gate for terms in self.terms if terms.repo == repo for gate in terms.gates)
        return tuple(dict.fromkeys(gates))

    def protected_in(self, repo: str) -> Words:
        return tuple(path for terms in self.terms if terms.repo == repo for path in terms.protect)

    def bar(self, task: str) -> tuple[object, ...]:
        """All that a task is judged by."""
        terms = replace(self.terms_of(task), pool=(), allow=())
        return replace(self.tasks[task], terms=0), terms, self.gates_in(terms.repo)

    def flag_to_add(self, *grants: str) -> str:
        return f"--allow {','.join(in_order({*self.own.allow, *grants}))}"

    def regranted(self, pool: Words, granted: Collection[str]) -> "Contract":
        """After a resume with other flags. A child plan that was narrower stays so."""
        allow = in_order({*granted} - ({*COMMANDED} - self.commands.keys()))

        def follow(held: Words, old: Words, new: Words) -> Words:
            return new if held == old else tuple(word for word in held if word in new)

        terms = (
            replace(
                terms,
                pool=follow(terms.pool, self.own.pool, pool),
                allow=follow(terms.allow, self.own.allow, allow),
            )
            for terms in self.terms
        )
        return replace(self, terms=tuple(terms))

"""From a plan file, and the child plans that it names, to a contract."""

import re
from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from msgspec.structs import replace

from volery.config.schema import Settings
from volery.plans.contract import COMMANDED, GRANTS, Contract, Measure, PlanTask, Terms, in_order
from volery.plans.markup import Section, Value, read_markup
from volery.records.base import to_json
from volery.records.errors import UsageError
from volery.records.suggest import nearest
from volery.records.swarms import Grant
from volery.records.tilde import expanded

MAX_TASKS = 1_000
MAX_NAME = 120
"""It becomes part of a file's name, which has at most 255 bytes."""
_MAX_CHILD_BYTES = 8 << 20
_MEASURE = re.compile(r"`?(.+?)`? *(<=|>=|≤|≥) *(\d+(?:\.\d+)?) *(%?)")


def read_plan(
    path: Path, flags: Grant, settings: Settings, before: Grant | None = None
) -> Contract:
    """`--pool` replaces the file's pool, and `--allow` adds to what it allows.

    In an amendment, what was granted `before` stands where the file says nothing.
    """
    before = before or Grant()
    plan, sections = read_markup(path)
    pool = flags.pool or _chosen(plan, "pool", settings.accounts, "The settings have no account")
    pool = pool or before.pool or ()
    written = _chosen(plan, "allow", GRANTS, "A plan cannot allow") or before.allow or ()
    allowed = {*re.findall(r"[^,\s]+", ",".join((*written, *(flags.allow or ()))).lower())}
    commands = {act: one.text for act in COMMANDED if (one := _single(plan, act))}
    for act in sorted({*COMMANDED} & allowed - commands.keys()):
        where = next(iter(plan.fields["allow"]), plan.id)
        raise where.error(f'"{act}" is allowed, so the front matter needs `{act}: COMMAND`.')
    repo = repository_of(expanded(flags.workspace or "."))
    if repo is None:
        raise UsageError("A plan runs in a git repository. Go to one, or name it with --workspace.")
    reader = _Reader(settings)
    reader.add(plan, sections, Terms(repo=str(repo), pool=pool, allow=in_order(allowed)), "", ())
    title = plan.title or path.stem
    return Contract(title=title, terms=tuple(reader.terms), tasks=reader.tasks, commands=commands)


def repository_of(folder: Path) -> Path | None:
    folder = folder.resolve()
    tops = (top for top in (folder, *folder.parents) if (top / ".git").exists())
    return next(tops, None) if folder.is_dir() else None


class _Reader:
    def __init__(self, settings: Settings) -> None:
        self._placements = ("local", *(f"cloud:{name}" for name in settings.placement.profiles))
        self.terms: list[Terms] = []
        self.tasks: dict[str, PlanTask] = {}
        self._open: list[Path] = []
        self._size = 0

    def add(
        self,
        plan: Section,
        sections: list[Section],
        outer: Terms,
        prefix: str,
        after: Iterable[str],
    ) -> list[str]:
        """Returns the ids of the tasks that the file adds."""
        self._open.append(plan.id.path.resolve())
        terms = _terms(plan, outer)
        self._place(terms)
        needs, added = _dependencies(plan, sections), dict[str, list[str]]()
        for section in _by_need(sections, needs):
            name, fields = prefix + section.id.text, section.fields
            if len(name) > MAX_NAME:
                raise section.id.error(f"The name {name} has over {MAX_NAME} characters.")
            own = _in_repository(section, terms)
            earlier = (*after, *(id for need in needs[section.id.text] for id in added[need]))
            if child := _single(section, "plan"):
                added[section.id.text] = self._add_child(section, child, own, name, earlier)
                continue
            if len(self.tasks) == MAX_TASKS:
                raise section.id.error(f"A plan has at most {MAX_TASKS:,} tasks.")
            placed = section if _single(section, "placement") else plan
            placement = _chosen(placed, "placement", self._placements, "There is no placement")
            added[section.id.text] = [name]
            self.tasks[name] = PlanTask(
                id=name,
                title=section.title,
                text="\n".join(section.prose).strip(),
                terms=self._place(own),
                after=earlier,
                gates=tuple(gate.text for gate in fields["gate"]),
                measures=tuple(map(_measure, fields["measure"])),
                placement=placement[0] if placement else None,
            )
        self._open.pop()
        return [id for ids in added.values() for id in ids]

    def _add_child(
        self, section: Section, named: Value, outer: Terms, name: str, after: Iterable[str]
    ) -> list[str]:
        path = named.path.parent / expanded(named.text)
        if not path.is_file():
            raise named.error(f"There is no plan {path}.")
        if path.resolve() in self._open:
            raise named.error(f"{named.text} is a child plan of itself.")
        self._size += path.stat().st_size + len(to_json(outer))
        if self._size > _MAX_CHILD_BYTES:
            raise named.error(
                f"The child plans, with what each inherits, are over {_MAX_CHILD_BYTES >> 20} MiB."
            )
        plan, sections = read_markup(path)
        for misplaced in (*section.fields["gate"], *section.fields["measure"]):
            raise misplaced.error(f"The gates and measures of a child plan belong in {named.text}.")
        for command in (command for act in COMMANDED for command in plan.fields[act]):
            raise command.error("Only the outermost plan names this command.")
        pool = _chosen(plan, "pool", outer.pool, "The outer plan's pool has no account")
        allow = _chosen(plan, "allow", outer.allow, "The outer plan does not allow")
        preface = "\n".join((outer.preface, "", *section.prose))
        outer = replace(outer, pool=pool or outer.pool, allow=allow or outer.allow, preface=preface)
        return self.add(plan, sections, outer, f"{name}.", after)

    def _place(self, terms: Terms) -> int:
        if terms not in self.terms:
            self.terms.append(terms)
        return self.terms.index(terms)


def _terms(plan: Section, outer: Terms) -> Terms:
    said = {key: tuple(v.text for v in plan.fields[key]) for key in ("setup", "protect", "gate")}
    protect = [part.strip() for pattern in said["protect"] for part in pattern.split(",")]
    if (path := plan.id.path.resolve()).is_relative_to(outer.repo):
        protect.append("/" + re.sub(r"[][*?\\]", r"\\\g<0>", str(path.relative_to(outer.repo))))
    return replace(
        outer,
        preface="\n".join((outer.preface, *plan.prose)).strip(),
        setup=said["setup"] or outer.setup,
        env=(*outer.env, *map(_variable, plan.fields["env"])),
        protect=(*outer.protect, *protect),
        gates=(*outer.gates, *said["gate"]),
    )


def _in_repository(section: Section, terms: Terms) -> Terms:
    """Set-up, gates and protected paths are those of one repository, so they stay behind."""
    if not (named := _single(section, "repo")):
        return terms
    repo = repository_of(named.path.parent / expanded(named.text))
    if repo is None:
        raise named.error(f"{named.text} is not a git repository. It is relative to this file.")
    if str(repo) == terms.repo:
        return terms
    return replace(terms, repo=str(repo), setup=(), protect=(), gates=())


def _dependencies(plan: Section, sections: list[Section]) -> dict[str, dict[str, Value]]:
    if not sections:
        raise plan.id.error("It has no task. A task starts with a heading: ## T1: Its title")
    ids: dict[str, str] = {}
    for id in (section.id for section in sections):
        # git has the ending .lock for itself.
        if id.text.lower() in ids or id.text.lower() == "lead" or id.text == "lock":
            raise id.error(f'The name "{id.text}" is taken.')
        ids[id.text.lower()] = id.text
    needs: dict[str, dict[str, Value]] = {}
    for section in sections:
        words = [w for w in _words(section, "after") if w.text.lower() in ids or w.text != "and"]
        for word in words:
            if word.text.lower() not in ids:
                raise word.error(
                    f'There is no task "{word.text}".{nearest(word.text, ids.values())}'
                )
        needs[section.id.text] = {ids[word.text.lower()]: word for word in words}
    return needs


def _by_need(sections: list[Section], needs: dict[str, dict[str, Value]]) -> list[Section]:
    by_id, sorter = {section.id.text: section for section in sections}, TopologicalSorter[str]()
    for id in needs:
        sorter.add(id)  # first, so that the file's order breaks ties
    for id, earlier in needs.items():
        sorter.add(id, *earlier)
    try:
        return [by_id[id] for id in sorter.static_order()]
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"These tasks wait for each other in a cycle: {' after '.join(cycle)}."
        raise needs[cycle[0]][cycle[1]].error(message) from None


def _words(section: Section, key: str) -> list[Value]:
    return [
        v.saying(word) for v in section.fields[key] for word in re.findall(r"[^][,;\s]+", v.text)
    ]


def _chosen(plan: Section, key: str, known: Collection[str], refusal: str) -> tuple[str, ...]:
    spellings = {name.lower(): name for name in known} | {name: name for name in known}
    chosen = []
    for word in _words(plan, key):
        name = word.text.removeprefix("@")
        if not (found := spellings.get(name) or spellings.get(name.lower())):
            hint = nearest(name, known) or f" The choices are: {', '.join(known) or 'none'}."
            raise word.error(f'{refusal} "{name}".{hint}')
        chosen.append(found)
    return tuple(dict.fromkeys(chosen))


def _single(section: Section, key: str) -> Value | None:
    first, *more = [*section.fields[key], None]
    if more and more[0]:
        raise more[0].error(f'There can be only one "{key}".')
    return first


def _variable(value: Value) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", value.text, re.DOTALL | re.ASCII)):
        raise value.error("env looks like this: env: {NAME: value}")
    return found[1], found[2]


def _measure(value: Value) -> Measure:
    if not (found := _MEASURE.fullmatch(value.text)):
        raise value.error("A measure looks like this: measure: python bench.py <= 110%")
    return Measure(found[1], found[2] in "<=≤", float(found[3]), bool(found[4]))

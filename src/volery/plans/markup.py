"""A plan file, cut into its front matter and its tasks. Each value knows its line."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import yaml
from markdown_it import MarkdownIt

from volery.records.errors import UsageError
from volery.records.suggest import nearest

MAX_BYTES = 2 << 20
MAX_LINES = 100_000
MAX_FRONT_MATTER = 100_000
MAX_VALUE = 10_000
PLAN_KEYS = ("pool", "allow", "setup", "env", "protect", "gate", "pr", "release", "placement")
TASK_KEYS = ("gate", "after", "measure", "repo", "plan", "placement")
_FRONT_MATTER = re.compile(r"\s*^---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_TASK_HEADING = re.compile(r"([A-Za-z0-9][\w-]{0,39})\s*:\s*(.+)", re.ASCII)
_FIELD = re.compile(r" {0,3}(?:[-*] +)?\**([A-Za-z]+)\** ?:\**(.*)")


@dataclass(frozen=True, slots=True)
class Value:
    text: str
    path: Path
    line: int

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.path}:{self.line}: {message}")

    def saying(self, text: str) -> "Value":
        return Value(text, self.path, self.line)

    def bounded(self) -> "Value":
        """A title or a command becomes one argument of a program."""
        if len(self.text) > MAX_VALUE:
            raise self.error(f"A heading or a value has at most {MAX_VALUE:,} characters.")
        return self


Fields: TypeAlias = defaultdict[str, list[Value]]


@dataclass(slots=True)
class Section:
    id: Value
    title: str
    prose: list[str] = field(default_factory=list)
    fields: Fields = field(default_factory=lambda: defaultdict(list))

    def add_prose(self, line: str) -> None:
        if self.prose or line.strip():
            self.prose.append(line)


def read_markup(path: Path) -> tuple[Section, list[Section]]:
    """The plan itself, whose prose is all that belongs to no task, and its tasks."""
    text = _read(path)
    plan = Section(Value("", path, 1), "")
    if found := _FRONT_MATTER.match(text):
        # Blank lines stand in for what is cut, so that lines keep their numbers.
        matter = "\n" * text.count("\n", 0, found.start(1)) + found[1]
        for key, value in _front_matter(matter, path):
            plan.fields[key].append(value.bounded())
        text = "\n" * found[0].count("\n") + text[found.end() :]
    elif text.lstrip().startswith("---"):
        raise plan.id.error("The front matter is never closed with a line of ---.")

    tokens = MarkdownIt().disable(["inline", "lheading"]).parse(text)
    blocks = (t.map for t in tokens if t.map and t.type in ("fence", "html_block"))
    verbatim = {number for block in blocks for number in range(*block)}
    headings = {
        token.map[0]: (token.tag, inline.content)
        for token, inline in pairwise(tokens)
        if token.type == "heading_open" and token.map and not token.level
    }
    tasks, section = [], plan
    for number, line in enumerate(text.split("\n")):
        tag, words = headings.get(number, ("", line))
        here = Value(words, path, number + 1)
        if tag == "h1" and not plan.title:
            plan.title = here.text
        elif tag == "h2" and (named := _TASK_HEADING.fullmatch(here.text)):
            tasks.append(section := Section(here.bounded().saying(named[1]), named[2]))
        elif tag == "h2":
            if re.match(r"\W*([A-Za-z]*|[Tt]ask )\d", here.text):
                raise here.error("A task's heading looks like this: ## T1: Its title")
            section = plan
            plan.add_prose(line)
        elif number in verbatim or not _take_field(section, here.saying(line)):
            section.add_prose(line)
    return plan, tasks


def _read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the plan {path}: {error.strerror}.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if len(text) > MAX_BYTES or text.count("\n") > MAX_LINES:
        raise UsageError(
            f"{path} is over the limit of {MAX_BYTES >> 20} MiB or {MAX_LINES:,} lines."
        )
    return text.replace("\N{NO-BREAK SPACE}", " ")


def _take_field(section: Section, line: Value) -> bool:
    """Below prose, only a key in lower case counts, as a sentence may start with "After:"."""
    if not (found := _FIELD.fullmatch(line.text)):
        return False
    key, text = found[1].lower(), found[2].strip()
    is_leading = not section.prose
    if not is_leading and key != found[1]:
        return False
    if not section.id.text and key in (*TASK_KEYS, *PLAN_KEYS):
        raise line.error(
            f'"{key}" belongs in the front matter, between two lines of --- at the top, '
            "or under a task's heading, which looks like this: ## T1: Its title"
        )
    if key not in TASK_KEYS:
        hint = nearest(key, TASK_KEYS)
        if is_leading and section.id.text and key == found[1]:
            raise line.error(f'A task has no "{key}".{hint} It takes {", ".join(TASK_KEYS)}.')
        return False
    if not text:
        raise line.error(f'"{key}" needs a value on the same line.')
    section.fields[key].append(line.saying(re.sub(r"^`([^`]+)`$", r"\1", text)).bounded())
    return True


def _front_matter(text: str, path: Path) -> Iterator[tuple[str, Value]]:
    """Nodes rather than values, so that `no` and `1.10` stay as they were typed."""

    def scalar(node: yaml.Node) -> Value:
        value = Value("", path, node.start_mark.line + 1)
        # YAML would take the first word for a tag or an anchor, and drop it.
        is_marked = text.startswith(("!", "&"), node.start_mark.index)
        if is_marked or not isinstance(node, yaml.ScalarNode):
            raise value.error("This must be plain text. Put it in quotes.")
        return value.saying(node.value.strip())

    if len(text) > MAX_FRONT_MATTER:
        raise UsageError(f"{path}:1: The front matter has over {MAX_FRONT_MATTER:,} characters.")
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        raise Value("", path, line).error(
            f"The front matter is not YAML: {getattr(error, 'problem', error)}. "
            "A command with a colon in it needs quotes."
        ) from None
    if root and not isinstance(root, yaml.MappingNode):
        raise Value("", path, root.start_mark.line + 1).error("Expected a line of `key: value`.")
    for name, node in root.value if root else ():
        if (key := scalar(name).text.lower()) not in PLAN_KEYS:
            hint = nearest(key, PLAN_KEYS) or f" It takes {', '.join(PLAN_KEYS)}."
            raise scalar(name).error(f'The front matter has no "{key}".{hint}')
        if text.startswith("&", node.start_mark.index):
            raise scalar(name).error("The front matter takes no anchors. Put it in quotes.")
        if key == "env" and isinstance(node, yaml.MappingNode):
            values = [scalar(k).saying(f"{scalar(k).text}={scalar(v).text}") for k, v in node.value]
        else:
            values = [*map(scalar, node.value if isinstance(node, yaml.SequenceNode) else [node])]
        yield from ((key, value) for value in values if value.text)

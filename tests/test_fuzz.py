"""The parsers that Volery has of its own give the right value, or refuse in their own words."""

import ast
import csv
import io
import json
import math
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import accumulate, pairwise
from pathlib import Path

import msgspec
import pyjson5
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.support.model_wires import WIRES, Say
from volery.cli.options import duration
from volery.cli.tables import grids, headers, write_rows
from volery.config.agents import Roster
from volery.config.document import read_document
from volery.config.loading import parse_settings
from volery.config.patching import patch_settings
from volery.config.redaction import redacted
from volery.config.schema import Settings
from volery.models.faults import refusal
from volery.models.limits import seconds_until
from volery.models.sse import EventSplitter
from volery.models.wires import completions, messages, responses
from volery.models.wires.base import ErrorEvent
from volery.plans.reading import read_plan
from volery.records.children import Task
from volery.records.errors import ToolError, UsageError
from volery.records.scripts import Language, Program
from volery.records.surrogates import mend_surrogates
from volery.records.swarms import Grant
from volery.scripts.agent_types import apply_agent_type
from volery.scripts.engines.javascript import JavaScriptEngine
from volery.scripts.engines.javascript.source_map import map_lines
from volery.scripts.engines.python.source import with_first_line
from volery.tools.patterns import glob_matcher, ignore_rules

fuzz = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
TABLE = Path("a.csv")


def soup(*pieces):
    """Text that is dense in what a parser looks for."""
    return st.lists(st.sampled_from(pieces), max_size=16).map("".join)


def nested(keys, leaves):
    def grow(inner):
        return st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3)

    return st.recursive(leaves, grow, max_leaves=8)


GAPS = st.sampled_from(["", " ", "\n", "\r\n", "\t", "\xa0", "/* }, */", "// ', \"\n", "//\u2028"])
WORDS = soup(*"ab'\"\\/*{}[],: \né")


@st.composite
def written(draw, value):
    """As JSON5, with any of its gaps, comments, bare keys and trailing commas."""
    if isinstance(value, dict):
        ends, members = "{}", []
        for key, inner in value.items():
            bare = key.isidentifier() and draw(st.booleans())
            members.append(f"{key if bare else json.dumps(key)}{draw(GAPS)}:{draw(written(inner))}")
    elif isinstance(value, list):
        ends, members = "[]", [draw(written(inner)) for inner in value]
    else:
        return draw(GAPS) + json.dumps(value) + draw(GAPS)
    body = ",".join(draw(GAPS) + member for member in members)
    comma = "," if members and draw(st.booleans()) else ""
    return f"{draw(GAPS)}{ends[0]}{body}{comma}{draw(GAPS)}{ends[1]}{draw(GAPS)}"


@fuzz
@given(st.data(), nested(WORDS | st.just("True"), WORDS | st.integers() | st.booleans()))
def test_a_document_gives_its_value_and_where_it_stands(data, value):
    text = data.draw(written(value))
    found, span = read_document(text, "f")
    assert found == value == pyjson5.decode(text[span.start : span.end])


@fuzz
@given(
    soup(*"{}[]:,'\"\\/* \n\0\ufeff\x1c", "{a:", "1", "TRUE", "//", "/*", "*/", "\\u", "\\ud800")
)
def test_any_text_is_settings_or_a_usage_error(text):
    try:
        assert parse_settings(text, "f") == parse_settings({}, "f")
    except UsageError as error:
        assert str(error).startswith("f")


KEYS = [
    "agents",
    "list",
    "entries",
    "defaults",
    "id",
    "tools",
    "Swarm",
    "maxCostUsd",
    "policy",
    "x",
]
SCALARS = st.sampled_from([None, True, 0, -1, 10**30, 1.5, float("nan"), "", "Allow", "\ud800"])


@fuzz
@given(st.lists(st.sampled_from(KEYS), max_size=4), nested(st.sampled_from(KEYS), SCALARS))
def test_any_value_makes_agents_or_a_usage_error(path, value):
    for key in reversed(path):
        value = {key: value}
    with suppress(UsageError):
        assert Roster(parse_settings(json.dumps(value), "f"), Grant()).main.swarm.max_concurrent > 0


@fuzz
@given(
    st.data(),
    st.dictionaries(st.sampled_from("abcd"), WORDS),
    st.dictionaries(st.sampled_from("abcd"), WORDS | st.none()),
)
def test_a_patch_changes_what_it_names_and_no_more(tmp_path, data, old, patch):
    path = tmp_path / "volery.json"
    path.write_bytes(data.draw(written({"models": {"aliases": old}})).encode())
    patch_settings(path, {"models": {"aliases": patch}, "tools": {"swarm": True}})
    new = {key: value for key, value in (old | patch).items() if value is not None}
    expected = {"models": {"aliases": new}, "tools": {"swarm": True}}
    assert pyjson5.decode(path.read_bytes().decode()) == expected


@fuzz
@given(
    st.lists(st.text("a:é\u2028\x0b{", min_size=1).map(lambda text: f"<{text}>".encode())),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.sets(st.integers(0, 200)),
)
def test_events_are_the_same_wherever_a_stream_is_cut(events, newline, cuts):
    lines = [line for event in events for line in (b": ping", b"data: " + event, b"")]
    stream = b"\xef\xbb\xbf" + b"".join(line + newline for line in lines)
    pieces = [stream[a:b] for a, b in pairwise([0, *sorted(cuts), None])]
    splitter = EventSplitter()
    assert [e for piece in [*filter(None, pieces), b""] for e in splitter.feed(piece)] == events


@fuzz
@given(
    st.sampled_from(",;\t"),
    st.lists(st.tuples(*[soup(*'a1,;"\né').map("x{}".format)] * 3), min_size=1, max_size=4),
)
@example(";", [("x", "x,,\na", "x,,")])
def test_a_table_gives_back_its_cells(delimiter, rows):
    names, text = ("id", "name", "note"), io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([names, *rows])
    objects = headers.to_objects(grids.from_text(text.getvalue(), TABLE), TABLE)
    assert objects == [dict(zip(names, row, strict=True)) for row in rows]


@fuzz
@given(soup(*'ab1,,;\t|" \n\n\r', "sep=", 'sep="\n', "sep= \n", "column2"))
def test_any_text_is_a_table_or_a_usage_error(text):
    with suppress(UsageError):
        objects = headers.to_objects(grids.from_text(text, TABLE), TABLE)
        assert all(row.keys() == objects[0].keys() for row in objects)


@fuzz
@given(soup(*"ab.+(é?", "*a", "[ab]", "[!a]"), st.text("ab.+(é", max_size=3))
def test_a_glob_matches_a_name_as_fnmatch_does(pattern, name):
    assert glob_matcher(pattern)(name) == fnmatchcase(name, pattern)


@fuzz
@given(soup(*"a*?[]{},!^-\\/#: \né", "**", "[:", "[z-a]"))
def test_any_text_is_a_pattern_or_a_tool_error(text):
    assert ignore_rules(text.encode() + b"\n!kept").match_file("kept") is False
    with suppress(ToolError):
        assert glob_matcher(text)("a/b") in (True, False)


@fuzz
@given(soup("---\n", "tools:", "disallowedTools:", "model:", "Bash", "Read", *"*()[,- \n\r"))
def test_front_matter_only_narrows(text):
    task = apply_agent_type(Task(tools=("read",)), f"---\n{text}\n---\n", ["read", "shell"])
    assert set(task.tools) <= {"read"}


def test_open_brackets_in_front_matter_hide_no_denial():
    text = f"---\ndisallowedTools: {'(' * 1_000_000} Bash\n---\n"
    assert apply_agent_type(Task(), text, ["read", "shell"]).tools == ("read",)


@fuzz
@given(soup(*"019.smhdH -e٣²", "inf", "nan") | st.from_regex(r"\d+\.?\d*[smhd]", fullmatch=True))
def test_a_duration_is_a_finite_time_or_says_what_one_is(text):
    try:
        assert 0 <= duration(text) < 1e14
    except ValueError as error:
        assert "such as" in str(error)


FRONT_MATTER = soup(
    *("pool: ", "allow: ", "env: ", "gate: ", "pr: ", "protect: ", "x", "pr", "A=1", "\n", "\n- "),
    *("[", "]", "{", "}", ": ", "&a ", "*a", "!!int ", "<<", "'", "? ", "\t", '"\\ud800"', "\x85"),
)
TASKS = soup(
    *("\n## T1: a", "\n## t1: b", "\n## T2: ", "\n# ", "\n```", "\n<!--", "\n---\n", "\r", "`"),
    *("\ngate: ", "\nafter: ", "\nmeasure: ", "\nrepo: ", "\nplan: ", "\nplacement: ", "\n- **"),
    *("T1", "T2", "x", ".", "~x", "PLAN.md", " <= 1", "%", ","),
)


@fuzz
@given(FRONT_MATTER | st.just("gate: x"), TASKS)
def test_any_text_is_a_plan_or_an_error_that_names_its_file(tmp_path, matter, tasks):
    (tmp_path / ".git").mkdir(exist_ok=True)
    (path := tmp_path / "PLAN.md").write_text(f"---\n{matter}\n---\n## T0: First{tasks}")
    try:
        assert read_plan(path, Grant(workspace=str(tmp_path)), Settings()).tasks
    except UsageError as error:
        assert str(error).startswith(str(path))


@fuzz
@given(soup(*"019.smhdT:-+Z ,٣", "ms", "min", "2027-01-04", "Mon, 04 Jan ", "9999", "GMT", "inf"))
def test_a_stated_wait_is_a_finite_time_or_none(text):
    seconds = seconds_until(text, 1.8e9)
    assert seconds is None or 0 <= seconds < math.inf


ERROR_KEYS = st.sampled_from(["error", "response", "message", "code", "metadata", "retry_after"])
ERROR_WORDS = soup("try again in ", "1s", "quota", "\x1b", "\n", "hunter2-secret", "é")


@fuzz
@given(st.sampled_from([200, 400, 429, 503]), nested(ERROR_KEYS, ERROR_WORDS | SCALARS))
def test_any_refusal_is_one_clean_line(status, body):
    message = str(refusal("m", status, json.dumps(body), {}, ["hunter2-secret"]))
    assert message.isprintable() and "hunter2" not in message


@st.composite
def damaged(draw, value):
    """With one part, at any depth, swapped for something else."""
    if not value or not isinstance(value, dict | list) or draw(st.integers(0, 5)) == 5:
        return draw(nested(st.sampled_from(["type", "index", "text"]), SCALARS))
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value = value.copy()
    value[key] = draw(damaged(value[key]))
    return value


@pytest.mark.parametrize(
    ("server", "wire"),
    [*zip(WIRES, (completions.Completions, responses.Responses, messages.Messages), strict=True)],
)
@fuzz
@given(st.data())
def test_a_damaged_stream_is_a_reply_or_a_known_error(server, wire, data):
    say = Say("hello", calls=[("read", {"path": "a"})])
    events = [event for event in server.events(say, {"model": "m"}) if isinstance(event, dict)]
    at = data.draw(st.integers(0, len(events) - 1))
    events[at] = data.draw(damaged(events[at]))
    draft = wire.draft(lambda _: None)
    with suppress(ErrorEvent, msgspec.DecodeError):
        for event in events:
            draft.feed(mend_surrogates(json.dumps(event).encode()))
        assert all(call.id and call.arguments for call in draft.message("m").calls)


@fuzz
@given(soup("\\", "u", "d83d", "\ud83d", "\ude00", '"', "a"))
def test_only_lone_surrogates_are_mended(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert msgspec.json.decode(mend_surrogates(json.dumps(text).encode())) == expected


@fuzz
@given(
    soup("a", ".", ":1", "/", "/v1", "[", "]"),
    st.sampled_from(["u:hunter2@{}", "hunter2@{}", "{}/hunter2", "{}?k=hunter2", "{}#hunter2"]),
)
def test_an_address_is_shown_without_its_secret(host, form):
    servers = {"a": {"url": f"https://{form.format(f'h{host}')}"}}
    assert "hunter2" not in str(redacted(parse_settings({"mcpServers": servers}, "f")))


@fuzz
@given(soup(*'=+-@;" \t\r\n1a\uff1d'))
def test_no_written_cell_is_a_formula(cell):
    text = io.StringIO()
    write_rows([{"a": cell}], text, "csv")
    [_, [found]] = csv.reader(io.StringIO(text.getvalue(), newline=""))
    assert found.replace("'", "") == cell
    if not found.lstrip("+-").isdecimal():
        assert not any(part.lstrip().startswith((*"=+-@\uff1d",)) for part in found.split(";"))


@pytest.mark.parametrize("padding", [0, 128 << 10], ids=["short", "long"])
@fuzz
@given(st.lists(st.sampled_from([" ", "\n", ": Row\n", "\n\n// é\n", "<T>"]), max_size=20))
def test_each_word_of_typescript_is_traced_to_its_line(padding, gaps):
    pieces = [f"{gap} w{n}_" for n, gap in enumerate(gaps)]
    output = "\n".join(f"w{n}_" for n in range(len(gaps)))
    marks = map_lines("".join(pieces) + " " * padding, output)
    lines = accumulate((piece.count("\n") for piece in pieces), initial=1)
    assert marks[: len(gaps)] == [[(0, line)] for line in lines][1:]


FUTURE = "from __future__ import annotations\n"


@fuzz
@given(soup(FUTURE, '"""a"""\n', "# a\r\n", "\n", "x = 1\r", f"x = '''\n{FUTURE}'''\n"))
def test_a_python_script_keeps_its_lines_and_all_but_its_future_imports(source):
    def statements(text, shift):
        kept = [node for node in ast.parse(text).body if not isinstance(node, ast.ImportFrom)]
        return [(node.lineno + shift, ast.dump(node)) for node in kept]

    fed = with_first_line("", Program("a.py", Language.PYTHON, source))
    assert statements(fed, 0) == statements(source, 1)


@pytest.mark.parametrize("language", [Language.JAVASCRIPT, Language.TYPESCRIPT])
@settings(fuzz, max_examples=30)
@given(soup("\nconst a", "\nreturn a", "\nif (", "\nexport const b", "export {}", "\\\n", "${1}"))
async def test_compiling_changes_no_text_that_looks_like_code(engine_cache, language, text):
    source = f"export const text = String.raw`{text}`;\nreturn text"
    folders = {"cache_dir": engine_cache, "runtimes_dir": engine_cache}
    limits = {"timeout_ms": 60_000, "memory_limit_bytes": 64 << 20}
    engine = JavaScriptEngine(Program("a", language, source), **folders, **limits)
    try:
        assert json.loads((await engine.start()).ending.value) == text.replace("${1}", "1")
    finally:
        await engine.close()

"""The parsers that Volery has of its own give the right value, or refuse in their own words."""

import csv
import io
import json
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

import pyjson5
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from volery.cli.options import duration
from volery.cli.tables import grids, headers
from volery.config.agents import Roster
from volery.config.document import read_document
from volery.config.loading import parse_settings
from volery.config.patching import patch_settings
from volery.models.sse import EventSplitter
from volery.records.children import Task
from volery.records.errors import ToolError, UsageError
from volery.records.swarms import Grant
from volery.scripts.agent_types import apply_agent_type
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

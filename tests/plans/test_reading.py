import pytest

from volery.config.accounts import Account
from volery.config.schema import Settings
from volery.plans.contract import Measure
from volery.plans.reading import read_plan
from volery.records.errors import UsageError
from volery.records.swarms import Grant

SETTINGS = Settings(accounts={"work1": Account(), "cc": Account()})
PLAN = """\
---
pool: [work1, cc]
allow: [write, shell, merge]     # also network
setup: uv sync --frozen
protect: [conftest.py]
env: {DEBUG: no, VERSION: 1.10}
gate: pytest -q
---
# Title

Shared words.

## T1: Parse the header
gate: pytest -q tests/test_header.py

What to do.

```
## T9: Not a task
gate: false
```

## T2: Use it
after: T1
measure: python bench.py <= 110%

Mind this.
After: the change, it is quick.
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / ".git").mkdir()

    def read(text, **flags):
        (tmp_path / "PLAN.md").write_bytes(text if isinstance(text, bytes) else text.encode())
        grant = Grant(workspace=str(tmp_path), **flags)
        return read_plan(tmp_path / "PLAN.md", grant, SETTINGS)

    return read


def test_a_plan_becomes_a_contract(read):
    contract = read(PLAN)
    own, (one, two) = contract.own, contract.tasks.values()
    assert (contract.title, own.preface) == ("Title", "Shared words.")
    assert (own.pool, own.allow) == (("work1", "cc"), ("write", "shell", "merge"))
    assert (own.setup, own.gates) == (("uv sync --frozen",), ("pytest -q",))
    assert own.protect == ("conftest.py", "/PLAN.md")
    assert own.env == (("DEBUG", "no"), ("VERSION", "1.10"))
    assert (one.id, one.title) == ("T1", "Parse the header")
    assert one.gates == ("pytest -q tests/test_header.py",)
    assert "gate: false" in one.text
    assert (two.after, two.text) == (("T1",), "Mind this.\nAfter: the change, it is quick.")
    assert two.measures == (Measure("python bench.py", at_most=True, bound=110, relative=True),)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + PLAN.replace("\n", "\r\n"),
        "\n\n" + PLAN.replace("---\n", "--- \n"),
        PLAN.replace("after: T1", "After: t1").replace("allow: [write", "Allow: [Write"),
        PLAN.replace("after: T1", "\n- **after:** [T1]").replace("T2: Use", "T2 : Use"),
        PLAN.replace(
            "gate: pytest -q tests/test_header.py", "gate: `pytest -q tests/test_header.py`"
        ),
        PLAN.replace("[work1, cc]", "work1, cc").replace("[conftest.py]", "\n  - conftest.py"),
    ],
)
def test_a_file_as_people_save_it_is_the_same_contract(read, saved):
    assert read(saved).hash == read(PLAN).hash


def test_a_heading_is_read_as_markdown_reads_it(read):
    (task,) = read("## T1: Port it to C#\n> ## T2: Quoted\n\ngate: make").tasks.values()
    assert (task.title, task.text, task.gates) == ("Port it to C#", "> ## T2: Quoted", ("make",))


def test_only_the_tasks_are_needed_and_nothing_is_granted_unasked(read):
    assert read("## a: Do it").own.allow == ()
    assert read("## a: Do it", allow=("merge,write",)).own.allow == ("write", "merge")


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("after: T1", "after: T11", r':24: There is no task "T11". Did you mean "T1"\?'),
        ("What to do.", "after: T2", r":(16|24): .* cycle: T\d after T\d after T\d"),
        ("after: T1", "after: T2", ":24: .* cycle: T2 after T2"),
        ("work1, cc", "work1, cx", ':2: The settings have no account "cx"'),
        ("shell, merge", "shell, marge", ':3: A plan cannot allow "marge". Did you mean "merge"'),
        ("shell, merge", "shell, pr", ':3: "pr" is allowed, so the front matter needs'),
        ("protect:", "protcet:", ':5: The front matter has no "protcet". Did you mean "protect"'),
        ("after: T1", "afer: T1", ':24: A task has no "afer". Did you mean "after"'),
        ("## T2: Use", "## t1: Use", ':23: The name "t1" is taken'),
        ("## T2: Use", "## lock: Use", ':23: The name "lock" is taken'),
        pytest.param("Use it", "x" * 10_000, ":23: .* at most 10,000 characters", id="title"),
        pytest.param("uv sync", "x" * 10_000, ":4: .* at most 10,000 characters", id="setup"),
        pytest.param("bench.py", "x" * 10_000, ":25: .* at most 10,000 characters", id="measure"),
        ("## T2: Use", "## T2 Use", ":23: A task's heading looks like"),
        ("## T1: Parse", "### T1: Parse", ':14: "gate" belongs in the front matter'),
        ("<= 110%", "< fast", ":25: A measure looks like"),
        ("gate: pytest -q\n", "gate: grep a: b\n", ":7: The front matter is not YAML"),
        ("gate: pytest -q\n", "gate: ! grep a b\n", ":7: This must be plain text"),
        ("[conftest.py]", "&many [a, b]", ":5: The front matter takes no anchors"),
        pytest.param("conftest.py", "a," * 50_000, ":1: .* over 100,000 characters", id="matter"),
        pytest.param("Mind this.", "\n" * 100_000, " is over .* 100,000 lines", id="lines"),
        ("after: T1", "placement: cloud:gpu", ':24: There is no placement "cloud:gpu"'),
        ("after: T1", "repo: ../nowhere", ":24: ../nowhere is not a git repository"),
        ("after: T1", "plan: PLAN.md", ":24: PLAN.md is a child plan of itself"),
        ("---\n# Title", "# Title", ":1: The front matter is never closed"),
    ],
)
def test_a_mistake_is_refused_with_its_line(read, old, new, error):
    with pytest.raises(UsageError, match=f"PLAN.md{error}"):
        read(PLAN.replace(old, new))


def test_what_is_no_plan_is_refused(read):
    with pytest.raises(UsageError, match="has no task"):
        read("")
    with pytest.raises(UsageError, match="not UTF-8"):
        read(PLAN.encode("utf-16"))
    with pytest.raises(UsageError, match="at most 1,000 tasks"):
        read("".join(f"## T{n}: One\n" for n in range(1_001)))


def test_child_plans_cannot_grow_without_bound(read, tmp_path):
    for n in range(400):
        (tmp_path / f"{n}.md").write_text(f"## deep: Down\nplan: {n + 1}.md")
    with pytest.raises(UsageError, match="has over 120 characters"):
        read("## A: a\nplan: 0.md")

    (tmp_path / "wide.md").write_text("## X: x")
    with pytest.raises(UsageError, match="are over 8 MiB"):
        read("word " * 200_000 + "".join(f"\n## T{n}: t\nplan: wide.md" for n in range(10)))


def test_a_child_plan_runs_under_the_same_grant_or_a_narrower_one(read, tmp_path):
    outer = "---\nallow: [write, shell]\ngate: g\n---\n## A: a\n## B: b\nafter: A\nplan: sub.md\n"
    outer += "## C: c\nafter: B"
    inner = "---\nallow: [write]\n---\n## X: x\n## Y: y\nafter: X"
    (tmp_path / "sub.md").write_text(inner)
    contract = read(outer)
    after = {id: task.after for id, task in contract.tasks.items()}
    assert after == {"A": (), "B.X": ("A",), "B.Y": ("A", "B.X"), "C": ("B.X", "B.Y")}
    assert (contract.terms_of("B.X").allow, contract.terms_of("B.X").gates) == (("write",), ("g",))
    assert contract.regranted((), {"write", "shell", "merge"}).terms_of("B.X").allow == ("write",)

    (tmp_path / "sub.md").write_text(inner.replace("write", "write, network"))
    with pytest.raises(UsageError, match=r'sub.md:2: The outer plan does not allow "network"'):
        read(outer)

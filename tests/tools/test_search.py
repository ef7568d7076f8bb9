import pytest

from volery.tools import search

TREE = ["a.py", "b.js", "src/c.py", "src/d/e.ts", "src/é [1].py"]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", ["a.py"]),
        ("./**/*.py", ["a.py", "src/c.py", "src/é [1].py"]),
        ("src/**/?.{py,ts}", ["src/c.py", "src/d/e.ts"]),
        ("[!a].*", ["b.js"]),
        (r"src/é \[1\].py", ["src/é [1].py"]),
        ("{src/d/*,b.js}", ["b.js", "src/d/e.ts"]),
        ("missing/*", []),
    ],
)
async def test_glob(box, pattern, found):
    box.put(dict.fromkeys(TREE, ""))
    assert await box.call("glob", pattern=pattern) == found


@pytest.mark.parametrize("pattern", ["../*", "/*"])
async def test_glob_stays_inside(box, pattern):
    assert (await box.error("glob", pattern=pattern)).code == "forbidden"


async def test_gitignore_is_respected_unless_the_folder_is_named(box):
    box.put(dict.fromkeys(["a.log", "build/b", "src/keep.log", "src/c.log", ".git/HEAD"], "x"))
    box.put(
        {".gitignore": "\ufeff*.log\r\n\r\nbuild/\r\n!\r\n[z-a]\r\n", "src/.gitignore": "!keep.log"}
    )
    assert [hit["path"] for hit in await box.call("grep", pattern="^x")] == ["src/keep.log"]
    assert await box.call("glob", pattern="src/*.log") == ["src/keep.log"]
    assert await box.call("glob", pattern="build/*") == ["build/b"]


@pytest.mark.parametrize("block", [1, 7, 1 << 20])
async def test_grep_numbers_lines(box, monkeypatch, block):
    monkeypatch.setattr(search, "BLOCK_BYTES", block)
    box.put({"s/a.py": "\ufeffOne\r\n\r\ntwo one\r\nthree\r\nlast one", "b.js": "one\n"})
    assert await box.call("grep", pattern="(?i)one$", glob="*.py") == [
        {"path": "s/a.py", "line": 1, "text": "One"},
        {"path": "s/a.py", "line": 3, "text": "two one"},
        {"path": "s/a.py", "line": 5, "text": "last one"},
    ]
    assert await box.shown("grep", pattern="^$") == "s/a.py:2:"
    assert await box.shown("grep", pattern=r"one\sthree") == "No matches."


async def test_no_pattern_backtracks(box):
    box.put({"a" * 200: "a" * 100_000 + "!", ".gitignore": "*a" * 30 + "b"})
    assert await box.call("grep", pattern="^(a+)+$") == []
    assert await box.call("glob", pattern="*a" * 30 + "b") == []
    assert "RE2" in str(await box.error("grep", pattern="(?=a)"))


async def test_too_many_results_are_an_error(box, monkeypatch):
    monkeypatch.setattr(search, "MAX_RESULTS", 2)
    box.put({"a": "x\nx\nx\n"})
    assert (await box.error("grep", pattern="x")).code == "too_large"

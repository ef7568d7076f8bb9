"""The docs' examples run, and their links lead somewhere."""

import re
import sys
from pathlib import Path

import pytest

from volery.config.loading import parse_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ENDINGS = {"js": "js", "ts": "ts", "python": "py"}


def blocks(*languages):
    return [
        pytest.param(language, code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, (language, code) in enumerate(
            re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE), 1
        )
        if language in languages
    ]


@pytest.mark.parametrize(("language", "code"), blocks(*ENDINGS))
def test_a_script_runs(volery, language, code):
    volery.write("README.md", "# A project")
    volery.write("mail/one.txt", "Hello")
    name = volery.write(f"example.{ENDINGS[language]}", code)
    if re.search(r"^(import|from) volery", code, re.MULTILINE):
        done = volery.spawn(sys.executable, name).finish()
    else:
        done = volery("run", name)
    assert done.code == 0, done.err
    assert done.out


@pytest.mark.parametrize(("language", "code"), blocks("json5"))
def test_settings_load(language, code):
    assert parse_settings(code, "the example") != parse_settings("{}", "nothing")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]

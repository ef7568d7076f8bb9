"""docs/plans-tutorial.md, from one Claude Code login and no settings file."""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

from tests.support.clis import own_login
from tests.support.plans import Cast, landed, write
from tests.support.programs import require
from tests.support.repository import make_repository

EXAMPLE = Path(__file__).parents[2] / "examples/plan-durations"
MODULE = "src/durations/__init__.py"
PARSE = """
import re

def parse(text):
    found = re.fullmatch(r"(?:(\\d+)h)?(?:(\\d+)m)?(?:(\\d+)s)?", text)
    if not text or not found:
        raise ValueError(f"{text!r} is not a duration")
    return sum(int(n or 0) * unit for n, unit in zip(found.groups(), (3600, 60, 1)))
"""
SPELL = "def spell(seconds):\n    return f'{seconds // 3600}h{seconds % 3600 // 60}m'\n"
TEST = "import durations\n\ndef test_it():\n    assert durations.{}\n"
RUN_TESTS = ("shell", {"command": "pytest -q"})
# What pip does, with this environment's pytest in place of a download.
OFFLINE = (
    f"setup: {sys.executable} -m venv --without-pip .venv"
    f" && printf '%s\\n' $PWD/src {sysconfig.get_path('purelib')}"
    " > $(echo .venv/lib/*/site-packages)/durations.pth"
    " && echo 'exec python -m pytest \"$@\"' > .venv/bin/pytest && chmod +x .venv/bin/pytest"
)


def test_the_tutorial(volery, model):
    require("bwrap")
    one = [write(MODULE, PARSE), write("tests/test_compound.py", TEST.format("parse('1h1s') > 0"))]
    two = [write(MODULE, PARSE + SPELL), write("tests/test_spell.py", TEST.format("spell(5400)"))]
    cast = model.respond = Cast(T1=lambda _: [*one, RUN_TESTS], T2=lambda _: two)
    del volery.env["VOLERY_CONFIG"]
    volery.env |= own_login("claude", volery.folder / "claude", model)
    repo = shutil.copytree(EXAMPLE, volery.workspace, dirs_exist_ok=True)
    plan = (repo / "PLAN.md").read_text()
    if os.environ.get("VOLERY_TEST_PIP"):
        volery.env |= {name: value for name, value in os.environ.items() if name[:4] == "PIP_"}
    else:
        volery.env["PATH"] += f":{Path(sys.executable).parent}"
        plan = re.sub("setup: .*", lambda _: OFFLINE, plan)
        plan = plan.replace("env: {", "env: {PYTEST_DISABLE_PLUGIN_AUTOLOAD: 1, ")
    make_repository(repo, {"PLAN.md": plan})

    checked = volery("plan", "check", "PLAN.md")
    assert (checked.code, model.requests) == (0, []), checked.out
    assert "succession can only wait for a reset" in checked.out
    assert "`pytest -q tests/test_spell.py` fails now" in checked.out

    done = volery("plan", "run", "PLAN.md", "--id", "durations", "--model", "claude/default")

    assert done.code == 0, done.err
    assert landed(repo, "durations") == ["T1", "T2"]
    assert "6 passed" in cast.results("T1")[-1]
    assert "`pytest -q tests/test_spell.py` (seen to fail)" in done.out
    assert not (repo / ".venv").exists()
    print(checked.err, checked.out, done.err, done.out, sep="\n")

"""What counts as evidence. These decisions touch no state."""

import math
import re

from volery.host.processes import Completed
from volery.plans.branches import Change
from volery.plans.contract import Measure, Words
from volery.tools.patterns import ignore_rules

_TESTS = ignore_rules(
    b"test/\ntests/\nspec/\n__tests__/\ntestdata/\nconftest.py\ntest_*\ntest.*\ntests.*\n"
    b"*_test.*\n*_spec.*\n*.test.*\n*.spec.*\ncheck*.sh\n"
)
_MISSING_PROGRAM = re.compile(
    r"^(\S*sh|env): .*(not found|No such file.*)$|^\S+: No module.*", re.MULTILINE
)
_NOTHING_MATCHED = re.compile(
    r"\b(no (tests?|(\w+ )?files?|specs?)( \w+)? (ran|run|found|matched|matching|to run|collected)"
    r"|no test files|(ran|running|collected|found|checked) 0 (tests?|items?|files?)"
    r"|0 (tests|passing|examples))\b"
    r"|^[^\w\n]*(tests 0$|\d+ (skipped|deselected)[, \w]* in \d)",
    re.IGNORECASE | re.MULTILINE,
)
_SOMETHING_RAN = re.compile(
    r"\b[1-9]\d* pass(ed|ing)\b|^Ran [1-9]\d* test|^ok\s(?!.*no tests)", re.MULTILINE
)
CONFLICT_MARKER = re.compile(r"^\+(<{7}|>{7}) [0-9a-f]{40}", re.MULTILINE)
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?")


def tests_in(change: Change) -> Words:
    return tuple(filter(_TESTS.match_file, change.paths))


def objection(change: Change, protect: Words) -> str | None:
    """What is wrong with a change, before any gate runs."""
    if not change.paths:
        return "You changed nothing. If the task needs no change, say so to the lead with `ask`."
    # In lower case, as on macOS one spelling reaches the file of another.
    rules = ignore_rules("\n".join(protect).lower().encode())
    if touched := [path for path in change.paths if rules.match_file(path.lower())]:
        return (
            f"No lane may change: {', '.join(touched)}. "
            f"Restore each one as it is in the commit {change.onto}, or delete it if it is new."
        )
    return None


def log_of(done: Completed) -> str:
    return f"{done.stdout}\n{done.stderr}".strip()


def failure(done: Completed) -> str | None:
    if done.timed_out:
        return "took too long"
    return f"failed with status {done.returncode}" if done.returncode else None


def fault(done: Completed, *, seen_to_fail: bool) -> str | None:
    """Why a run of a gate is no pass."""
    log = log_of(done)
    if failed := failure(done):
        return failed
    if _MISSING_PROGRAM.search(log):
        return "is hollow: a program is missing"
    if _NOTHING_MATCHED.search(log) and not _SOMETHING_RAN.search(log):
        return "is hollow: no tests or files matched"
    if not log and not seen_to_fail:
        return "is hollow: it printed nothing, and has never been seen to fail"
    return None


def number_in(done: Completed) -> float | None:
    """The last that a measure's command printed."""
    numbers = [] if done.returncode else _NUMBER.findall(done.stdout)
    number = float(numbers[-1].replace(",", "")) if numbers else math.nan
    return number if math.isfinite(number) else None


def is_within(measure: Measure, base: float, value: float) -> bool:
    limit = base + abs(base) * (measure.bound - 100) / 100 if measure.relative else measure.bound
    return math.isclose(value, limit) or (value < limit) == measure.at_most

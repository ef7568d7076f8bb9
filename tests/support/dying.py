"""Runs `volery`, and kills it at the first commit after which a query finds a row.

run_until_stored(volery, "children WHERE status = 'failed'", "run", "script.js")
"""

import signal
import sys

PROGRAM = """
import os, signal, sys
from volery.cli import main
from volery.store.commits import Writer

rows = sys.argv.pop(1)

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def land(writer, commit, error, real=Writer._land):
    if writer._connection.execute(f"SELECT 1 FROM {rows}").fetchall():
        die()
    real(writer, commit, error)

Writer._land = land
%s
main()
"""


def run_until_stored(volery, rows, *arguments, patch=""):
    """`patch` is more Python, which may call `die()`."""
    process = volery.spawn(sys.executable, "-c", PROGRAM % patch, rows, *arguments)
    assert process.finish().code == -signal.SIGKILL


def holding(table, text):
    return f"{table} WHERE instr(CAST(record AS TEXT), '{text}')"

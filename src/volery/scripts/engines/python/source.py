"""The user's source as Monty is fed it, and Monty's errors in the user's terms."""

import re

from pydantic_monty import MontyRuntimeError, MontySyntaxError

from volery.records.scripts import Program

USE_THE_LIBRARY = "For full Python, use the library (volery.Swarm) and run the file with python."

_SCRIPT_FEED = "<python-input-1>"  # the prelude is fed first
_HEADER = re.compile(r'''(?:\s|#.*|"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|from __future__ .*)*+''')
_STAND_INS = {
    "binascii.Incomplete": "SwarmAgentError",
    "decimal.Clamped": "SwarmRefusedError",
    "decimal.Subnormal": "ToolError",
}
_HINTS = {
    r"Task\.cancel\(\)": "Use race(...), which kills the children that lose.",
    r"gather\(\) does not yet support keyword": "Use all_settled(...) for return_exceptions.",
    r"attribute '(run_id|status|result|schema_error|code)'$": "Of an error, use failure(error).",
    r"^SyntaxError: .*(too large|too many)": (
        "Split it into functions, and pass data with --args @FILE."
    ),
    r"^(ModuleNotFound|Import|NotImplemented)Error|Monty does not|module '\w+' has no attribute": (
        USE_THE_LIBRARY
    ),
}


def with_first_line(line: str, program: Program) -> str:
    """`line` and then the script, less any `from __future__`, which would have to come first."""
    source = re.sub(r"\r\n?", "\n", program.source.removeprefix("\ufeff"))
    source = _HEADER.sub(lambda m: re.sub(r"(?m)^from __future__ .*", "", m[0]), source, count=1)
    return f"{line}\n{source}"


def describe(error: MontyRuntimeError | MontySyntaxError, name: str, awaiting_line: int) -> str:
    """A task's traceback ends at that task, so it may hold no line but `awaiting_line`."""
    kind, colon, message = error.display("type-msg").partition(": ")
    text = _STAND_INS.get(kind, kind) + colon + message
    lines = [frame.line - 1 for frame in error.traceback() if frame.filename == _SCRIPT_FEED]
    line = lines[-1] if lines else awaiting_line
    hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, text)]
    place = f"{name}:{line}" if line else name
    return "\n".join([text, f"    at {place}", *([] if kind in _STAND_INS else hints[:1])])

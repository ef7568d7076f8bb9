"""The tool `shell`."""

import sys
from pathlib import Path

from volery.config import schema
from volery.host.access import Sandbox
from volery.host.confinement import run_confined, shell_command
from volery.records.errors import ToolError, UsageError
from volery.tools.define import Arguments, Count
from volery.tools.protocol import ToolContext, ToolResult
from volery.tools.sizes import MAX_BYTES, PAGE_CHARACTERS, too_large
from volery.tools.workspace import root_of

MAX_COMMAND_BYTES = 100_000  # Linux takes no argument over 128 KiB


class Shell(Arguments):
    command: str
    timeout_seconds: Count = sys.maxsize


async def shell(settings: schema.Shell, arguments: Shell, context: ToolContext) -> ToolResult:
    if "\0" in arguments.command or len(arguments.command.encode()) > MAX_COMMAND_BYTES:
        raise ToolError(
            f"A command is text of at most {MAX_COMMAND_BYTES:,} bytes.", "invalid_arguments"
        )
    seconds = min(arguments.timeout_seconds, settings.timeout_seconds)
    root = root_of(context)
    try:
        done = await run_confined(
            context.supervisor,
            shell_command(arguments.command),
            Sandbox(root, context.hidden, readable_paths(settings), network=context.network),
            env=settings.env,
            timeout=seconds,
            max_output_bytes=PAGE_CHARACTERS // 2 if context.for_model else MAX_BYTES,
        )
    except UsageError as error:
        raise ToolError(str(error), "confinement_unavailable") from None

    output = done.stdout + (f"\n[stderr]\n{done.stderr}" if done.stderr else "")
    if done.timed_out:
        raise ToolError(
            f"The command was killed after {seconds} s (at most tools.shell.timeoutSeconds). "
            f"Its last output:\n{output[-2000:]}",
            "timeout",
        )
    value = {"exitCode": done.returncode, "stdout": done.stdout, "stderr": done.stderr}
    remedy = "Send it to a file in the workspace to see all of it."
    if context.for_model:
        cut = f" Output was cut. {remedy}" if done.truncated else ""
        return ToolResult(value, f"{output}\n[Exit code {done.returncode}.{cut}]".lstrip("\n"))
    if done.truncated:
        raise too_large(f"The command exited with {done.returncode}, but its output", remedy)
    return ToolResult(value)


def readable_paths(settings: schema.Shell) -> tuple[Path, ...]:
    try:
        Path.home()  # confinement hides it, so it must be known
        return tuple(Path(path).expanduser() for path in settings.readable)
    except RuntimeError:
        raise UsageError(
            "A home folder is unknown: set HOME, and check each ~ in tools.shell.readable."
        ) from None

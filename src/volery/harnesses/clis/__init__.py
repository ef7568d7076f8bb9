"""Claude Code and Codex as harnesses, for the models `claude/MODEL` and `codex/MODEL`."""

from collections.abc import Mapping
from pathlib import Path

from volery.harnesses.protocol import Harness
from volery.tools.protocol import ToolContext


def open_cli(
    name: str, *, context: ToolContext, environ: Mapping[str, str], folder: Path, home: Path | None
) -> Harness:
    """`folder` is private to the swarm. `home` is the CLI's config folder, by default its own."""
    from volery.harnesses.clis.claude import ClaudeCode
    from volery.harnesses.clis.codex import Codex
    from volery.harnesses.clis.harness import CliHarness

    cli = {"claude": ClaudeCode, "codex": Codex}[name]
    return CliHarness(cli(context.supervisor, environ, folder / name, home))

import io
from pathlib import Path

import click

from volery.cli.launch import with_archive
from volery.cli.options import json_option
from volery.cli.tables import write_rows, write_value
from volery.cli.terminal import print_json, print_text
from volery.gateway.archive import Archive
from volery.records.base import Json, to_json
from volery.records.children import Child, Task
from volery.records.errors import UsageError
from volery.records.tilde import expanded


@click.command("export")
@click.argument("swarm_id", metavar="ID")
@click.option("--format", type=click.Choice(["jsonl", "json", "csv"], False))
@click.option("--out", type=Path, metavar="FILE", help="Write to .json, .jsonl or .csv instead.")
@json_option
@with_archive
async def command(
    archive: Archive, swarm_id: str, format: str | None, out: Path | None, as_json: bool
) -> None:
    """Write a row for each child, also of a swarm that is paused or still running."""
    format = format or ("json" if as_json else None)
    if out and format and out.suffix.lower() != f".{format}":
        raise UsageError(f"The ending of --out sets its format, and {out} is no .{format} file.")
    with archive.open(swarm_id) as reader:
        rows = (_row(child, reader.task(child.number)) for child in reader.children())
        if out:
            write_value(list(rows), expanded(out))
        elif format == "json":
            print_json(list(rows))
        elif format == "csv":
            write_rows(rows, table := io.StringIO(), "csv")
            print_text(table.getvalue())
        else:
            for row in rows:
                print_text(to_json(row))


def _row(child: Child, task: Task) -> dict[str, Json]:
    outcome = child.outcome
    return {
        "runId": child.run_id,
        "label": child.label,
        "phase": child.phase,
        "status": child.status.value,
        "prompt": task.prompt,
        "result": outcome.value if outcome else None,
        "error": outcome.error if outcome else None,
        "model": child.model,
        "account": child.account,
        "branch": child.branch,
        "inputTokens": child.usage.input_tokens,
        "outputTokens": child.usage.output_tokens,
        "costUsd": child.usage.cost_usd,
    }

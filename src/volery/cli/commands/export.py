import sys
from pathlib import Path
from typing import Literal

import click

from volery.cli.launch import with_gateway
from volery.cli.tables import write_rows, write_value
from volery.gateway.gateway import Gateway
from volery.records.base import Json
from volery.records.children import Child, Task


@click.command("export")
@click.argument("swarm_id", metavar="ID")
@click.option("--format", type=click.Choice(["jsonl", "csv"], False), default="jsonl")
@click.option("--out", type=Path, metavar="FILE", help="Write to .json, .jsonl or .csv instead.")
@with_gateway
async def command(
    gateway: Gateway, swarm_id: str, format: Literal["jsonl", "csv"], out: Path | None
) -> None:
    """Write a row for each child, also of a swarm that is paused or still running."""
    with gateway.archive.open(swarm_id) as reader:
        rows = (_row(child, reader.task(child.number)) for child in reader.children())
        if out:
            write_value(list(rows), out.expanduser())
        else:
            write_rows(rows, sys.stdout, format)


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

import time

import click

from volery.cli.launch import with_archive
from volery.cli.options import json_option
from volery.cli.progress import tally
from volery.cli.terminal import one_line, print_json, print_table, say, spending
from volery.gateway.archive import Archive
from volery.records.swarms import Summary


@click.command("ls")
@json_option
@with_archive
async def command(archive: Archive, as_json: bool) -> None:
    """List swarms, the newest first."""
    summaries, problems = archive.listing()
    if as_json:
        print_json(summaries)
    elif summaries:
        print_table([["ID", "STATUS", "BEGUN", "CHILDREN", "SPENT", "WHAT"], *map(_row, summaries)])
    else:
        say("No swarms yet. Begin one with `volery run SCRIPT`.")
    for problem in problems:
        say(f"volery: {problem}")


def _row(summary: Summary) -> list[str]:
    return [
        summary.id,
        summary.status,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(summary.created_at)),
        tally(summary.counts),
        spending(summary.usage),
        one_line(summary.name, 60),
    ]

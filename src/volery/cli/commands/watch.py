import click

from volery.cli.closing import conclude
from volery.cli.launch import with_archive
from volery.cli.options import json_option
from volery.cli.progress import showing
from volery.gateway.archive import Archive
from volery.gateway.remote import follow


@click.command("watch")
@click.argument("swarm_id", metavar="ID")
@json_option
@with_archive
async def command(archive: Archive, swarm_id: str, as_json: bool) -> int:
    """Follow a swarm that another process runs. Ctrl-C leaves it running."""
    archive.require(swarm_id)
    async with showing() as view:
        async for batch in follow(archive, swarm_id):
            for _, event in batch:
                view.hear(event)
    return conclude(archive, swarm_id, as_json, deliver=False)

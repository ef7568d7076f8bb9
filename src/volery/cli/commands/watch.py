import click

from volery.cli.closing import conclude
from volery.cli.launch import with_gateway
from volery.cli.options import json_option
from volery.cli.progress import showing
from volery.gateway.gateway import Gateway
from volery.gateway.remote import follow


@click.command("watch")
@click.argument("swarm_id", metavar="ID")
@json_option
@with_gateway
async def command(gateway: Gateway, swarm_id: str, as_json: bool) -> int:
    """Follow a swarm that another process runs. Ctrl-C leaves it running."""
    gateway.archive.require(swarm_id)
    async with showing() as view:
        async for batch in follow(gateway.archive, swarm_id):
            for _, event in batch:
                view.hear(event)
    return conclude(gateway.archive, swarm_id, as_json, deliver=False)

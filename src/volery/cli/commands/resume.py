import click

from volery.cli.closing import conclude
from volery.cli.foreground import drive
from volery.cli.launch import with_gateway
from volery.cli.options import grant_options, json_option
from volery.gateway.gateway import Gateway
from volery.records.errors import UsageError
from volery.records.swarms import Grant, SwarmKind


@click.command("resume")
@click.argument("swarm_id", metavar="ID")
@grant_options
@json_option
@with_gateway
async def command(gateway: Gateway, swarm_id: str, grant: Grant, as_json: bool) -> int:
    """Go on with a swarm. Its limits and grants are remembered, and a flag changes them."""
    header = gateway.archive.header(swarm_id)
    if header.is_final:
        return conclude(gateway.archive, swarm_id, as_json)
    if header.kind is SwarmKind.LIBRARY:
        raise UsageError(f"A Python program began {swarm_id}. Run that program again.")
    return conclude(gateway.archive, await drive(gateway.reopen(swarm_id, grant)), as_json)

import click

from volery.cli.closing import describe
from volery.cli.launch import with_gateway
from volery.cli.options import config_option, json_option
from volery.cli.terminal import print_json, say
from volery.gateway.gateway import Gateway
from volery.gateway.remote import ask_owner
from volery.records.children import swarm_of
from volery.records.errors import UsageError
from volery.records.swarms import Grant


@click.command("stop")
@click.argument("name", metavar="ID")
@config_option
@json_option
@with_gateway
async def command(gateway: Gateway, name: str, config: str | None, as_json: bool) -> None:
    """End a swarm for good, or one child (ID.3). To pause instead, send Ctrl-C or SIGTERM."""
    archive, swarm_id = gateway.archive, swarm_of(name) or name
    if swarm_id == name:
        await gateway.stop(swarm_id, Grant(config=config) if config else None)
    elif not archive.child(name).status.ended and not await ask_owner(
        archive.require(swarm_id), {"do": "kill", "runId": name}
    ):
        raise UsageError(f"{swarm_id} is not running, so {name} is not either.")
    summary = archive.summary(swarm_id)
    if as_json:
        print_json(summary)
    say(describe(archive, summary))

import logging

import click

from volery.cli.launch import with_gateway
from volery.cli.options import grant_options
from volery.gateway.gateway import Gateway
from volery.records.swarms import Grant


@click.command("serve")
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    metavar="N",
    help="On 127.0.0.1. 0 takes a free one.  [default: 7410, or else a free one]",
)
@click.option("--no-standby", is_flag=True, help="Exit if a server is running already.")
@grant_options
@with_gateway
async def command(gateway: Gateway, port: int | None, no_standby: bool, grant: Grant) -> None:
    """Serve the Control UI, the API and MCP, and run detached swarms.

    The flags that limit and grant are for the sessions that begin through the server.
    """
    from volery.web.server import serve

    logging.basicConfig(format="%(message)s")
    logging.getLogger("volery.web").setLevel(logging.INFO)
    await serve(gateway, port, grant, standby=not no_standby)

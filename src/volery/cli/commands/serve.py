import asyncio
import logging
from contextlib import suppress

import click

from volery.cli.launch import on_ending_signals, with_gateway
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
    from volery.cli.tables import write_value
    from volery.web.server import serve

    logging.basicConfig(format="%(message)s")
    logging.getLogger("volery.web").setLevel(logging.INFO)
    serving = asyncio.create_task(serve(gateway, port, grant, write_value, standby=not no_standby))
    # Only once, since a second cancellation would cut the shutdown short.
    on_ending_signals(lambda _: serving.cancelling() or serving.cancel())
    with suppress(asyncio.CancelledError):
        await serving

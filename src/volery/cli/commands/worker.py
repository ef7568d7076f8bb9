import asyncio
import math
import signal
import time

import click

from volery.cli.launch import with_gateway
from volery.cli.options import COUNT, config_option
from volery.cli.terminal import say
from volery.gateway.gateway import Gateway
from volery.harnesses.remote import require_temporal
from volery.records.swarms import Grant

_SECONDS_BETWEEN_LIKE_LINES = 30


@click.command("worker")
@click.argument("profile")
@click.option("--slots", type=COUNT, default=8, metavar="N", help="Children at once.  [default: 8]")
@click.option("--allow", multiple=True, metavar="write,shell,network", help="Grant tools.")
@click.option("--model", metavar="PROVIDER/ID", help="Lend a provider that the settings omit.")
@click.option("--workspace", metavar="DIR", help="For a child with no worktree.  [default: here]")
@config_option
@with_gateway
async def command(
    gateway: Gateway,
    profile: str,
    slots: int,
    allow: tuple[str, ...],
    model: str | None,
    workspace: str | None,
    config: str | None,
) -> None:
    """Run the children that swarms place on cloud:PROFILE."""
    require_temporal()
    from volery.gateway.worker import open_worker

    last, last_at = "", -math.inf

    def tell(text: str) -> None:
        nonlocal last, last_at
        if text != last or time.monotonic() - last_at > _SECONDS_BETWEEN_LIKE_LINES:
            last, last_at = text, time.monotonic()
            say(text)

    grant = Grant(allow=allow, model=model, workspace=workspace, config=config)
    async with open_worker(gateway, profile.removeprefix("cloud:"), grant, slots, tell) as worker:

        def drain() -> None:
            say("Draining. Another signal drops the turns in flight.")
            worker.drain()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, drain)
        say(f"A worker of cloud:{worker.server.name}, with {slots} slots.")
        await worker.serve()

"""Gives a swarm to the server, so that it outlives the command that began it."""

import asyncio
import subprocess
import sys

from volery.gateway.gateway import Gateway
from volery.records.errors import UsageError
from volery.records.swarms import Grant
from volery.web.seat import Resume, seat_of, send

_SERVE = (
    sys.executable,
    "-P",
    "-c",
    "from volery.cli import main; main()",
    "serve",
    "--no-standby",
)


async def hand_over(gateway: Gateway, swarm_id: str) -> str:
    """Have the server resume a swarm that nobody owns, starting one if there is none.

    Returns the address of the swarm's page, which holds no token.
    """
    errand, log = Resume(swarm_id, Grant()), seat_of(gateway.home).path / "serve.log"
    server, has_left = None, False
    while not (running := await send(gateway.home, errand)):
        if has_left:
            raise UsageError(
                f"The server did not start: see {log}. Go on with `volery resume {swarm_id}`."
            )
        if not server:
            gateway.home.make(log.parent)
            with log.open("ab") as output:
                # Not asyncio's subprocess, which would end with this process's loop.
                server = subprocess.Popen(  # noqa: ASYNC220
                    _SERVE,
                    env=gateway.environ,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
        await asyncio.sleep(0.05)
        has_left = server.poll() is not None  # perhaps for another that began at the same time
    return running.url

from pathlib import Path

import click

from volery.cli.launch import with_gateway
from volery.cli.options import grant_options
from volery.cli.terminal import say
from volery.gateway.gateway import Gateway
from volery.records.swarms import Grant
from volery.scripts.programs import engine_for, read_program


@click.command("check")
@click.argument("script")
@grant_options
@with_gateway
async def command(gateway: Gateway, script: str, grant: Grant) -> None:
    """Check that a script compiles and that the settings hold, without spending."""
    program = read_program(script, Path(grant.workspace or "."))
    async with gateway.rehearse(grant) as services:
        engine = engine_for(program, services.roster.main.code, gateway.home)
    try:
        await engine.check()
    finally:
        await engine.close()
    say(f"{program.name} compiles.")

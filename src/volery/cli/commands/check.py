from pathlib import Path

import click

from volery.cli.launch import FAILED, with_gateway
from volery.cli.options import grant_options, json_option
from volery.cli.terminal import print_json, say
from volery.gateway.gateway import Gateway
from volery.records.errors import ScriptError
from volery.records.swarms import Grant
from volery.scripts.programs import engine_for, read_program


@click.command("check")
@click.argument("script")
@grant_options
@json_option
@with_gateway
async def command(gateway: Gateway, script: str, grant: Grant, as_json: bool) -> int:
    """Check that a script compiles and that the settings hold, without spending."""
    program = read_program(script, Path(grant.workspace or "."))
    async with gateway.rehearse(grant) as services:
        engine = engine_for(program, services.roster.main.code, gateway.home)
    problem = None
    try:
        await engine.check()
    except ScriptError as error:
        problem = str(error)
    finally:
        await engine.close()
    if as_json:
        print_json({"name": program.name, "ok": not problem, "error": problem})
    say(problem or f"{program.name} compiles.")
    return FAILED if problem else 0

from functools import partial
from pathlib import Path

import click

from volery.cli.closing import conclude
from volery.cli.foreground import detach, drive
from volery.cli.launch import with_gateway
from volery.cli.options import COUNT, grant_options, id_option, json_option
from volery.gateway.gateway import Gateway, new_header
from volery.gateway.owned import Owned
from volery.records.base import to_json
from volery.records.errors import UsageError
from volery.records.swarms import Delivery, Grant, SwarmKind
from volery.records.tilde import expanded
from volery.scripts.programs import read_program


@click.command("run")
@click.argument("script")
@click.option("--args", metavar="JSON|@FILE", help="What the script gets as `args`.")
@click.option("--limit", type=COUNT, metavar="N", help="Try only the first rows of --args.")
@click.option("--out", type=Path, metavar="FILE", help="Write the value to .json, .jsonl or .csv.")
@click.option("--reuse", metavar="ID", help="Take the results that this swarm finished.")
@click.option("--detach", "detached", is_flag=True, help="Hand it to `volery serve`.")
@id_option
@grant_options
@json_option
@with_gateway
async def command(
    gateway: Gateway,
    script: str,
    args: str | None,
    limit: int | None,
    out: Path | None,
    reuse: str | None,
    detached: bool,
    swarm_id: str | None,
    grant: Grant,
    as_json: bool,
) -> int:
    """Run a script: .js, .mjs, .ts, .py, or the name of a saved workflow."""
    program = read_program(script, Path(grant.workspace or "."))
    header = new_header(swarm_id, SwarmKind.SCRIPT, program.name, grant)
    header.reuse = reuse
    program.args = _arguments(args, limit, header.delivery)
    if out:
        from volery.cli.tables import check_out

        check_out(expanded(out))
        header.delivery.out = str(expanded(out).absolute())
    begin = partial(Owned.begin_script, program=program)
    if detached:
        return await detach(gateway, header, begin, as_json)
    return conclude(gateway.archive, await drive(gateway.create(header), begin), as_json)


def _arguments(given: str | None, limit: int | None, delivery: Delivery) -> str:
    if given is None:
        if limit:
            raise UsageError("--limit needs rows, which come from --args.")
        return "null"
    from volery.cli.tables import first_rows, read_args

    value = read_args(given)
    if limit:
        value, rows = first_rows(value, limit)
        if rows > limit:
            delivery.rows_tried, delivery.rows_in_all = limit, rows
    return to_json(value)

import click

from volery.cli.closing import conclude
from volery.cli.foreground import drive
from volery.cli.launch import with_gateway
from volery.cli.options import grant_options, id_option, json_option, text_or_input
from volery.cli.terminal import one_line, say
from volery.gateway.gateway import Gateway, new_header
from volery.records.errors import UsageError
from volery.records.swarms import Grant, SwarmKind


@click.command("ask")
@click.argument("prompt", type=text_or_input)
@click.option("--continue", "earlier", metavar="ID", help="Follow up on an earlier ask.")
@id_option
@grant_options
@json_option
@with_gateway
async def command(
    gateway: Gateway,
    prompt: str,
    earlier: str | None,
    swarm_id: str | None,
    grant: Grant,
    as_json: bool,
) -> int:
    """Run a parent agent, which writes its own scripts. A PROMPT of - is read from the input."""
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    if earlier:
        _check_can_follow_up(gateway, earlier, swarm_id)
        owning = gateway.reopen(earlier, grant)
    else:
        owning = gateway.create(new_header(swarm_id, SwarmKind.ASK, one_line(prompt, 80), grant))
    summary = await drive(owning, lambda owned: owned.begin_turn(prompt))
    status = conclude(gateway.archive, summary, as_json)
    if status == 0:
        say(f"Follow up with: volery ask --continue {summary.id} PROMPT")
    return status


def _check_can_follow_up(gateway: Gateway, earlier: str, new_id: str | None) -> None:
    header = gateway.archive.header(earlier)
    if new_id:
        raise UsageError("--continue keeps the swarm's id, so it takes no --id.")
    if header.kind is not SwarmKind.ASK:
        raise UsageError(f"`volery ask` did not begin {earlier}.")
    if not header.status.finished:
        raise UsageError(f"{earlier} has not answered yet. First: volery resume {earlier}")

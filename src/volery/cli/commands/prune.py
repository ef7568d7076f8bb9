import click

from volery.cli.launch import with_archive
from volery.cli.options import duration, json_option
from volery.cli.terminal import print_json, say
from volery.gateway.archive import Archive


@click.command("prune")
@click.argument("swarm_ids", metavar="[ID]...", nargs=-1)
@click.option("--older-than", type=duration, default="30d", metavar="AGE", show_default=True)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@json_option
@with_archive
async def command(
    archive: Archive, swarm_ids: tuple[str, ...], older_than: float, dry_run: bool, as_json: bool
) -> None:
    """Delete old finished swarms, or those that are named. Unfinished work always stays."""
    deleted = []
    for swarm_id in swarm_ids:
        archive.require(swarm_id)  # so that a misspelt id deletes nothing
    borrowers = archive.borrowers()
    for swarm_id in dict.fromkeys(swarm_ids) or archive.finished_before(older_than):
        if swarm_id in borrowers:
            say(f"Kept {swarm_id}: the unfinished swarm {borrowers[swarm_id]} reuses its results.")
        elif reason := archive.reason_to_keep(swarm_id):
            say(f"Kept {swarm_id}: {reason}")
        elif dry_run or await archive.delete(swarm_id):
            deleted.append(swarm_id)
        else:
            say(f"Kept {swarm_id}: another process is using it.")
    if not dry_run:
        archive.delete_unneeded_engines()
    if as_json:
        print_json(deleted)
    say(f"{'Would delete' if dry_run else 'Deleted'}: {', '.join(deleted) or 'nothing'}")

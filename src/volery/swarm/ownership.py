"""Which children a session may wait for, list and kill."""

from volery.records.children import Child, Kind
from volery.swarm.swarm import Swarm
from volery.tools.protocol import ToolContext


def look_up(swarm: Swarm, run_ids: list[str], context: ToolContext) -> dict[str, Child | str]:
    """Each id's child, or the reason that the caller cannot have it."""
    found: dict[str, Child | str] = dict.fromkeys(run_ids, "not_found")
    known = [child for run_id in found if (child := swarm.child(run_id))]
    parents = {child.parent_key for child in known}
    own = {parent for parent in parents if context.session_key in swarm.sessions.lineage(parent)}
    for child in unarchived(swarm, known, context):
        is_own = child.parent_key in own and child.kind is not Kind.PARENT
        found[child.run_id] = child if is_own else "not_owner"
    for run_id in found:
        if not run_id.startswith(f"{swarm.id}.") and swarm.services.exists(run_id):
            found[run_id] = "not_owner"
    return found


def unarchived(swarm: Swarm, children: list[Child], context: ToolContext) -> list[Child]:
    """A group goes as one, and never from under the script that it belongs to."""
    cutoff = swarm.now() - 60 * swarm.services.roster.subagents.archive_after_minutes
    if not any(child.ended_at and child.ended_at < cutoff for child in children):
        return children
    archived = swarm.store.read.archived_groups(cutoff) - {context.group_id}
    return [child for child in children if child.group_id not in archived]

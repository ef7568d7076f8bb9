"""The tool through which a session lists and ends its children and its scripts."""

from functools import partial
from typing import Annotated, Literal

from volery.records.base import Json
from volery.records.children import Kind
from volery.records.errors import ToolError
from volery.records.scripts import Script
from volery.scripts.running import Scripts
from volery.swarm.delegation import until_ended
from volery.swarm.ownership import look_up, unarchived
from volery.swarm.swarm import Swarm
from volery.tools.define import Arguments, define, shown
from volery.tools.protocol import Effect, ToolContext, ToolResult


class Manage(Arguments):
    action: Annotated[Literal["list", "kill"], shown(type="string", enum=["list", "kill"])]
    run_id: str = ""


SUBAGENTS = partial(
    define,
    "subagents",
    "List your children, or kill the child or script named by runId (`all` for every one).",
    Effect.ORCHESTRATE,
    Manage,
)


def script_id(swarm: Swarm, script: Script) -> str:
    return f"{swarm.id}.s{script.number}"


async def manage(swarm: Swarm, scripts: Scripts, asked: Manage, context: ToolContext) -> ToolResult:
    key = context.session_key
    own_scripts = {script_id(swarm, s): s for s in scripts.by_origin.values() if s.owner_key == key}
    if asked.action == "list":
        return ToolResult(_listing(swarm, own_scripts, context))
    if asked.run_id == "all":
        doomed, runs = own_scripts, swarm.below(key)
    elif script := own_scripts.get(asked.run_id):
        doomed = {asked.run_id: script}
        runs = [run for run in swarm.below(key) if run.child.group_id == script.group_id]
    elif isinstance(why := look_up(swarm, [asked.run_id], context)[asked.run_id], str):
        raise ToolError(f'Give the runId of one of your children, or "all" ({why}).', why)
    else:
        doomed, runs = {}, [run] if (run := swarm.live.get(asked.run_id)) else []
    killed = [id for id, script in doomed.items() if not script.ended]
    for run in runs:
        run.kill("Its parent killed it.")
    for script in doomed.values():
        scripts.kill(script)
    await until_ended(runs)
    await swarm.store.latest.wait()
    return ToolResult({"killed": killed + [run.child.run_id for run in runs]})


def _listing(swarm: Swarm, scripts: dict[str, Script], context: ToolContext) -> dict[str, Json]:
    children = swarm.store.read.children_of(context.session_key)
    own = unarchived(swarm, [c for c in children if c.kind is not Kind.PARENT], context)
    return {
        "sessionKey": context.session_key,
        "children": [{"runId": c.run_id, "label": c.label, "status": c.status.value} for c in own],
        "scripts": [{"runId": id, "status": status_of(script)} for id, script in scripts.items()],
    }


def status_of(script: Script) -> str:
    if not script.ended:
        return "waiting"
    return "completed" if script.error is None else "failed"

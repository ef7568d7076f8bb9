from collections.abc import Iterator

import click
import msgspec

from volery.cli.closing import describe
from volery.cli.launch import with_archive
from volery.cli.options import json_option
from volery.cli.terminal import one_line, print_json, print_table, print_text, print_value, spending
from volery.gateway.archive import Archive
from volery.records.base import to_json
from volery.records.children import Child, Step
from volery.records.errors import UsageError
from volery.records.messages import AssistantMessage, ToolMessage
from volery.swarm.story import story_of

_MOST_CHILDREN = 50


@click.command("show")
@click.argument("name", metavar="ID")
@json_option
@with_archive
async def command(archive: Archive, name: str, as_json: bool) -> None:
    """Inspect a swarm, a child (ID.3), or the value of a parent's script (ID.s1)."""
    swarm_id, _, part = name.partition(".")
    if not part:
        _show_swarm(archive, swarm_id, as_json)
    elif part.startswith("s"):
        _show_script(archive, swarm_id, part, as_json)
    else:
        _show_child(archive, archive.child(name), swarm_id, as_json)


def _show_swarm(archive: Archive, swarm_id: str, as_json: bool) -> None:
    summary = archive.summary(swarm_id)
    if as_json:
        print_json(summary)
        return
    print_text(f"{summary.name}\n{describe(archive, summary)}")
    with archive.open(swarm_id) as reader:
        children = filter(None, map(reader.child, range(1, _MOST_CHILDREN + 1)))
        rows = [_row(child) for child in children]
    if rows:
        print_text("")
        print_table([["CHILD", "STATUS", "PHASE", "LABEL", "RESULT"], *rows])
    if sum(summary.counts.values()) > _MOST_CHILDREN:
        print_text(f"For all of them: volery export {swarm_id}")
    if summary.value is not None:
        print_text("\nValue:")
        print_value(summary.value)


def _row(child: Child) -> list[str]:
    said = (child.outcome.error or child.outcome.value) if child.outcome else ""
    result = said if isinstance(said, str) else to_json(said)
    texts = (child.phase or "", child.label or "", result)
    return [child.run_id, child.status, *(one_line(text, 50) for text in texts)]


def _show_script(archive: Archive, swarm_id: str, part: str, as_json: bool) -> None:
    with archive.open(swarm_id) as reader:
        script = next((s for s in reader.scripts() if f"s{s.number}" == part), None)
        if not script:
            raise UsageError(f'There is no script "{swarm_id}.{part}".')
        source = reader.program(script.number).source
    value = msgspec.json.decode(script.value)
    if as_json:
        print_json({"source": source, "ended": script.ended, "value": value, "error": script.error})
    else:
        print_value(script.error or value if script.ended else "It has not ended.")


def _show_child(archive: Archive, child: Child, swarm_id: str, as_json: bool) -> None:
    with archive.open(swarm_id) as reader:
        task = reader.task(child.number)
        chapters = list(story_of(reader, child))
    if as_json:
        standing = {"status": child.status, "task": task, "attempts": chapters}
        print_json(msgspec.to_builtins(child) | standing)
        return
    facts = [child.run_id, child.label, child.status, child.model, spending(child.usage)]
    parts = [" · ".join(filter(None, facts)), f"[user]\n{task.prompt}"]
    for chapter in chapters:
        if len(chapters) > 1:
            parts.append(f"== Attempt {chapter.number}, on {chapter.account} ({chapter.model})")
        parts += _transcript(chapter.steps)
        if left := chapter.handoff:
            refusals = [f"An earlier packet was refused, as {why}." for why in left.refusals]
            parts.append("\n".join(["[handoff]", left.summary, *refusals, left.packet]))
    if child.branch:
        parts.append(f"[branch]\n{child.branch}")
    if child.outcome and child.outcome.error:
        parts.append(f"[{child.status}]\n{child.outcome.error}")
    print_text("\n\n".join(parts))


def _transcript(steps: list[Step]) -> Iterator[str]:
    for message in (message for step in steps for message in step.messages):
        match message:
            case AssistantMessage():
                calls = [f"→ {call.name} {call.arguments}" for call in message.calls]
                yield "\n".join(filter(None, ["[assistant]", message.text, *calls]))
            case ToolMessage():
                yield f"[{message.name}]\n{message.text}"
            case _:
                yield f"[user]\n{message.text}"

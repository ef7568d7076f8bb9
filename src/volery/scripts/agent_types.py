"""Claude Code's `.claude/agents/NAME.md`, as options that can only narrow a child."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from volery.records.children import Task
from volery.swarm.admission import narrow

_READ_ONLY = "---\ntools: Read, Glob, Grep\n---\n"
BUILT_IN = {"general-purpose": "", "explore": _READ_ONLY, "plan": _READ_ONLY}
_RENAMED = {"bash": "shell", "webfetch": "web_fetch", "multiedit": "edit"}
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^(\w+):(.*(?:\n[ \t-].*)*)", re.MULTILINE)
# As in Bash(git:*). An unclosed one is matched too, and kept, so that it is read only once.
_SCOPE = re.compile(r"\([^)\n]*\)|(\([^)\n]*)")


def apply_agent_type(task: Task, definition: str, tool_names: Collection[str]) -> Task:
    text = definition.removeprefix("\ufeff").replace("\r\n", "\n")
    front = _FRONT_MATTER.match(text)
    # Real files often hold a description that no YAML parser takes, so fields are read singly.
    fields = {key.lower(): value for key, value in _FIELD.findall(front[1] if front else "")}
    kept = _names(fields["tools"], tool_names) if "tools" in fields else set(tool_names)
    kept -= _names(fields.get("disallowedtools", ""), tool_names)
    model = fields.get("model", "").strip().strip("'\"")
    return replace(
        task,
        instructions=text[front.end() if front else 0 :].strip() or None,
        model=task.model or (model if model.lower() not in ("", "inherit") else None),
        tools=narrow(tuple(name for name in tool_names if name in kept), task.tools),
    )


def _names(listed: str, tool_names: Collection[str]) -> set[str]:
    words = {word.lower() for word in re.findall(r"\w[\w-]*|\*", _SCOPE.sub(r"\1", listed))}
    words |= {_RENAMED[word] for word in words & _RENAMED.keys()}
    return {
        name for name in tool_names if {"*", name.lower(), name.lower().rpartition("__")[0]} & words
    }

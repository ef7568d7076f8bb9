"""From the arguments of a call to a task, and from its child to the value that it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import msgspec

from volery.harnesses.structured import TOOL_NAME
from volery.library.errors import SwarmAgentError
from volery.records.base import Json, to_json
from volery.records.children import Child, Outcome, Status, Task
from volery.records.errors import Refused
from volery.records.messages import FastMode, Thinking
from volery.records.suggest import nearest
from volery.tools.protocol import Tool


class Options(TypedDict, total=False):
    label: str | None
    phase: str | None
    model: str | None
    agent_id: str | None
    thinking: Thinking | None
    fast_mode: FastMode | None
    timeout_seconds: float | None
    tools: Sequence[str | Callable[..., object]] | None
    """All that the child may call: names of Volery's tools, and functions of your own."""
    key: str | int | None
    """Tells a call apart from another that is otherwise the same."""
    isolation: Literal["worktree"] | None
    branch: str | None
    base: str | None
    placement: str | None


_JSON_NAMES = {
    field.name: field.encode_name
    for field in msgspec.structs.fields(Task)
    if field.name in Options.__annotations__
}


@dataclass(frozen=True, slots=True)
class Question:
    task: Task
    parse: Callable[[Json], Any] | None

    def answer(self, child: Child) -> Any:
        """Raises SwarmAgentError."""
        outcome = child.outcome
        assert outcome
        if outcome.status is Status.DONE:
            try:
                return self.parse(outcome.value) if self.parse else outcome.value
            except ValueError as misfit:  # a validator can ask more than a JSON Schema says
                cause = f"The result does not fit the schema: {misfit}"
                raw = to_json(outcome.value)
                outcome = Outcome(Status.FAILED, raw, error=cause, schema_error=str(misfit))
        error = SwarmAgentError(f"{child.label or child.run_id} {outcome.status}: {outcome.error}")
        error.run_id, error.status = child.run_id, outcome.status.value
        error.result, error.schema_error = outcome.result, outcome.schema_error
        raise error

    def is_answered_by(self, child: Child) -> bool:
        try:
            self.answer(child)
        except SwarmAgentError:
            return False
        return True


class Questions:
    def __init__(self, tools: dict[str, Tool]) -> None:
        """The functions that calls give are added to `tools`."""
        self._tools = tools
        self._functions: dict[str, Callable[..., object]] = {}
        self.phase: str | None = None

    def read(self, prompt: str, schema: Any, options: Mapping[str, Any]) -> Question:
        fields: dict[str, Json] = {"prompt": prompt, "schema": schema}
        for name, value in options.items():
            if name not in _JSON_NAMES:
                raise TypeError(f'There is no option "{name}".{nearest(name, _JSON_NAMES)}')
            fields[_JSON_NAMES[name]] = value
        fields["phase"] = fields.get("phase") or self.phase
        if isinstance(tools := fields.get("tools"), list | tuple):
            fields["tools"] = [tool if isinstance(tool, str) else self._add(tool) for tool in tools]
        parse = None
        if not isinstance(schema, Mapping | bool | None):
            from volery.library.typed import typed

            fields["schema"], parse = typed(schema).schema, typed(schema).parse
        try:
            return Question(msgspec.convert(fields, Task), parse)
        except msgspec.ValidationError as error:
            raise TypeError(str(error).replace("`$.", "`")) from None

    def _add(self, function: Callable[..., object]) -> str:
        name = getattr(function, "__name__", "")
        if name not in self._functions or self._functions[name] != function:
            from volery.library.typed import function_tool

            tool = function_tool(function)
            if name in self._tools or name == TOOL_NAME:
                raise Refused(f'Another tool is called "{name}". Give the function its own name.')
            self._tools[name], self._functions[name] = tool, function
        return name

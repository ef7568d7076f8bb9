"""Volery's own agent loop. Its whole state is the transcript, so a resume is no special case."""

from collections.abc import Callable, Sequence
from functools import partial

from volery.harnesses import prompts
from volery.harnesses.protocol import AttemptSpec, Port
from volery.harnesses.structured import TOOL_NAME, Accepted, Rejected, shape_of
from volery.models.protocol import Model, ModelRequest, Reply
from volery.records.base import to_json
from volery.records.children import Outcome, Status, Step
from volery.records.messages import (
    AssistantMessage,
    Message,
    Stop,
    ToolMessage,
    UserMessage,
)

_UNFINISHED = {
    Stop.CUT_OFF: "The reply was cut off at the model's output limit.",
    Stop.FILTERED: "The provider filtered or refused the reply.",
}


class NativeHarness:
    def __init__(self, model_named: Callable[[str], Model]) -> None:
        self._model_named = model_named

    def priced(self, model: str) -> bool:
        return self._model_named(model).priced

    async def run(self, spec: AttemptSpec, past: Sequence[Step], port: Port) -> Outcome:
        return await _Conversation(self._model_named(spec.model), spec, past, port).finish()


class _Conversation:
    def __init__(self, model: Model, spec: AttemptSpec, past: Sequence[Step], port: Port) -> None:
        self._model, self._spec, self._port = model, spec, port
        self._shape = None if spec.schema is None else shape_of(spec.schema)
        self._earlier = [*flatten(spec.history), UserMessage(spec.prompt)]
        self._said = flatten(past)

    async def finish(self) -> Outcome:
        replies = [said for said in self._said if isinstance(said, AssistantMessage)]
        reply = replies.pop() if replies and not isinstance(self._said[-1], UserMessage) else None
        nudged = any(isinstance(self._judge(earlier), Rejected) for earlier in replies)
        for _ in range(self._spec.earlier_turns + len(replies), self._spec.max_turns):
            reply = reply or await self._ask()
            if reply.stop is not Stop.COMPLETE:
                return Outcome(Status.FAILED, reply.text, error=_UNFINISHED[reply.stop])
            verdict = self._judge(reply)
            await self._answer_calls(reply, verdict)
            match verdict:
                case Accepted(value):
                    return Outcome(Status.DONE, reply.text, value)
                case Rejected(reason) if nudged:
                    error = f"The result does not fit the schema: {reason}"
                    return Outcome(Status.FAILED, _raw(reply), error=error, schema_error=reason)
                case Rejected(reason):
                    nudged = True
                    if not reply.calls:
                        self._say(UserMessage(self._nudge(reason)))
                case None if not reply.calls and not reply.text.strip() and self._owes_words():
                    return Outcome(Status.FAILED, error="The model's reply was empty.")
                case None if not reply.calls:
                    return Outcome(Status.DONE, reply.text)
            reply = None
        error = f"It was not done after {self._spec.max_turns} turns, the agent's maxTurns."
        return Outcome(Status.FAILED, error=error)

    async def _ask(self) -> AssistantMessage:
        send = partial(self._model.complete, self._request(), self._port.progress)
        reply = await self._port.request(send, self._probe)
        self._said.append(reply.message)
        self._port.record(Step((reply.message,), reply.usage, window=self._model.context_window))
        return reply.message

    async def _probe(self) -> Reply:
        request = ModelRequest("", [UserMessage(prompts.PROBE)])
        reply = await self._model.complete(request, lambda _: None)
        self._port.record(Step(usage=reply.usage))
        return reply

    def _request(self) -> ModelRequest:
        spec = self._spec
        request = ModelRequest(
            spec.instructions,
            [*self._earlier, *self._said],
            spec.tools if self._model.calls_tools else (),
            spec.thinking,
            spec.fast_mode,
        )
        if self._shape and self._model.calls_tools:
            request.system += f"\n{prompts.CALL_FOR_RESULT}"
            request.tools = [*request.tools, self._shape.tool]
        elif self._shape:
            request.system += "\n" + prompts.REPLY_IN_JSON.format(schema=to_json(spec.schema))
            request.response_schema = spec.schema
        return request

    def _judge(self, reply: AssistantMessage) -> Accepted | Rejected | None:
        """None where there is no schema, or the model is still at work with other tools."""
        if self._shape is None:
            return None
        if not self._model.calls_tools:
            return self._shape.judge_text(reply.text)
        if not reply.calls:
            return Rejected(prompts.NO_CALL)
        verdict = None
        for call in reply.calls:
            if call.name == TOOL_NAME and not isinstance(verdict, Accepted):
                verdict = self._shape.judge_call(call.arguments)
        return verdict

    async def _answer_calls(
        self, reply: AssistantMessage, verdict: Accepted | Rejected | None
    ) -> None:
        answered = next(back for back, said in enumerate(reversed(self._said)) if said is reply)
        for call in reply.calls[answered:]:
            if call.name != TOOL_NAME or verdict is None:
                self._say(await self._port.call_tool(call, key=str(len(self._said))))
            elif isinstance(verdict, Accepted):
                self._say(ToolMessage(call.id, call.name, prompts.ACCEPTED))
            else:
                self._say(ToolMessage(call.id, call.name, self._nudge(verdict.reason), True))

    def _owes_words(self) -> bool:
        has_acted = any(isinstance(said, ToolMessage) for said in self._said)
        return self._spec.answers_in_words or not has_acted

    def _nudge(self, reason: str) -> str:
        wording = prompts.CALL_AGAIN if self._model.calls_tools else prompts.REPLY_AGAIN
        return wording.format(reason=reason)

    def _say(self, message: Message) -> None:
        self._said.append(message)
        self._port.record(Step((message,)))


def flatten(steps: Sequence[Step]) -> list[Message]:
    return [message for step in steps for message in step.messages]


def _raw(reply: AssistantMessage) -> str:
    return reply.text or next((c.arguments for c in reply.calls if c.name == TOOL_NAME), "")

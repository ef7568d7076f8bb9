"""Every other provider, through pydantic-ai's direct API. Its SDKs read their own variables."""

import asyncio
from collections.abc import Callable
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai import messages as theirs
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from volery.config.schema import ModelEntry
from volery.models.faults import refusal, tidy
from volery.models.prices import Terms, Tokens
from volery.models.protocol import ModelRequest, Reply
from volery.models.providers import Endpoint
from volery.models.wires.base import echo_arguments, mend_calls
from volery.models.wires.completions import STOPS
from volery.records.base import to_json
from volery.records.errors import Fault, ModelError
from volery.records.messages import AssistantMessage, Message, Stop, ToolCall, ToolMessage

FAULTS = {
    exceptions.ModelAuthenticationError: Fault.CREDENTIALS,
    exceptions.ModelQuotaExceededError: Fault.QUOTA,
    exceptions.ModelRateLimitError: Fault.THROTTLED,
    exceptions.ModelOverloadedError: Fault.THROTTLED,
    exceptions.ModelContextWindowExceededError: Fault.CONTEXT,
    exceptions.ModelNotFoundError: Fault.UNKNOWN_MODEL,
    exceptions.ModelRequestRejectedError: Fault.REQUEST,
    exceptions.ContentFilterError: Fault.REQUEST,
    exceptions.UserError: Fault.REQUEST,
}
PRICE_LIST_NAMES = {"bedrock": "aws", "google-cloud": "google"}


def knows_provider(name: str) -> bool:
    try:
        infer_provider_class(name)
    except ImportError:
        return True  # The first request names the SDK to install.
    except ValueError:
        return False
    return True


class LongTailModel:
    def __init__(
        self, provider: str, entry: ModelEntry, endpoint: Endpoint, secrets: frozenset[str]
    ) -> None:
        self._provider = provider
        self._name = f"{provider}/{entry.id}"
        self._entry = entry
        self._endpoint = endpoint
        self._secrets = secrets
        self._terms = Terms(entry, PRICE_LIST_NAMES.get(provider, provider))
        self._model: Model | None = None
        self.calls_tools = entry.tools is not False
        self.context_window = self._terms.context_window
        self.priced = self._terms.priced

    async def complete(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        model = await self._connect()
        try:
            response = await self._stream(model, request, on_text)
        except exceptions.ModelHTTPError as error:
            body = error.body if isinstance(error.body, str) else to_json(error.body)
            headers = error.headers or {}
            raise refusal(self._name, error.status_code, body, headers, self._secrets) from None
        except TimeoutError:
            stalled = f"stalled: nothing came for {self._endpoint.stall_seconds:g} s"
            raise self._error(stalled, Fault.TRANSIENT) from None
        except Exception as error:  # Each SDK has errors of its own.
            known = (fault for kind, fault in FAULTS.items() if isinstance(error, kind))
            raise self._error(str(error) or repr(error), next(known, Fault.TRANSIENT)) from None
        used = response.usage
        tokens = Tokens(
            used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens
        )
        tokens.fast = self._terms.goes_fast(request.fast_mode)
        message = self._ours(response)
        tokens.estimate_missing(len(to_json(request)), message)
        return Reply(message, self._terms.usage(tokens))

    async def aclose(self) -> None:
        model, self._model = self._model, None
        if model:
            await model.__aexit__(None, None, None)

    async def _connect(self) -> Model:
        def provider(name: str) -> Provider[Any]:
            make: Callable[..., Provider[Any]] = infer_provider_class(name)
            return make(api_key=self._endpoint.key) if self._endpoint.key else make()

        if self._model is None:
            self._endpoint.check_key(self._name)
            try:
                self._model = infer_model(f"{self._provider}:{self._entry.id}", provider)
            except ImportError as error:
                raise self._error(str(error), Fault.UNAVAILABLE) from None
            except Exception as error:
                raise self._error(str(error), Fault.CREDENTIALS) from None
            await self._model.__aenter__()
        return self._model

    async def _stream(
        self, model: Model, request: ModelRequest, on_text: Callable[[str], None]
    ) -> theirs.ModelResponse:
        messages = [self._theirs(message) for message in request.messages]
        if request.system:
            messages.insert(0, theirs.ModelRequest([theirs.SystemPromptPart(request.system)]))
        stall = self._endpoint.stall_seconds
        async with (
            asyncio.timeout(stall) as silence,
            model_request_stream(
                model,
                messages,
                model_settings=self._settings(request),
                model_request_parameters=_parameters(request),
            ) as stream,
        ):
            async for event in stream:
                silence.reschedule(asyncio.get_running_loop().time() + stall)
                match event:
                    case (
                        theirs.PartStartEvent(part=theirs.TextPart(content=text))
                        | theirs.PartDeltaEvent(delta=theirs.TextPartDelta(content_delta=text))
                    ) if text:
                        on_text(text)
            return stream.get()

    def _settings(self, request: ModelRequest) -> ModelSettings:
        settings = ModelSettings(max_retries=0, extra_headers=dict(self._endpoint.headers))
        if self._entry.max_tokens:
            settings["max_tokens"] = self._entry.max_tokens
        if request.thinking:
            settings["thinking"] = False if request.thinking == "off" else request.thinking
        if self._terms.goes_fast(request.fast_mode):
            settings["service_tier"] = "priority"
        return settings

    def _theirs(self, message: Message) -> theirs.ModelMessage:
        if isinstance(message, ToolMessage):
            result = theirs.ToolReturnPart(message.name, message.text, message.call_id)
            return theirs.ModelRequest([result])
        if not isinstance(message, AssistantMessage):
            return theirs.ModelRequest([theirs.UserPromptPart(message.text)])
        if kept := (message.opaque or {}).get(self._name):
            return theirs.ModelMessagesTypeAdapter.validate_python(kept)[0]
        text = [theirs.TextPart(message.text)] if message.text else []
        calls = [theirs.ToolCallPart(c.name, echo_arguments(c), c.id) for c in message.calls]
        return theirs.ModelResponse([*text, *calls])

    def _ours(self, response: theirs.ModelResponse) -> AssistantMessage:
        calls = [
            ToolCall(call.tool_call_id, call.tool_name, _arguments(call))
            for call in response.tool_calls
        ]
        stop = STOPS.get(response.finish_reason or "", Stop.COMPLETE)
        message = AssistantMessage(response.text or "", mend_calls(calls), stop)
        if any(isinstance(p, theirs.ThinkingPart) or p.provider_details for p in response.parts):
            kept = theirs.ModelMessagesTypeAdapter.dump_python([response], mode="json")
            message.opaque = {self._name: kept}
        return message

    def _error(self, trouble: str, fault: Fault) -> ModelError:
        return ModelError(tidy(f"{self._name}: {trouble}", self._secrets), fault)


def _arguments(call: theirs.ToolCallPart) -> str:
    return call.args if isinstance(call.args, str) else to_json(call.args or {})


def _parameters(request: ModelRequest) -> ModelRequestParameters:
    if request.response_schema is not None:
        output = OutputObjectDefinition(request.response_schema)
        return ModelRequestParameters(output_mode="prompted", output_object=output)
    return ModelRequestParameters(
        function_tools=[
            ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.schema)
            for t in request.tools
        ]
    )

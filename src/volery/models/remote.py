"""A model behind HTTP: send one request, and say what became of it."""

import string
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote, urlsplit

import msgspec
from msgspec.structs import replace

from volery.config.schema import Api, ModelEntry
from volery.models.connections import Connections, Response, Target, Unanswered
from volery.models.families import family_of
from volery.models.faults import refusal, tidy
from volery.models.limits import rate_hint
from volery.models.prices import Terms
from volery.models.protocol import ModelRequest, Reply
from volery.models.providers import Endpoint
from volery.models.streams import MAX_ERROR_BYTES, Stream
from volery.models.wires.base import Draft, ErrorEvent, Wire
from volery.models.wires.completions import Completions
from volery.models.wires.messages import Messages
from volery.models.wires.responses import Responses
from volery.records.errors import Fault, ModelError, UsageError

WIRES: dict[Api, type[Wire]] = {
    "openai-completions": Completions,
    "openai-responses": Responses,
    "anthropic-messages": Messages,
}


class RemoteModel:
    def __init__(
        self,
        provider: str,
        entry: ModelEntry,
        terms: Terms,
        endpoint: Endpoint,
        connections: Connections,
        secrets: frozenset[str],
    ) -> None:
        self._name = f"{provider}/{entry.id}"
        self._wire = WIRES[endpoint.api](
            self._name, entry.id, family_of(entry.id), entry.max_tokens
        )
        self._terms = terms
        self._endpoint = endpoint
        self._connections = connections
        self._secrets = secrets
        url = _url(provider, endpoint, self._wire)
        self._targets = {
            fast: Target(url, self._wire.headers(endpoint.key, fast) | endpoint.headers)
            for fast in (False, True)
        }
        self.calls_tools = entry.tools is not False

    @property
    def context_window(self) -> int | None:
        return self._terms.context_window

    @property
    def priced(self) -> bool:
        return self._terms.priced

    async def complete(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        self._endpoint.check_key(self._name)
        fast = self._terms.goes_fast(request.fast_mode)
        try:
            body = msgspec.json.encode(self._wire.body(request, fast))
        except UnicodeEncodeError:
            raise self._error("the request holds half a surrogate pair", Fault.REQUEST) from None
        draft = self._wire.draft(on_text)
        response = await self._exchange(body, fast, draft)
        message, tokens = draft.message(self._name), draft.tokens
        tokens.estimate_missing(len(body), message)
        rate = rate_hint(response.headers, tokens, time.time())
        return Reply(message, self._terms.usage(tokens), rate)

    async def _exchange(self, body: bytes, fast: bool, draft: Draft) -> Response:
        target, stall = self._targets[fast], self._endpoint.stall_seconds
        response = Stream(draft, stall)
        try:
            await self._connections.send(target, body, response)
            response.take(b"")
            trouble, fault = "the stream ended before the reply did", Fault.TRANSIENT
        except ErrorEvent as event:
            words = event.args[0][:MAX_ERROR_BYTES].decode(errors="replace")
            raise refusal(self._name, 200, words, response.headers, self._secrets) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            trouble, fault = f"the reply is not {self._endpoint.api}: {error}", Fault.TRANSIENT
        except Unanswered as error:
            trouble, fault = str(error), error.fault
        except TimeoutError:
            trouble, fault = f"stalled: nothing came for {stall:g} s", Fault.TRANSIENT
        # llama.cpp promises to keep a connection, and then drops it just after the stream.
        if response.headers.get("server") == "llama.cpp" and target.reuses_connections:
            self._targets[fast] = replace(target, reuses_connections=False)
        if response.status > 200:
            raise self._refusal(response, target.url)
        # A reply that is whole has been paid for, whatever became of its connection.
        if not draft.finished:
            raise self._error(trouble, fault)
        return response

    def _refusal(self, response: Response, url: str) -> ModelError:
        words = response.body[:MAX_ERROR_BYTES].decode(errors="replace")
        if place := response.status < 400 and response.headers.get("location"):
            words = f"redirected to {place}, which Volery does not follow. Check baseUrl."
        error = refusal(self._name, response.status, words, response.headers, self._secrets)
        if error.fault is Fault.CREDENTIALS:
            source = self._endpoint.key_source
            error.args = (f"{error} (the key is from {source})" if source else f"{error} (no key)",)
        elif response.status == 404:
            error.args = (f"{error} (at {url.partition('?')[0]})",)
        return error

    def _error(self, trouble: str, fault: Fault) -> ModelError:
        return ModelError(tidy(f"{self._name}: {trouble}", self._secrets), fault)


def _url(provider: str, endpoint: Endpoint, wire: Wire) -> str:
    setting = f"models.providers.{provider}"
    if not all(f"{name}{value}".isprintable() for name, value in endpoint.headers.items()):
        raise UsageError(f"{setting}.headers holds a line break or another control character")
    with suppress(ValueError):
        base = urlsplit((endpoint.base_url or "").strip())
        if base.username or base.password:
            raise UsageError(f"{setting}.baseUrl holds a password. Use apiKey or headers.")
        if base.scheme in ("http", "https") and base.hostname and base.port != 0:
            path = quote(wire.url(base.path.rstrip("/")), safe=string.punctuation)
            query = quote(base.query, safe=string.punctuation)
            url = base._replace(path=path, query=query, fragment="").geturl()
            if url.isascii():
                return url
            from yarl import URL  # pycurl's libcurl cannot encode such a host name itself

            return str(URL(url))
    raise UsageError(f"{setting}.baseUrl must be a URL such as http://127.0.0.1:8000/v1")

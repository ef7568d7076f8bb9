"""A model behind HTTP: send one request, and read its stream until it ends or stalls."""

import asyncio
import errno
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import aiohttp
import msgspec
from multidict import CIMultiDict
from yarl import URL

from volery.config.schema import Api, ModelEntry
from volery.models.connections import Connections, avoid_stale_reuse, proxy_for
from volery.models.families import family_of
from volery.models.faults import refusal, tidy
from volery.models.limits import rate_hint
from volery.models.prices import Terms
from volery.models.protocol import ModelRequest, Reply
from volery.models.providers import Endpoint
from volery.models.sse import EventSplitter
from volery.models.wires.base import Draft, ErrorEvent, Wire
from volery.models.wires.completions import Completions
from volery.models.wires.messages import Messages
from volery.models.wires.responses import Responses
from volery.records.errors import Fault, ModelError, UsageError
from volery.records.surrogates import mend_surrogates

WIRES: dict[Api, type[Wire]] = {
    "openai-completions": Completions,
    "openai-responses": Responses,
    "anthropic-messages": Messages,
}
MAX_REPLY_BYTES = 64 << 20
MAX_ERROR_BYTES = 256 << 10
LINGER_SECONDS = 5
"""How long a finished reply waits for its usage and the end of its stream."""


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
        self._url = _url(provider, endpoint, self._wire)
        self._headers = {fast: self._headers_for(fast) for fast in (False, True)}
        self.calls_tools = entry.tools is not False

    @cached_property
    def _proxy(self) -> URL | None:
        proxy = proxy_for(self._url, self._connections.environ)
        if proxy is None:
            return None
        with suppress(ValueError):
            if (url := URL(proxy)).scheme in ("http", "https") and url.host:
                return url
        raise self._error("the proxy variable must be an http or https URL", Fault.UNAVAILABLE)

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

    async def _exchange(self, body: bytes, fast: bool, draft: Draft) -> aiohttp.ClientResponse:
        stall = self._endpoint.stall_seconds
        try:
            async with (
                asyncio.timeout(stall) as silence,
                self._connections.session.post(
                    self._url,
                    data=body,
                    headers=self._headers[fast],
                    proxy=self._proxy,
                    ssl=self._connections.tls if self._url.scheme == "https" else True,
                    allow_redirects=False,  # They would carry the key wherever the server says.
                ) as response,
            ):
                avoid_stale_reuse(response)
                if response.status != 200:
                    raise await self._refusal(response)
                await self._read(response, draft, silence)
            trouble, fault = "the stream ended before the reply did", Fault.TRANSIENT
        except ErrorEvent as event:
            words = event.args[0][:MAX_ERROR_BYTES].decode(errors="replace")
            raise refusal(self._name, 200, words, response.headers, self._secrets) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            trouble, fault = f"the reply is not {self._endpoint.api}: {error}", Fault.TRANSIENT
        except aiohttp.ClientHttpProxyError as error:
            trouble = f"the proxy answered {error.status} {error.message}"
            fault = Fault.TRANSIENT if error.status >= 500 else Fault.UNAVAILABLE
        except aiohttp.ClientConnectorCertificateError as error:
            trouble = f"{error.certificate_error}. SSL_CERT_FILE can name a private CA."
            fault = Fault.UNAVAILABLE
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            trouble, fault = f"the connection failed: {_cause_of(error)}", Fault.TRANSIENT
        except TimeoutError:
            trouble, fault = f"stalled: nothing came for {stall:g} s", Fault.TRANSIENT
        # A reply that is whole has been paid for, whatever became of its connection.
        if not draft.finished:
            raise self._error(trouble, fault)
        return response

    async def _read(
        self, response: aiohttp.ClientResponse, draft: Draft, silence: asyncio.Timeout
    ) -> None:
        if response.content_type == "text/html":
            raise self._error("the reply is a web page. Check baseUrl.", Fault.UNAVAILABLE)
        streams = response.content_type != "application/json"
        splitter, whole, size = EventSplitter(), [], 0
        now = asyncio.get_running_loop().time
        while chunk := await response.content.readany():
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise self._error(f"the reply is over {MAX_REPLY_BYTES >> 20} MiB", Fault.REQUEST)
            lingering = draft.finished
            events = splitter.feed(chunk)
            streams = streams or bool(events)
            if not streams:
                whole.append(chunk)
            for event in events:
                draft.feed(mend_surrogates(event))
            # Any bytes show life, keep-alive comments too, but only until the reply is whole.
            if not response.content.at_eof() and (events or not lingering):
                patience = self._endpoint.stall_seconds
                patience = min(patience, LINGER_SECONDS) if draft.finished else patience
                silence.reschedule(now() + patience)
        for event in splitter.feed(b"") if streams else [b"".join(whole)]:
            draft.feed(mend_surrogates(event))

    async def _refusal(self, response: aiohttp.ClientResponse) -> ModelError:
        body = bytearray()
        with suppress(aiohttp.ClientError):  # The status says enough.
            while len(body) < MAX_ERROR_BYTES and (chunk := await response.content.readany()):
                body += chunk
        words = body[:MAX_ERROR_BYTES].decode(errors="replace")
        if target := response.status < 400 and response.headers.get("Location"):
            words = f"redirected to {target}, which Volery does not follow. Check baseUrl."
        error = refusal(self._name, response.status, words, response.headers, self._secrets)
        if error.fault is Fault.CREDENTIALS:
            source = self._endpoint.key_source
            error.args = (f"{error} (the key is from {source})" if source else f"{error} (no key)",)
        elif response.status == 404:
            error.args = (f"{error} (at {self._url.with_query(None)})",)
        return error

    def _headers_for(self, fast: bool) -> CIMultiDict[str]:
        headers = CIMultiDict(self._wire.headers(self._endpoint.key, fast))
        headers.update(self._endpoint.headers)
        return headers

    def _error(self, trouble: str, fault: Fault) -> ModelError:
        return ModelError(tidy(f"{self._name}: {trouble}", self._secrets), fault)


def _cause_of(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientPayloadError):
        return "it was cut in the middle of the reply"
    if isinstance(error, aiohttp.ClientConnectorError) and error.errno == errno.ECONNREFUSED:
        return f"{error.host}:{error.port} refused it. Is the server running?"
    return str(error)


def _url(provider: str, endpoint: Endpoint, wire: Wire) -> URL:
    setting = f"models.providers.{provider}"
    if not all(f"{name}{value}".isprintable() for name, value in endpoint.headers.items()):
        raise UsageError(f"{setting}.headers holds a line break or another control character")
    with suppress(ValueError):
        base = URL((endpoint.base_url or "").strip())
        if base.user or base.password:
            raise UsageError(f"{setting}.baseUrl holds a password. Use apiKey or headers.")
        if base.scheme in ("http", "https") and base.host:
            return base.with_path(wire.url(base.path.rstrip("/")), keep_query=True)
    raise UsageError(f"{setting}.baseUrl must be a URL such as http://127.0.0.1:8000/v1")

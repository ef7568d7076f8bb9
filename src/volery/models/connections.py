"""HTTP requests through libcurl, which takes half the time of a client written in Python."""

import errno
import os
import re
import time
from collections.abc import Mapping

import msgspec
import pycurl

from volery.host.network import authorities, proxy_for, split_login
from volery.records.errors import Fault

CONNECT_SECONDS = 30
_WATCH_SECONDS = 0.25
_BASE_HEADERS = {"User-Agent": "volery", "Content-Type": "application/json"}
_LAST_STATUS = re.compile(r"(?s:.*\n)?HTTP/\S+ +(\d{3})")
_FIELD = re.compile(r"\n([^:\n]+):(.*)")
_ENDS_A_LINE = re.compile(r"[\r\n\0]")
_BAD_CERTIFICATE = (pycurl.E_PEER_FAILED_VERIFICATION, pycurl.E_SSL_CACERT_BADFILE)


class Unanswered(Exception):
    def __init__(self, trouble: str, fault: Fault = Fault.TRANSIENT) -> None:
        super().__init__(trouble)
        self.fault = fault


class Target(msgspec.Struct, frozen=True):
    url: str
    headers: Mapping[str, str]
    method: str = "POST"
    reuses_connections: bool = True


class Response:
    """Filled in as it arrives. A subclass may take the body piece by piece."""

    def __init__(self, seconds: float) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        """By lower-case name."""
        self.body = bytearray()
        self.deadline = time.monotonic() + seconds

    def take(self, piece: bytes) -> None:
        self.body += piece


class Connections:
    """Sends each request once, and follows no redirect, which would carry a key elsewhere."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self._multi = pycurl.AsyncCurlMulti(close_handles=True)
        # The scheduler alone decides how many are in use.
        self._multi.setopt(pycurl.M_MAXCONNECTS, 1 << 16)
        self._idle: list[tuple[Target, pycurl.Curl]] = []
        """Handles, each with the target that it is set up for. Connections belong to the multi."""

    async def send(self, target: Target, body: bytes | None, response: Response) -> None:
        """Raises Unanswered, TimeoutError at the response's deadline, or what `take` raises."""
        last, handle = self._idle.pop() if self._idle else (None, pycurl.Curl())
        if last is not target:
            self._aim(handle, target)
        transfer = _Transfer(self._multi, handle, body, response)
        try:
            await transfer.finish()
        finally:  # however it ended, the multi has let go of the handle by now
            self._idle.append((target, handle))

    async def aclose(self) -> None:
        await self._multi.aclose()
        self._idle.clear()

    def _aim(self, handle: pycurl.Curl, target: Target) -> None:
        given = [*_BASE_HEADERS.items(), *target.headers.items()]
        lines = {name.lower(): f"{name}: {text}" if text else f"{name};" for name, text in given}
        if any(map(_ENDS_A_LINE.search, lines.values())):  # libcurl would send it as it is
            raise Unanswered("a token or another header holds a line break", Fault.UNAVAILABLE)
        file, folder = authorities(self.environ)
        named = proxy_for(target.url, self.environ)
        # Apart, since libcurl's errors quote the address.
        proxy, login = split_login(named) if named else ("", "")
        options = {
            pycurl.URL: target.url.encode(),
            pycurl.CUSTOMREQUEST: target.method,
            pycurl.HTTPHEADER: [b"Expect:", *(line.encode() for line in lines.values())],
            pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
            # On one shared HTTP/2 connection, a single fault would lose every reply in flight.
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
            pycurl.ACCEPT_ENCODING: "gzip, deflate",
            pycurl.CONNECTTIMEOUT: CONNECT_SECONDS,
            pycurl.FRESH_CONNECT: not target.reuses_connections,
            pycurl.FORBID_REUSE: not target.reuses_connections,
            pycurl.NOSIGNAL: True,
            pycurl.PROXY: os.fsencode(proxy),
            pycurl.PROXYUSERPWD: os.fsencode(login) or None,
            pycurl.NOPROXY: "",
            **dict.fromkeys((pycurl.CAINFO, pycurl.PROXY_CAINFO), file and os.fsencode(file)),
            **dict.fromkeys((pycurl.CAPATH, pycurl.PROXY_CAPATH), folder and os.fsencode(folder)),
        }
        handle.reset()
        for option, value in options.items():
            handle.setopt(option, value)


class _Transfer:
    """One request, from libcurl's callbacks to its end."""

    def __init__(
        self,
        multi: pycurl.AsyncCurlMulti,
        handle: pycurl.Curl,
        body: bytes | None,
        response: Response,
    ) -> None:
        self._handle, self._response = handle, response
        self._head: list[bytes] = []
        self._was_sent = False
        self._failure: Exception | None = None
        if body is None:
            handle.setopt(pycurl.HTTPGET, True)
        else:
            handle.setopt(pycurl.POSTFIELDS, body)
        handle.setopt(pycurl.PREREQFUNCTION, self._before_sending)
        handle.setopt(pycurl.HEADERFUNCTION, self._head.append)
        handle.setopt(pycurl.WRITEFUNCTION, self._on_body)
        self._done = multi.add_handle(handle)

    async def finish(self) -> None:
        self._watch()
        try:
            await self._done
        except pycurl.error as error:
            raise self._failure or self._explain(*error.args) from None
        finally:
            self._timer.cancel()
            del self._done, self._failure  # their tracebacks lead back here, and hold the request
            if not self._response.status:
                self._read_head()

    def _watch(self) -> None:
        """One slow timer costs less than a new one for each piece of a stream."""
        left = self._response.deadline - time.monotonic()
        self._timer = self._done.get_loop().call_later(min(left, _WATCH_SECONDS), self._look)

    def _look(self) -> None:
        if time.monotonic() < self._response.deadline:
            self._watch()
        elif not self._done.done():
            self._done.set_exception(TimeoutError())

    def _before_sending(self, *_: object) -> int:
        """If a kept connection dies, libcurl tries another. But the request may have been paid."""
        self._head.clear()  # that of a proxy's tunnel
        is_again, self._was_sent = self._was_sent, True
        return pycurl.PREREQFUNC_ABORT if is_again else pycurl.PREREQFUNC_OK

    def _on_body(self, piece: bytes) -> int:
        try:
            if not self._response.status:
                self._read_head()
            self._response.take(piece)
        except Exception as error:
            self._failure = error
            return 0
        return len(piece)

    def _read_head(self) -> None:
        heads = b"".join(self._head).decode(errors="replace")
        # An interim response may have come first.
        if self._was_sent and (status := _LAST_STATUS.match(heads)):
            fields = _FIELD.findall(heads, status.end())
            self._response.status = int(status[1])
            self._response.headers = {name.lower(): text.strip() for name, text in fields}

    def _explain(self, code: int, words: str) -> Unanswered:
        if (status := self._handle.getinfo(pycurl.HTTP_CONNECTCODE)) >= 300:
            fault = Fault.TRANSIENT if status >= 500 else Fault.UNAVAILABLE
            return Unanswered(f"the proxy answered {status}", fault)
        if code in _BAD_CERTIFICATE:
            return Unanswered(f"{words}. SSL_CERT_FILE can name a private CA.", Fault.UNAVAILABLE)
        if code == pycurl.E_URL_MALFORMAT or words.startswith("Unsupported proxy"):
            return Unanswered(words, Fault.UNAVAILABLE)
        if self._head and self._was_sent:
            words = "it was cut in the middle of the reply"
        elif code in (pycurl.E_ABORTED_BY_CALLBACK, pycurl.E_GOT_NOTHING):
            words = "the server closed it without a reply"
        elif self._handle.getinfo(pycurl.OS_ERRNO) == errno.ECONNREFUSED:
            words += ". Is the server running?"
        return Unanswered(f"the connection failed: {words}")

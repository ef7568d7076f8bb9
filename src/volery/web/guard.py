"""What every request must pass, and what every reply says to the browser."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from volery.web.replies import refusal

# Any port, since a tunnel may change it. Another name means that DNS was rebound.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_PUBLIC = re.compile(r"/|/static/.*")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_public = bool(_PUBLIC.fullmatch(scope["path"]))
        caching = {"Cache-Control": "no-cache" if is_public else "no-store"}

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        app = self._objection(Headers(scope=scope), is_public) or self._app
        await app(scope, receive, send_guarded)

    def _objection(self, headers: Headers, is_public: bool) -> Response | None:
        host = headers.get("host", "").lower()
        if not _LOOPBACK.fullmatch(host):
            return refusal(403, "The Host header must name this machine's loopback address.")
        if headers.get("origin", f"http://{host}").lower() != f"http://{host}":
            return refusal(403, "A page from another origin may not call this server.")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_right = secrets.compare_digest(token.strip().encode(), self._token)
        if is_public or (is_right and scheme.lower() == "bearer"):
            return None
        challenge = refusal(401, "Send the server's token as `Authorization: Bearer TOKEN`.")
        challenge.headers["WWW-Authenticate"] = "Bearer"
        return challenge

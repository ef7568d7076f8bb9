"""Everything that the server answers over HTTP."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from volery.gateway.gateway import Gateway
from volery.records.errors import VoleryError
from volery.records.swarms import Grant
from volery.web.guard import Guard
from volery.web.plans import PlansApi
from volery.web.replies import explain
from volery.web.settings import SettingsApi
from volery.web.swarms import SwarmsApi

MAX_REQUEST_BYTES = 1 << 20
STATIC = Path(__file__).with_name("static")


def build_app(gateway: Gateway, grant: Grant, token: str, mcp: ASGIApp) -> ASGIApp:
    parts = (SwarmsApi(gateway, grant), SettingsApi(gateway, grant), PlansApi(gateway))
    api = [route for part in parts for route in part.routes()]
    app = Starlette(
        routes=[
            Route("/", _page),
            Mount("/static", StaticFiles(directory=STATIC)),
            Mount("/api", routes=api, max_body_size=MAX_REQUEST_BYTES),
            Route("/mcp", mcp),
        ],
        exception_handlers={VoleryError: explain, HTTPException: explain},
    )
    return Guard(app, token)


async def _page(_: Request) -> FileResponse:
    return FileResponse(STATIC / "index.html")

"""The API of the settings file, which is read afresh for each request and each new session."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from volery.config.agents import Roster
from volery.config.loading import load_settings, settings_path
from volery.config.patching import patch_settings
from volery.config.redaction import redacted
from volery.gateway.accounts import standings
from volery.gateway.gateway import Gateway
from volery.records.swarms import Grant
from volery.web.replies import body, reply


class SettingsApi:
    def __init__(self, gateway: Gateway, grant: Grant) -> None:
        self._environ, self._home, self._grant = gateway.environ, gateway.home, grant
        self._flag = grant.config

    def routes(self) -> list[Route]:
        return [
            Route("/config", self.config),
            Route("/config", self.patch, methods=["PATCH"]),
            Route("/session", self.session),
            Route("/accounts", self.accounts),
        ]

    def config(self, _: Request) -> Response:
        return reply(redacted(load_settings(self._flag, self._environ)))

    async def patch(self, request: Request) -> Response:
        path, patch = settings_path(self._flag, self._environ), await body(request, object)
        return reply(redacted(await asyncio.to_thread(patch_settings, path, patch)))

    def accounts(self, _: Request) -> Response:
        return reply(standings(load_settings(self._flag, self._environ), self._environ, self._home))

    def session(self, _: Request) -> Response:
        """What the next session would get."""
        agent = Roster(load_settings(self._flag, self._environ), self._grant).main
        return reply(
            {
                "model": agent.model,
                "workspace": self._grant.workspace,
                "allow": self._grant.allow or (),
                "config": str(settings_path(self._flag, self._environ)),
                "labs": {"codeMode": agent.code.enabled, "swarm": agent.swarm.enabled},
            }
        )

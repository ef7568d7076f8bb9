"""Finds what would trip a swarm up, before one is begun."""

import os
import shutil
from collections.abc import AsyncIterator

from volery.config.loading import settings_path
from volery.gateway.gateway import Gateway
from volery.host.confinement import confinement_problem
from volery.records.base import Record
from volery.records.errors import VoleryError
from volery.records.swarms import Grant
from volery.swarm.services import Services
from volery.tools.mcp_servers import McpServers


class Finding(Record):
    subject: str
    ok: bool
    detail: str


async def examine(gateway: Gateway, grant: Grant) -> AsyncIterator[Finding]:
    """Raises UsageError for settings or a home that cannot be used at all."""
    gateway.home.make(gateway.home.swarms)
    async with gateway.rehearse(grant) as services:
        path = settings_path(grant.config, gateway.environ)
        yield Finding("settings", True, str(path) if path.exists() else f"none at {path}")
        is_writable = os.access(gateway.home.swarms, os.W_OK)
        remedy = "" if is_writable else " cannot be written. Set VOLERY_HOME."
        yield Finding("state", is_writable, f"{gateway.home.path}{remedy}")
        for named in dict.fromkeys(agent.model for agent in services.roster):
            yield await _try_model(services, named)
        for name in services.settings.mcp_servers:
            yield await _try_server(gateway, services, name)
    problem = await confinement_problem()
    yield Finding("confinement", not problem, problem or "shell commands can be confined")
    git = shutil.which("git", path=gateway.environ.get("PATH"))
    yield Finding("git", bool(git), git or "not on PATH, and worktrees and plans need it")
    for damage in gateway.archive.listing()[1]:
        yield Finding("store", False, str(damage))


async def _try_model(services: Services, named: str | None) -> Finding:
    subject = f"model {named or '(default)'}"
    try:
        return Finding(subject, True, await services.runners.try_out(named))
    except VoleryError as error:
        return Finding(subject, False, str(error))


async def _try_server(gateway: Gateway, services: Services, name: str) -> Finding:
    configured = {name: services.settings.mcp_servers[name]}
    servers = McpServers(configured, services.context.supervisor, gateway.environ)
    try:
        return Finding(f"MCP server {name}", True, f"{len(await servers.tools())} tools")
    except VoleryError as error:
        return Finding(f"MCP server {name}", False, str(error))
    finally:
        await servers.aclose()

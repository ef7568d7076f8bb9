"""Takes ownership of swarms, and wires each to its models, tools and store."""

import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import cast

from volery.accounts.pacing import Pacer
from volery.config.agents import Roster
from volery.config.loading import load_settings, settings_path
from volery.gateway.archive import Archive
from volery.gateway.harnesses import Harnesses
from volery.gateway.owned import Owned
from volery.gateway.remote import ask_owner, until_released
from volery.host import control
from volery.host.locks import OwnerLock
from volery.host.paths import Home, SwarmFolder
from volery.host.processes import Supervisor
from volery.records.base import overlay
from volery.records.children import Task
from volery.records.errors import OwnedError, UsageError
from volery.records.events import Changed
from volery.records.swarms import Grant, Header, SwarmKind, SwarmStatus
from volery.records.tilde import expanded
from volery.store.writing import Store
from volery.swarm.groups import Lane
from volery.swarm.reuse import Reuse
from volery.swarm.services import Services
from volery.swarm.swarm import Swarm
from volery.tools.builtin import builtin_tools
from volery.tools.policy import check_grants
from volery.tools.protocol import ToolContext


def new_header(swarm_id: str | None, kind: SwarmKind, name: str, grant: Grant) -> Header:
    swarm_id = secrets.token_hex(4) if swarm_id is None else swarm_id
    return Header(id=swarm_id, kind=kind, name=name, grant=grant, created_at=time.time())


class Gateway:
    """One for each process. Its swarms share the lane, and the pacing of each account."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.home = Home.find(environ)
        self.archive = Archive(self.home)
        self._pacers: dict[str, Pacer] = {}
        self._lane: Lane | None = None

    @asynccontextmanager
    async def create(self, header: Header) -> AsyncIterator[Owned]:
        """What the caller begins before its first await is stored along with the header."""
        folder = self.home.swarm(header.id)
        header.config_was_flag = header.grant.config is not None
        header.grant = self._from_here(header.grant)
        async with AsyncExitStack() as stack:
            if header.reuse:
                self.archive.require(header.reuse)
            services = self._services(stack, header.grant, folder)
            self.home.make(folder.path)
            await self._lock(stack, header.id)
            self._vacate(header.id)
            await self._connect_mcp_servers(stack, services)
            yield await self._own(stack, header, services)

    @asynccontextmanager
    async def reopen(
        self, swarm_id: str, flags: Grant | None = None, *, to_stop: bool = False
    ) -> AsyncIterator[Owned]:
        folder = self.archive.require(swarm_id)
        async with AsyncExitStack() as stack:
            await self._lock(stack, swarm_id)
            header = self.archive.header(swarm_id)
            if flags and header.kind is SwarmKind.LIBRARY:  # a program states its whole grant
                header.grant = self._from_here(flags)
            elif flags:
                header.config_was_flag |= flags.config is not None
                if not header.config_was_flag:
                    header.grant = overlay(header.grant, self._from_environ())
                header.grant = _anchored(overlay(header.grant, flags))
            if header.halted_at:
                header.paused_seconds += time.time() - header.halted_at
            header.halt = header.halted_at = None
            services = self._services(stack, header.grant, folder, checked=not to_stop)
            await services.context.supervisor.wait_for_orphans()
            if not to_stop:
                await self._connect_mcp_servers(stack, services)
            yield await self._own(stack, header, services)

    @asynccontextmanager
    async def rehearse(self, grant: Grant) -> AsyncIterator[Services]:
        """What a new swarm would be given, with nothing stored."""
        async with AsyncExitStack() as stack:
            folder = SwarmFolder(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            services = self._services(stack, self._from_here(grant), folder)
            if worker := services.roster.main.swarm.default_agent_id:
                services.roster[worker]  # raises for an agent that is not defined
            yield services

    async def equip(self, stack: AsyncExitStack, grant: Grant, folder: SwarmFolder) -> Services:
        """The models, tools and policy of a worker, which owns no swarm."""
        services = self._services(stack, self._from_here(grant), folder)
        await services.context.supervisor.wait_for_orphans()
        await self._connect_mcp_servers(stack, services)
        return services

    async def stop(self, swarm_id: str, flags: Grant | None = None) -> None:
        """Whoever owns it. Returns once nothing of it runs."""
        folder = self.archive.require(swarm_id)
        if await ask_owner(folder, {"do": "stop"}):
            await until_released(folder)
        if not self.archive.header(swarm_id).is_final:
            async with self.reopen(swarm_id, flags, to_stop=True) as owned:
                owned.stop()
                await cast(Harnesses, owned.swarm.services.runners).workers.call_off()

    def _from_here(self, grant: Grant) -> Grant:
        here = overlay(Grant(workspace=str(Path.cwd())), self._from_environ())
        return _anchored(overlay(here, grant))

    def _from_environ(self) -> Grant:
        return Grant(config=self.environ.get("VOLERY_CONFIG") or None)

    async def _lock(self, stack: AsyncExitStack, swarm_id: str) -> None:
        lock = OwnerLock(self.home.swarm(swarm_id).owner_lock)
        if not await lock.acquire():
            raise OwnedError(
                f'Another process is running the swarm "{swarm_id}". '
                f"Use `volery watch {swarm_id}` or `volery stop {swarm_id}`."
            )
        stack.callback(lock.release)

    def _vacate(self, swarm_id: str) -> None:
        """An id is free again if its swarm failed before doing anything, as on a syntax error."""
        with self.archive.find(swarm_id) as reader:
            if not reader:
                return
            did_anything = reader.child(1) or any(reader.effects())
            if did_anything or reader.header().status is not SwarmStatus.FAILED:
                raise UsageError(
                    f'The id "{swarm_id}" is taken. Go on with `volery resume {swarm_id}`, '
                    f"or choose another --id, with --reuse {swarm_id} to keep its results."
                )
        database = self.home.swarm(swarm_id).database
        for file in sorted(database.parent.glob(f"{database.name}*"), reverse=True):
            file.unlink()

    def _services(
        self, stack: AsyncExitStack, grant: Grant, folder: SwarmFolder, *, checked: bool = True
    ) -> Services:
        workspace = Path(grant.workspace or "")
        settings = load_settings(grant.config, self.environ)
        roster = Roster(settings, grant)
        grants = check_grants(grant.allow or (), settings.mcp_servers)
        context = ToolContext(
            workspace=workspace,
            hidden=(self.home.path, settings_path(grant.config, self.environ).resolve()),
            supervisor=Supervisor(folder.processes_lock),
            network="network" in grants,
        )
        runners = Harnesses(
            settings, roster, self.environ, self.home, folder, context, self._pacers, grant
        )
        stack.push_async_callback(runners.aclose)
        if checked and not workspace.is_dir():
            raise UsageError(f"The workspace {workspace} is not a folder.")
        if checked and (roster.main.model or runners.pool.accounts):
            runners.accounts_for(Task())  # refuses an unknown model, or one that needs a price
        self._lane = self._lane or Lane(roster.subagents.max_concurrent)
        return Services(
            settings=settings,
            folder=folder,
            roster=roster,
            runners=runners,
            lane=self._lane,
            tools={tool.spec.name: tool for tool in builtin_tools(settings.tools)},
            grants=grants,
            context=context,
            secrets=runners.secrets() | settings.channels.secrets(self.environ),
            exists=self.archive.has_child,
        )

    async def _connect_mcp_servers(self, stack: AsyncExitStack, services: Services) -> None:
        if not (configured := services.settings.mcp_servers):
            return
        from volery.tools.mcp_servers import McpServers

        servers = McpServers(configured, services.context.supervisor, self.environ)
        stack.push_async_callback(servers.aclose)
        services.tools |= {tool.spec.name: tool for tool in await servers.tools()}
        services.secrets |= servers.secrets()

    async def _own(self, stack: AsyncExitStack, header: Header, services: Services) -> Owned:
        folder = services.folder
        store = Store(folder.database)
        stack.push_async_callback(store.close)
        reuse = None
        if header.reuse and (source := stack.enter_context(self.archive.find(header.reuse))):
            reuse = Reuse(source, store.read, services.context.workspace)
        listening = control.listening(folder.socket, lambda request: owned.answer(request))
        await stack.enter_async_context(listening)
        folder.listing.unlink(missing_ok=True)
        owned = Owned(Swarm(header, store, services, reuse), self.home)
        if services.settings.channels.configured:
            from volery.channels import status_messages

            await stack.enter_async_context(status_messages(owned.swarm, self.environ))
        store.save_header(header)
        owned.swarm.log.emit(Changed(SwarmStatus.RUNNING))

        async def release() -> None:
            await owned.release()
            owned.summary = store.read.summary()
            self.archive.keep_listing(folder, owned.summary)

        stack.push_async_callback(release)
        return owned


def _anchored(grant: Grant) -> Grant:
    """With absolute paths, since a resume may start in another folder."""
    workspace, config = (
        path and str(expanded(path).resolve()) for path in (grant.workspace, grant.config)
    )
    return overlay(grant, Grant(workspace=workspace, config=config))

"""`volery worker`: a gateway's models, tools and policy, lent to the swarms of other machines."""

import asyncio
import shutil
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count

from temporalio import activity

from volery.gateway.gateway import Gateway
from volery.gateway.lending import lend
from volery.harnesses.remote.checkouts import copy_of
from volery.harnesses.remote.line import WorkerEnd
from volery.harnesses.remote.port import WorkerPort
from volery.harnesses.remote.server import Lost, Say, Server
from volery.harnesses.remote.slots import Slots
from volery.harnesses.remote.wire import Assignment, Leave
from volery.host.locks import OwnerLock
from volery.host.paths import Home, SwarmFolder
from volery.records.children import Outcome
from volery.records.errors import ModelError, Paused, VoleryError
from volery.records.swarms import Grant
from volery.swarm.services import Services


class Worker:
    def __init__(self, server: Server, services: Services, slots: int, say: Say) -> None:
        self.server, self._services, self._say = server, services, say
        self._name = f"The worker of cloud:{server.name} on {socket.gethostname()}"
        self._slots, self._draining = Slots(slots), asyncio.Event()
        self._attempts: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        """Returns once it has drained."""
        queue = self.server.profile.task_queue
        assert queue
        serving = asyncio.create_task(
            self.server.serve(queue, self._attend, self._say, self._slots)
        )
        serving.add_done_callback(lambda _: self._draining.set())
        await self._draining.wait()
        serving.cancel()
        with suppress(asyncio.CancelledError):
            await serving

    def drain(self) -> None:
        """Hand each child back before its next request. A second call drops them at once."""
        if self._draining.is_set():
            for attempt in self._attempts:
                attempt.cancel()
        self._draining.set()

    async def _attend(self, queue: bytes) -> bytes:
        """Returns what went wrong, if anything did."""
        run = activity.info().activity_run_id or ""
        line = WorkerEnd(self.server, queue.decode(), run, self._say)
        attempt = asyncio.create_task(self._visit(WorkerPort(line, self._slots, self._draining)))
        self._attempts.add(attempt)
        try:
            await attempt
        except (Lost, VoleryError) as error:
            self._say(f"Dropped {activity.info().activity_id}: {error}")
            return str(error).encode()
        except asyncio.CancelledError:
            return b"It was told to stop."
        finally:
            self._attempts.discard(attempt)
        return b""

    async def _visit(self, port: WorkerPort) -> None:
        async with AsyncExitStack() as stack:
            try:
                leave = Leave(await self._work(stack, port, await port.claim()))
            except Paused:
                leave = Leave()
            except ModelError as error:
                leave = Leave(None, f"{self._name}: {error}", error.fault, error.retry_after)
            except VoleryError as error:
                leave = Leave(error=f"{self._name}: {error}")
            await port.ask(leave)

    async def _work(self, stack: AsyncExitStack, port: WorkerPort, task: Assignment) -> Outcome:
        folder, context = self._services.folder, self._services.context
        workspace, checkout = context.workspace, None
        if task.source:
            places = {"repositories": folder.path / "repositories", "work": folder.work}
            copying = copy_of(task.source, port.fetch, context.supervisor, **places)
            checkout = await stack.enter_async_context(copying)
            workspace = checkout.make_workspace(task.source.prefix)
        post = lend(self._services, self.server, task, workspace, self._name)
        return await port.run(post, task.past, checkout)


@asynccontextmanager
async def open_worker(
    gateway: Gateway, profile: str, grant: Grant, slots: int, say: Say
) -> AsyncIterator[Worker]:
    async with AsyncExitStack() as stack:
        folder = await _free_folder(stack, gateway.home)
        services = await gateway.equip(stack, grant, folder)
        server = Server(profile, services.settings.placement.profile(profile), gateway.environ)
        shutil.rmtree(folder.work, ignore_errors=True)  # the copies of a worker that was killed
        yield Worker(server, services, slots, say)


async def _free_folder(stack: AsyncExitStack, home: Home) -> SwarmFolder:
    """The first that no live worker holds, so that a restart finds its repositories again."""
    numbers = count(1)
    while True:
        folder = SwarmFolder(home.path / "workers" / str(next(numbers)))
        home.make(folder.path)
        lock = OwnerLock(folder.owner_lock)
        if await lock.acquire():
            stack.callback(lock.release)
            return folder

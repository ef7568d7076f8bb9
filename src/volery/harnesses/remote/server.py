"""One profile's Temporal server. Whatever goes wrong with it is said, and then waited out."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from functools import cache
from typing import TypeAlias, TypeVar

from temporalio import activity
from temporalio.client import ActivityFailureError, ActivityHandle, Client
from temporalio.common import ActivityIDConflictPolicy, RetryPolicy
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import GrpcCompression, RetryConfig, RPCError, RPCStatusCode, TLSConfig
from temporalio.worker import CustomSlotSupplier, FixedSizeSlotSupplier, Worker, WorkerTuner

from volery.config.placement import Profile, Tls
from volery.records.errors import UsageError
from volery.records.redaction import redact
from volery.records.tilde import expanded

Say: TypeAlias = Callable[[str], None]
Handle: TypeAlias = ActivityHandle[bytes]
T = TypeVar("T")

ACTIVITY = "volery-1"
"""The number is that of the messages in `wire`."""
_FOR_EVER = timedelta(days=3650)
_MESSAGE = re.compile(r'message: "([^"]+)"')  # in the SDK's dump of a Rust error
_UNUSED = FixedSizeSlotSupplier(2)


class Lost(Exception):
    """An activity ended with no result, or the server has forgotten it."""


class Server:
    def __init__(self, name: str, profile: Profile, environ: Mapping[str, str]) -> None:
        self.name, self.profile = name, profile
        if not re.fullmatch(r"[\w.:\[\]-]+", profile.address, re.ASCII):
            raise UsageError(f"placement.profiles.{name}.address is not of the form host:port.")
        self.key = environ.get(profile.api_key_env or "", "").strip() or None
        if profile.api_key_env and not self.key:
            raise UsageError(f"Set {profile.api_key_env}, the Temporal API key of cloud:{name}.")
        self._tls = _load(profile.tls) if isinstance(profile.tls, Tls) else profile.tls
        self._heartbeat = timedelta(seconds=profile.heartbeat_seconds)
        self._client: Client | None = None
        self._connecting = asyncio.Lock()

    async def persist(self, act: Callable[[Client], Awaitable[T]], say: Say) -> T:
        while True:
            try:
                return await act(await self._connect())
            except (RPCError, RuntimeError, ValueError) as error:
                cause: BaseException = error
            except asyncio.CancelledError as error:
                if not isinstance(error.__cause__, RPCError):
                    raise
                cause = error.__cause__  # the SDK's word for a poll that the server cut short
            text = (_MESSAGE.findall(str(cause)) or [str(cause)])[0]
            text = redact(text, filter(None, [self.key]))
            say(f"Waiting for the server of cloud:{self.name}, {self.profile.address}: {text:.300}")
            await asyncio.sleep(1)

    async def start(
        self, queue: str, id: str, data: bytes, say: Say, *, patience: float, retry: bool
    ) -> Handle:
        """Queues an activity for at most `patience` seconds, or finds the open one of that id."""
        return await self.persist(
            lambda client: client.start_activity(
                *(ACTIVITY, data),
                id=id,
                task_queue=queue,
                id_conflict_policy=ActivityIDConflictPolicy.USE_EXISTING,
                schedule_to_start_timeout=timedelta(seconds=patience),
                start_to_close_timeout=_FOR_EVER,
                heartbeat_timeout=self._heartbeat,
                retry_policy=RetryPolicy(backoff_coefficient=1, maximum_attempts=0 if retry else 1),
            ),
            say,
        )

    async def result(self, handle: Handle, say: Say) -> bytes:
        return await self.about(handle.result, say)

    async def about(self, ask: Callable[[], Awaitable[T]], say: Say) -> T:
        """Calls a method of a handle. Raises Lost."""

        async def act(_: Client) -> T:
            try:
                return await ask()
            except ActivityFailureError as error:
                raise Lost(str(error.cause)) from None
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND:
                    raise Lost(str(error)) from None
                raise

        return await self.persist(act, say)

    async def serve(
        self,
        queue: str,
        work: Callable[[bytes], Awaitable[bytes]],
        say: Say,
        slots: CustomSlotSupplier | FixedSizeSlotSupplier,
    ) -> None:
        """Takes activities until it is cancelled, and then waits for those under way."""
        gap = min(self.profile.heartbeat_seconds / 4, 2)  # a cancellation rides on a heartbeat

        async def beat() -> None:
            while True:
                await asyncio.sleep(gap)
                activity.heartbeat()

        @activity.defn(name=ACTIVITY)
        async def beating(data: bytes) -> bytes:
            heart = asyncio.create_task(beat())
            try:
                return await work(data)
            finally:
                heart.cancel()

        tuner = WorkerTuner.create_composite(
            activity_supplier=slots,
            workflow_supplier=_UNUSED,
            local_activity_supplier=_UNUSED,
            nexus_supplier=_UNUSED,
        )

        async def poll(client: Client) -> None:
            try:
                await Worker(
                    client,
                    task_queue=queue,
                    activities=[beating],
                    tuner=tuner,
                    max_heartbeat_throttle_interval=timedelta(seconds=gap),
                    graceful_shutdown_timeout=_FOR_EVER,
                ).run()
            except RuntimeError:
                self._client = None  # it would keep the queue's name for the worker that failed
                raise

        await self.persist(poll, say)

    async def _connect(self) -> Client:
        async with self._connecting:
            self._client = self._client or await Client.connect(
                self.profile.address,
                namespace=self.profile.namespace,
                api_key=self.key,
                tls=self._tls,
                retry_config=RetryConfig(max_elapsed_time_millis=2_000),
                grpc_compression=GrpcCompression.NONE,  # a message is compressed already
                runtime=_quiet_runtime(),
            )
        return self._client


@cache
def _quiet_runtime() -> Runtime:
    """The SDK's own log would go to standard output, which carries only a swarm's result."""
    return Runtime(telemetry=TelemetryConfig(logging=None))


def _load(tls: Tls) -> TLSConfig:
    if bool(tls.cert_file) != bool(tls.key_file):
        raise UsageError("A profile's tls needs both certFile and keyFile, or neither.")
    try:
        ca, cert, key = (
            expanded(path).read_bytes() if path else None
            for path in (tls.ca_file, tls.cert_file, tls.key_file)
        )
    except OSError as error:
        raise UsageError(f"Cannot read the TLS file {error.filename}: {error.strerror}.") from None
    return TLSConfig(ca, tls.server_name, cert, key)

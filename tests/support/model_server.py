"""A scripted model behind a real loopback socket.

    with ModelServer(lambda request: request.prompt.upper()) as server:
        ...  # point settings at server.url, or use server.settings()

`respond` returns a str, `Say`, `structured(value)`, `Fail`, `Raw`, `Cut`, `Stall`, `Slow` or
`Broken`. It runs on the server's own thread and loop, so an async one must not await the test's
asyncio objects: use `asyncio.sleep`, or `await until(threading_event.is_set)`.
"""

import asyncio
import inspect
import json
import threading
from dataclasses import dataclass, field
from functools import partial

from aiohttp import web

from tests.support.model_wires import APIS as APIS
from tests.support.model_wires import WIRES
from tests.support.model_wires import Say as Say

KEY = "sk-dummy-0123456789abcdef"


@dataclass
class Fail:
    """An HTTP error in the wire's own shape."""

    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    code: str | None = None


@dataclass
class Raw:
    """Exactly these events: a dict or str becomes one SSE event, and bytes go out as they are."""

    events: list
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Cut:
    """The connection drops after that many events. With 0, before the headers."""

    reply: object = "cut short"
    after: int = 2


@dataclass
class Stall:
    """Silence after that many events, until the client leaves. With 0, before the headers."""

    reply: object = "never finished"
    after: int = 2


@dataclass
class Slow:
    """A pause of `gap` seconds before each event."""

    reply: object
    gap: float


@dataclass
class Broken:
    """A 200 stream that ends in an error event after that many events."""

    error: Fail
    after: int = 2


def structured(value, **say):
    return Say(calls=[("structured_output", {"result": value})], **say)


class Request:
    """One request, the same on every wire."""

    def __init__(self, wire, raw, headers):
        self.api = wire.api
        self.raw = raw
        self.size = len(raw)
        self.headers = headers
        self.body = json.loads(raw)
        turns = list(wire.turns(self.body))
        self.system = "\n".join(turn.text for turn in turns if turn.role == "system")
        self.messages = [turn for turn in turns if turn.role != "system"]
        """Each has `role` (user, assistant or tool), `text` and `calls`."""
        self.prompt = next((turn.text for turn in turns if turn.role == "user"), "")
        self.last = next((t.text for t in reversed(turns) if t.role in ("user", "tool")), "")
        self.tool_results = [turn.text for turn in turns if turn.role == "tool"]
        self.tool_schemas = wire.tools(self.body)
        self.tools = list(self.tool_schemas)
        output = self.tool_schemas.get("structured_output") or {}
        self.schema = output.get("properties", {}).get("result")


def instance(schema, root=None):
    """A small value that fits a plain schema. `$ref` is looked up in `root`."""
    root = root or schema
    if not isinstance(schema, dict):
        return None
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return instance(target, root)
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return schema["enum"][0]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return instance(choices[0], root)
    kind = schema.get("type", "object")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            properties = schema.get("properties", {})
            names = schema.get("required", properties)
            return {name: instance(properties.get(name), root) for name in names}
        case "array":
            return [instance(schema.get("items"), root)] * schema.get("minItems", 1)
        case "string":
            return "text".ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
        case "integer" | "number":
            return schema.get("minimum", min(1, schema.get("maximum", 1)))
        case "boolean":
            return True


def echo(request):
    """The prompt, or an instance of the schema that was asked for."""
    if request.schema is None:
        return request.prompt
    return structured(instance(request.schema, request.tool_schemas["structured_output"]))


async def until(condition):
    """Wait for something that another thread or process brings about."""
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.005)


def _frame(event):
    if isinstance(event, bytes):
        return event
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


class ModelServer:
    def __init__(self, respond=echo, *, port=0):
        self.respond = respond
        self.requests = []
        self.in_flight = 0
        self.peak = 0
        self.port = port
        self._errors = []

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"{self.origin}/v1"

    def settings(self, api="openai-completions", **provider):
        """A whole settings file. `provider` adds keys to `lab`, such as `stallSeconds`."""
        model = {"id": "m", "contextWindow": 100_000, "cost": {"input": 1, "output": 5}}
        lab = {"baseUrl": self.url, "api": api, "apiKey": KEY, "models": [model], **provider}
        return {"models": {"providers": {"lab": lab}}, "agents": {"defaults": {"model": "lab/m"}}}

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, kind, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._errors and kind is None:
            raise self._errors[0]  # An assertion in `respond` fails the test.

    async def _start(self):
        app = web.Application(client_max_size=1 << 28)
        for wire in WIRES:
            app.router.add_post(wire.path, partial(self._handle, wire))
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=4096).start()
        self.port = self._runner.addresses[0][1]

    async def _stop(self):
        await self._runner.cleanup()
        left = asyncio.all_tasks() - {asyncio.current_task()}
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    async def _handle(self, wire, http):
        try:
            raw = await http.read()
        except ConnectionError:
            return web.Response(status=400)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            request = Request(wire, raw, http.headers.copy())
            self.requests.append(request)
            reply = self.respond(request)
            if inspect.isawaitable(reply):
                reply = await reply
            return await self._send(wire, http, request.body, reply)
        except ConnectionError:
            return web.Response(status=400)  # The client has left.
        except Exception as error:
            self._errors.append(error)
            return await self._send(wire, http, {}, Fail(400, f"respond raised {error!r}"))
        finally:
            self.in_flight -= 1

    async def _send(self, wire, http, body, reply):
        if isinstance(reply, Fail):
            return web.json_response(wire.error(reply), status=reply.status, headers=reply.headers)
        raw = self._spell_out(wire, body, reply)
        frames = [_frame(event) for event in raw.events]
        headers = {"Content-Type": "text/event-stream", **raw.headers}
        if not isinstance(reply, Cut | Stall | Slow):
            return web.Response(body=b"".join(frames), status=raw.status, headers=headers)
        stream = web.StreamResponse(status=raw.status, headers=headers)
        for frame in frames if isinstance(reply, Slow) else frames[: reply.after]:
            await stream.prepare(http)
            await asyncio.sleep(reply.gap if isinstance(reply, Slow) else 0)
            await stream.write(frame)
        if isinstance(reply, Stall):
            await asyncio.Future()
        if isinstance(reply, Cut):
            http.transport.close()
        return stream

    def _spell_out(self, wire, body, reply):
        match reply:
            case Raw():
                return reply
            case str():
                return self._spell_out(wire, body, Say(reply))
            case Say():
                return Raw(list(wire.events(reply, body)), headers=reply.headers)
            case Cut() | Stall() | Slow():
                return self._spell_out(wire, body, reply.reply)
            case Broken():
                start = list(wire.events(Say("so far"), body))[: reply.after]
                return Raw([*start, wire.error_event(reply.error)])
        raise TypeError(f"respond returned {reply!r}")

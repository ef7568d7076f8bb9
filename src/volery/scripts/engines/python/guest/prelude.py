# mypy: ignore-errors
"""What a Python script finds in its globals. This runs in Monty, so it keeps to Monty's Python.

A trip to the host is slow, and Monty has no futures of its own. So one task, the pump, trades all
new calls for a batch of answers, and the waiting calls hang from it in a tree of tasks: call N
waits on watcher N // 16, which waits on N // 256, down to 0, the pump. An answer wakes only its
own branch, so its cost does not grow with the number of calls that wait.
"""

import asyncio
import binascii
import decimal
import json
import sys

BRANCHES = 16
OPTIONS = {
    "agent_id": "agentId",
    "base": "base",
    "branch": "branch",
    "fast_mode": "fastMode",
    "isolation": "isolation",
    "key": "key",
    "label": "label",
    "model": "model",
    "phase": "phase",
    "placement": "placement",
    "schema": "schema",
    "thinking": "thinking",
    "timeout_seconds": "timeoutSeconds",
    "tools": "tools",
}

# Monty cannot subclass Exception, so three of its own that nothing else raises stand in.
SwarmAgentError = binascii.Incomplete
SwarmRefusedError = decimal.Clamped
ToolError = decimal.Subnormal
ERRORS = {
    "SwarmAgentError": SwarmAgentError,
    "SwarmRefusedError": SwarmRefusedError,
    "ToolError": ToolError,
    "TypeError": TypeError,
}


class State:
    def __init__(self):
        self.last_id = 0
        self.phase = None
        self.outbox = []
        self.waiting = set()
        self.answers = {}
        self.watchers = {}
        self.stirred = set()
        self.cancelled = []
        self.failures = {}


state = State()


def begin(idle, exchange):
    state.watchers[0] = asyncio.create_task(pump(idle, exchange))


def drain():
    calls = "[" + ",".join(state.outbox) + "]"
    state.outbox = []
    return calls


async def pump(idle, exchange):
    # The host runs asyncio.sleep itself, and says how many ids its new timers need.
    timers = await idle()
    state.last_id += timers
    answers = json.loads(exchange(drain(), state.last_id))
    answers = [answer for answer in state.cancelled + answers if claim(answer[0])]
    state.cancelled = []

    state.stirred = set()
    for node, _, _ in answers:
        while node >= BRANCHES:
            node //= BRANCHES
            state.stirred.add(node)

    # Branches wake in any order, so each answer also gets a turn, which follows the one before.
    turn, previous_id = None, None
    for call_id, ok, value in answers:
        turn = asyncio.create_task(follow(turn, previous_id))
        state.answers[call_id] = (turn, ok, value)
        previous_id = call_id
    begin(idle, exchange)


def claim(call_id):
    is_waiting = call_id in state.waiting
    state.waiting.discard(call_id)
    return is_waiting


async def follow(turn, call_id):
    """Ends once that call has taken its answer."""
    if turn is not None:
        await turn
    while call_id in state.answers:
        await asyncio.create_task(follow(None, None))  # lets the other tasks run


async def watch(node):
    while node not in state.stirred:
        await watcher_above(node)
    state.stirred.remove(node)
    state.watchers.pop(node)


def watcher_above(node):
    parent = node // BRANCHES
    if parent not in state.watchers:
        state.watchers[parent] = asyncio.create_task(watch(parent))
    return state.watchers[parent]


async def host_call(op, params):
    state.last_id += 1
    call_id = state.last_id
    state.outbox.append(f'[{call_id},"{op}",{params}]')
    state.waiting.add(call_id)
    while call_id not in state.answers:
        await watcher_above(call_id)
    turn, ok, value = state.answers[call_id]
    await turn
    state.answers.pop(call_id)
    if not ok:
        raise error_from(value)
    return value["value"] if op in ("agent", "session.send") else value


def note(op, params):
    state.outbox.append(f'[0,"{op}",{encode(params)}]')


def encode(value):
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


FAILURE_FIELDS = {
    "name": "name",
    "message": "message",
    "run_id": "runId",
    "status": "status",
    "result": "result",
    "schema_error": "schemaError",
    "code": "code",
}


class Failure:
    def __init__(self, fields):
        for name, sent_as in FAILURE_FIELDS.items():
            setattr(self, name, fields.get(sent_as))

    def __repr__(self):
        return f"{self.name}: {self.message}"


def error_from(fields):
    # An exception holds nothing but its message, so the message has to tell two children apart.
    message, run_id = fields["message"], fields.get("runId")
    if run_id and run_id not in message:
        message += f" (child {run_id})"
    state.failures[message] = fields
    return ERRORS.get(fields["name"], RuntimeError)(message)


def failure(error):
    message = str(error)
    return Failure(state.failures.get(message, {"name": type(error).__name__, "message": message}))


async def settle(awaitable):
    try:
        return await awaitable
    except SwarmRefusedError:
        raise  # a cap or a wrong setting must not pass for one bad row
    except Exception as error:
        return failure(error)


async def all_settled(*awaitables):
    return await asyncio.gather(*[settle(awaitable) for awaitable in awaitables])


async def race(*awaitables):
    """Monty cannot cancel a task, so the host calls among the losers are cancelled by their ids."""
    call_ids = []

    async def enter(awaitable):
        if repr(awaitable) == "<coroutine object host_call>":
            call_ids.append(state.last_id + 1)
        return await awaitable

    tasks = [asyncio.create_task(enter(awaitable)) for awaitable in awaitables]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for call_id in call_ids:
        if call_id in state.waiting:
            note("cancel", {"id": call_id})
            state.cancelled.append(
                [call_id, False, {"name": "Cancelled", "message": "lost a race"}]
            )
    return done.pop().result()


def text(name, value):
    if not isinstance(value, str):
        raise TypeError(f"The {name} must be a str, not {type(value).__name__}.")
    return value


def checked(options):
    for name in options:
        if name not in OPTIONS:
            raise TypeError(f'Unknown option "{name}". The options are {", ".join(OPTIONS)}.')
    if not isinstance(options.get("schema") or {}, (dict, bool)):
        raise TypeError("The schema must be a JSON Schema as a dict. volery.Swarm takes classes.")
    return {OPTIONS[name]: value for name, value in options.items() if value is not None}


def request(prompt, options):
    return {"prompt": text("prompt", prompt), "options": checked(options), "phase": state.phase}


class Session:
    def __init__(self, key):
        self.key = key

    def send(self, prompt, **options):
        return host_call("session.send", encode({"session": self.key, **request(prompt, options)}))

    def close(self):
        return host_call("session.close", encode({"session": self.key}))


class Agents:
    def run(self, prompt, **options):
        return host_call("agent", encode(request(prompt, options)))

    async def session(self, system, **options):
        params = {"system": text("system prompt", system), "options": checked(options)}
        return Session(await host_call("session.open", encode(params)))


class Tools:
    def __init__(self, names):
        for name in names:
            setattr(self, name, tool(name))


def tool(name):
    def invoke(params=None, /, **named):
        return host_call("tool", encode({"name": name, "params": {**(params or {}), **named}}))

    return invoke


def phase(title):
    state.phase = str(title)
    note("phase", {"title": state.phase})


def log(message):
    note("log", {"message": str(message)})


def console(*values, sep=" ", end="\n", file=None, flush=False):
    line = (" " if sep is None else sep).join([str(value) for value in values]) + (end or "")
    level = "error" if file is sys.stderr else "log"
    note("console", {"level": level, "text": line.removesuffix("\n")})

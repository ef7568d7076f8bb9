"""The same scenarios in each language. `args` names one, and holds the options of every call."""

import json
import sys

JAVASCRIPT = """
const ask = (prompt/*: string*/, more/*: object*/ = {}) =>
  agents.run(prompt, { ...args.options, ...more });
const scenarios/*: Record<string, () => Promise<unknown>>*/ = {
  async fanOut() {
    phase("Fan out");
    log("under way");
    return Promise.all(args.prompts.map((prompt/*: string*/) => ask(prompt, args.more)));
  },
  async race() {
    return ask(`after ${await Promise.race(args.prompts.map((prompt) => ask(prompt)))}`);
  },
  async settle() {
    const told = (error/*: any*/) => [error.name, error.status, error.message, error.schemaError];
    return Promise.all(args.calls.map(([prompt, more]) => ask(prompt, more).catch(told)));
  },
  async chat() {
    const session = await agents.session("Be brief", args.options);
    const replies/*: string[]*/ = [];
    for (const prompt of args.prompts) replies.push(await session.send(prompt));
    return replies;
  },
};
return scenarios[args.scenario]();
"""

PYTHON = """
def ask(prompt, more=None):
    more = {key.replace("Seconds", "_seconds"): value for key, value in (more or {}).items()}
    return agents.run(prompt, **args["options"], **more)

async def fanOut():
    phase("Fan out")
    log("under way")
    return await asyncio.gather(*[ask(prompt, args.get("more")) for prompt in args["prompts"]])

async def first():
    return await ask("after " + await race(*[ask(prompt) for prompt in args["prompts"]]))

async def told(prompt, more):
    try:
        return await ask(prompt, more)
    except SwarmAgentError as error:
        return ["SwarmAgentError", failure(error).status, str(error), failure(error).schema_error]

async def settle():
    return await asyncio.gather(*[told(prompt, more) for prompt, more in args["calls"]])

async def chat():
    session = await agents.session("Be brief", **args["options"])
    replies = []
    for prompt in args["prompts"]:
        replies.append(await session.send(prompt))
    return replies

scenario = {"fanOut": fanOut, "race": first, "settle": settle, "chat": chat}[args["scenario"]]
"""

LIBRARY = """
import asyncio, json, sys, volery
from volery import SwarmAgentError

args, limits = map(json.loads, sys.argv[1:])
agents = volery.Swarm("job", **limits)
phase, log, failure = agents.phase, agents.log, lambda error: error

async def race(*calls):
    tasks = [asyncio.create_task(call) for call in calls]
    done, losers = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
    for loser in losers:
        loser.cancel()
    return done.pop().result()
%s
async def main():
    async with agents:
        return await scenario()

try:
    value = asyncio.run(main())
    print(value if isinstance(value, str) else json.dumps(value))
except (volery.SwarmPausedError, KeyboardInterrupt) as error:
    print(error, file=sys.stderr)
    sys.exit(3)
except volery.VoleryError as error:
    sys.exit(str(error))
"""

SOURCES = {
    "javascript": ("job.js", JAVASCRIPT),
    "typescript": ("job.ts", JAVASCRIPT.replace("/*:", ":").replace("*/", "")),
    "python": ("job.py", f"{PYTHON}\nawait scenario()"),
    "library": ("job.py", LIBRARY % PYTHON),
}


class Front:
    """Runs a scenario as the swarm "job". Limits are named as the library's keywords."""

    def __init__(self, name, volery, options):
        self._is_library, self._volery, self._options = name == "library", volery, options
        self._file = volery.write(*SOURCES[name])

    def start(self, scenario, limits=None, **args):
        self._args = json.dumps({"scenario": scenario, "options": self._options, **args})
        self._limits = {}
        return self._start(["run", self._file, "--id", "job", "--args", self._args], limits)

    def run(self, scenario, limits=None, **args):
        return self.start(scenario, limits, **args).finish()

    def resume(self, limits=None):
        return self._start(["resume", "job"], limits).finish()

    def _start(self, command, limits):
        self._limits |= limits or {}
        if self._is_library:
            limits = json.dumps(self._limits)
            return self._volery.spawn(sys.executable, self._file, self._args, limits)
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in (limits or {}).items()]
        return self._volery.start(*command, *flags)

"""What a worker lends to another machine's child: no more than both of them grant."""

import shlex
from dataclasses import replace
from pathlib import Path

import msgspec

from volery.config.placement import Tls
from volery.harnesses.protocol import AttemptSpec
from volery.harnesses.remote.port import Post
from volery.harnesses.remote.server import Server
from volery.harnesses.remote.wire import Assignment
from volery.plans.bench import variables
from volery.records.base import Json
from volery.records.errors import Fault, ModelError, UsageError
from volery.records.tilde import expanded
from volery.swarm.services import Services
from volery.tools.policy import grant_for, permission
from volery.tools.protocol import Tool, ToolContext, ToolResult


def lend(services: Services, server: Server, task: Assignment, workspace: Path, name: str) -> Post:
    """`name` is what messages call the worker."""
    runners, account = services.runners, task.spec.account
    try:
        model = runners.resolve(task.spec.model)
        if not account and not runners.is_set_up(model):
            raise UsageError(f"Neither its settings nor its --model set up {model}.")
        harness = runners.harness(model, None, account)
    except UsageError as error:
        raise ModelError(str(error), Fault.UNKNOWN_MODEL) from None
    if task.needs_price and not harness.priced(model):
        raise UsageError(f"A cost budget needs a price, and it knows none for {model}.")

    spec, withheld = _narrow(task.spec, services, name)
    tools = {tool: services.tools[tool] for tool in spec.allowed & services.tools.keys()}
    if spec.env and "shell" in tools:
        env = variables(spec.env, workspace, services.settings.tools.shell)
        tools["shell"] = _exporting(env, tools["shell"])
    hidden, tls = services.context.hidden, server.profile.tls
    if isinstance(tls, Tls) and tls.key_file:
        hidden += (expanded(tls.key_file).resolve(),)
    return Post(
        spec=msgspec.structs.replace(spec, model=model, workspace=str(workspace), placement=None),
        withheld=withheld,
        harness=harness,
        pace=runners.pacer(model, account).request,
        tools=tools,
        context=replace(services.context, workspace=workspace, network=spec.network, hidden=hidden),
        secrets=services.secrets | {server.key or ""},
    )


def _narrow(spec: AttemptSpec, services: Services, who: str) -> tuple[AttemptSpec, dict[str, str]]:
    shown, allowed, withheld = [], set(), {}
    for offered in spec.tools:
        name = offered.name
        # A tool that only the gateway has is judged by its name and effect.
        tool = services.tools.get(name) or replace(
            services.tools["read"], spec=offered, effect=spec.effects[name]
        )
        rule = permission(tool, services.roster.main.policy, services.grants)
        if rule != "deny":
            shown.append(offered)
        if rule == "allow":
            allowed.add(name)
        elif name in spec.allowed:
            by_flag = rule == "ask" and name in services.tools
            remedy = f"--allow {grant_for(tool)}" if by_flag else "tools.policy"
            withheld[name] = f"{who} does not grant {name}: see its {remedy}."
    network = spec.network and services.context.network
    narrowed = {"tools": shown, "allowed": spec.allowed & allowed, "network": network}
    return msgspec.structs.replace(spec, **narrowed), withheld


def _exporting(env: dict[str, str], shell: Tool) -> Tool:
    """Sets another machine's variables inside the sandbox, where they cannot shape it."""
    exports = shlex.join(["export", "--", *(f"{name}={value}" for name, value in env.items())])

    async def run(params: dict[str, Json], context: ToolContext) -> ToolResult:
        if isinstance(command := params.get("command"), str):
            params = params | {"command": f"{exports}; {command}"}
        return await shell.run(params, context)

    return replace(shell, run=run)

"""Tools with which a person's own coding agent leads a plan that another process runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Annotated

import anyio
import msgspec

from volery.gateway.gateway import Gateway
from volery.mcp.connection import Offer
from volery.records.base import Json
from volery.records.errors import UsageError, VoleryError
from volery.tools.define import Arguments, Count, shown, spec_of
from volery.tools.serving import Answer, Call


class Claim(Arguments):
    plan: str


class Wait(Claim):
    epoch: Count
    timeout_seconds: Count = 50


class Act(Claim):
    epoch: Count
    act: str
    arguments: Annotated[dict[str, Json], shown(type="object")] = {}


_TOOLS: dict[str, tuple[type[Claim], str]] = {
    "plan_claim": (Claim, "Become the lead of a running plan that has none. Returns your epoch."),
    "plan_wait": (Wait, "As a plan's lead, end your turn and wait for the next message."),
    "plan_act": (Act, "As a plan's lead, do one of the acts that plan_claim listed."),
}


@asynccontextmanager
async def lead_offers(gateway: Gateway) -> AsyncIterator[list[Offer]]:
    """When the client goes away, its plans get another lead at once."""
    claims: dict[tuple[str, int], str] = {}
    answer = partial(_answer, gateway, claims)
    try:
        yield [
            Offer(spec_of(name, about, shape), answer) for name, (shape, about) in _TOOLS.items()
        ]
    finally:
        for (plan, _), session in claims.items():
            with anyio.CancelScope(shield=True), suppress(VoleryError):
                await _ask(gateway, plan, op="leave", session=session)


async def _answer(gateway: Gateway, claims: dict[tuple[str, int], str], call: Call) -> Answer:
    try:
        asked = msgspec.convert(call.arguments, _TOOLS[call.name][0], strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{call.name}: {error}") from None
    plan = asked.plan.rpartition("/")[2]
    if not isinstance(asked, Wait | Act):
        session, epoch, brief = await _ask(gateway, plan, op="claim")
        claims[plan, epoch] = session
        return Answer(f"Your epoch is {epoch}.\n\n{brief}")
    if not (session := claims.get((plan, asked.epoch))):
        raise UsageError(f"You did not claim the epoch {asked.epoch} of {plan}.")
    if isinstance(asked, Wait):
        said = await _ask(gateway, plan, op="wait", session=session, seconds=asked.timeout_seconds)
    elif asked.act == "status":
        said = await _ask(gateway, plan, op="describe", task=asked.arguments.get("task", ""))
    else:
        act = asked.arguments | {"act": asked.act}
        said = await _ask(gateway, plan, op="perform", session=session, act=act)
    return Answer(said)


async def _ask(gateway: Gateway, plan: str, **request: Json) -> Json:
    from volery.gateway import plans

    if (said := await plans.request(gateway, plan, **request)) is None:
        summary = gateway.archive.summary(plan, with_value=False)
        said = f"The plan is {summary.status}. {summary.error or ''}"
        if request["op"] != "wait":
            raise UsageError(said)
    return said

"""What another process may ask of a plan's owner, over the control socket."""

from typing import TypeAlias

import msgspec

from volery.plans import briefs
from volery.plans.acts import AnyAct
from volery.plans.conductor import Conductor
from volery.plans.outside import OutsideLead
from volery.records.base import Json, Record
from volery.records.errors import ToolError, UsageError


class Request(Record, tag=str.lower, tag_field="op"):
    pass


class Answer(Request):
    escalation: str | None
    text: str


class Vacate(Request):
    pass


class Claim(Request):
    pass


class Perform(Request):
    session: str
    act: AnyAct


class Wait(Request):
    session: str
    seconds: float


class Describe(Request):
    task: str


class Leave(Request):
    session: str


AnyRequest: TypeAlias = Answer | Vacate | Claim | Perform | Wait | Describe | Leave


async def serve_request(plan: Conductor, sent: Json) -> Json:
    outside = OutsideLead(plan)
    value: Json = True
    try:
        match msgspec.convert(sent, AnyRequest):
            case Answer(escalation, text):
                plan.answer(escalation, text)
            case Vacate():
                outside.vacate()
            case Claim():
                value = outside.claim()
            case Perform(session, act):
                value = await outside.act(session, act)
            case Wait(session, seconds):
                value = await outside.wait(session, seconds)
            case Describe(task):
                value = briefs.status(plan.state, task)
            case Leave(session):
                outside.leave(session)
    except (UsageError, ToolError, msgspec.ValidationError) as error:
        return {"error": str(error)}
    await plan.swarm.store.latest.wait()
    return {"value": value}

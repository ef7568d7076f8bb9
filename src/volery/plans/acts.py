"""What the lead and the lanes may do. Each act is a tool, which its docstring describes."""

from typing import Annotated, Literal, TypeAlias

import msgspec

from volery.tools.define import Arguments, shown

CLASSES = {
    "C1": "authority",
    "C2": "consent",
    "C3": "ambiguity",
    "C4": "quality",
    "C5": "damage",
    "C6": "terms",
    "C7": "capacity",
}
MAX_MESSAGE = 4_000
Text: TypeAlias = Annotated[
    str, msgspec.Meta(min_length=1, max_length=MAX_MESSAGE), shown(type="string")
]


class Act(Arguments, tag=str.lower, tag_field="act"):
    pass


class Merge(Act):
    """Merge a task that is done. It lands only if the gates hold on the merged tree."""

    task: str


class Rework(Act):
    """Send a task that is done, or out of tries, back to its lane with your guidance."""

    task: str
    guidance: Text


class Ask(Act):
    """Ask `lead`, or the lane of a task. Then end your turn: the reply comes as a message.

    Across repositories, give your `assumption` and go on without waiting.
    """

    to: str
    text: Text
    assumption: Annotated[str, msgspec.Meta(max_length=MAX_MESSAGE), shown(type="string")] = ""


class Reply(Act):
    """Answer an ask, by its id."""

    ask: str
    text: Text


class Notify(Act):
    """Tell `lead`, or the lane of a task, something that needs no answer."""

    to: str
    text: Text


class Decide(Act):
    """Record how you settled something that is not critical."""

    options: Annotated[
        list[Text], msgspec.Meta(max_length=10), shown(items={"type": "string"}, type="array")
    ]
    choice: Text
    reason: Text
    undo: Text


class Escalate(Act):
    """Ask the operator one precise question, only if it is critical. It parks `task`.

    C1: an act outside the grant. C2: a permission, login or payment. C3: different outcomes fit,
    and nothing recorded decides. C4: a gate passes only if weakened. C5: unexplained loss or
    corruption. C6: legal, licence or privacy. C7: no capacity.
    """

    kind: Annotated[
        Literal["C1", "C2", "C3", "C4", "C5", "C6", "C7"], shown(type="string", enum=[*CLASSES])
    ] = msgspec.field(name="class")
    question: Text
    task: str = ""


class Outline(Act):
    """Write down your own short plan. Whoever takes over from you reads it first."""

    text: Text


class Plant(Act):
    """Name a defect that your tests must catch: `old` becomes `new` in a throwaway copy."""

    path: str
    old: Text
    new: str


class Successor(Act):
    """Name the account on which the next lead starts."""

    account: str


class Publish(Act):
    name: str = ""
    repo: str = ""


class Push(Publish):
    """Push the plan's branch, and its tags, to the remote. name: the remote, if not origin."""


class Tag(Publish):
    """Tag the plan's branch as `name`."""


class Pr(Publish):
    """Open a pull request with the operator's command."""


class Release(Publish):
    """Release with the operator's command. name: the version."""


Publication: TypeAlias = Push | Tag | Pr | Release
AnyAct: TypeAlias = (
    Merge | Rework | Ask | Reply | Notify | Decide | Escalate | Outline | Plant | Successor
) | Publication


def name_of(act: Act | type[Act]) -> str:
    return str(act.__struct_config__.tag)

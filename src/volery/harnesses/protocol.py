"""The seam between a swarm and whatever runs one attempt at a child."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from volery.models.protocol import Reply, Send
from volery.records.base import Json, Record
from volery.records.capacity import Reading
from volery.records.children import Outcome, Step
from volery.records.effects import ToolOutcome
from volery.records.messages import FastMode, Thinking, ToolCall, ToolMessage, ToolSpec
from volery.tools.protocol import Effect


class AttemptSpec(Record, kw_only=True):
    """All that an attempt needs, fit to send to another machine."""

    run_id: str
    session_key: str
    attempt: int
    model: str
    """As `provider/id`."""
    instructions: str
    prompt: str
    history: Sequence[Step] = ()
    """The session's earlier turns, with their prompts."""
    schema: dict[str, Json] | bool | None = None
    answers_in_words: bool = True
    """False where it may end in silence once it has acted."""
    tools: Sequence[ToolSpec] = ()
    """What the model may see. A tool that policy denies is not here."""
    allowed: frozenset[str] = frozenset()
    """The names of the tools that may run. A call to another is denied."""
    effects: Mapping[str, Effect] = {}
    """What each tool can do, by its name."""
    network: bool = False
    """Whether a command may use the network."""
    env: tuple[tuple[str, str], ...] = ()
    """Variables for its commands, with `$PWD` and the like still to be filled in."""
    workspace: str
    thinking: Thinking | None = None
    fast_mode: FastMode = False
    max_turns: int
    earlier_turns: int = 0
    """What its predecessors used of `max_turns`."""
    placement: str | None = None
    account: str | None = None
    """The declared account that pays, if one does."""


class Port(Protocol):
    """How an attempt talks back. Nothing leaves through it before what was recorded is stored."""

    def record(self, step: Step) -> None:
        """Add to the transcript, and charge the usage. After a crash it comes back in `past`."""

    async def permit(self) -> None:
        """Wait until all that was recorded is stored. Raises Paused if nothing more may start.

        This is the safe point: a handoff stops the attempt here, and may then run it again with
        a user message and one more tool.
        """

    async def request(self, send: Send, probe: Send) -> Reply:
        """Make one model request under `permit`, with the account's pacing and retries.

        `probe` sends a tiny one, which tells a bad request from a provider that is down.
        """

    def paying(self) -> AbstractContextManager[None]:
        """Marks a stretch that a pause lets run on, to the next `permit`, as it is paid for."""

    async def call_tool(self, call: ToolCall, key: str) -> ToolMessage:
        """Run a tool under policy. `key` names the call within the attempt, also after a crash."""

    async def begin_tool(self, call: ToolCall, key: str) -> ToolMessage | None:
        """The first half of `call_tool`, for a tool that runs elsewhere. None lets it start."""

    async def end_tool(self, call: ToolCall, key: str, outcome: ToolOutcome) -> ToolMessage:
        """The second half. It may come to a later owner than the first did."""

    async def stored(self) -> None:
        """Wait until all that was recorded is stored."""

    def queued(self) -> AbstractContextManager[None]:
        """Marks a wait for a machine, which does not count against the time limit."""

    def notice(self, text: str) -> None:
        """Tell the operator."""

    def deny(self, tool: str) -> None:
        """Count a call that a worker turned down, as it does not grant that tool."""

    def report(self, reading: Reading) -> None:
        """Pass on what the vendor says is left of the account."""

    def progress(self, text: str) -> None:
        """Text as it streams. It may be lost."""


class Harness(Protocol):
    def priced(self, model: str) -> bool:
        """Whether the usage that it records for this model carries a cost."""

    async def run(self, spec: AttemptSpec, past: Sequence[Step], port: Port) -> Outcome:
        """Go on from `past`, the steps of this attempt so far, to a done or failed outcome.

        A user message at the end of `past` is input that the model has yet to see. Raises Paused
        to park, and ModelError for trouble with the account or the request. Cancelling stops it.
        """

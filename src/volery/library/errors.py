"""What a program can catch."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from volery.records.errors import Paused, Refused, VoleryError
from volery.records.swarms import Halt, SwarmStatus
from volery.swarm.swarm import Swarm


class SwarmAgentError(VoleryError):
    """A child failed, was killed, timed out or missed its schema."""

    run_id: str
    status: str
    """One of "failed", "killed" and "timeout"."""
    result: str
    """The child's raw text."""
    schema_error: str | None


class SwarmRefusedError(VoleryError):
    """A call broke a cap or a rule, and was turned down before any request."""


class SwarmPausedError(VoleryError):
    """A budget is spent or an account is in trouble. Running the program again goes on."""


class SwarmStoppedError(VoleryError):
    """`volery stop` ended the swarm, or the program has closed it."""


def halt_error(swarm_id: str, halt: Halt) -> VoleryError:
    if halt.status is not SwarmStatus.PAUSED:
        return SwarmStoppedError(f'The swarm "{swarm_id}" has ended. {halt.reason or ""}'.strip())
    keywords = ", ".join(
        f"{flag.replace('-', '_')}={value if _is_number(value) else repr(value)}"
        for flag, value in re.findall(r"--([\w-]+) (\S+)", halt.remedy or "")
    )
    return SwarmPausedError(
        f"{halt.reason} The swarm is paused, and its results are kept. "
        f'To go on, run the program again with Swarm("{swarm_id}"{keywords and ", "}{keywords}).'
    )


@contextmanager
def public_errors(swarm: Swarm) -> Iterator[None]:
    try:
        swarm.check_running()
        yield
    except Paused:
        assert swarm.halt
        raise halt_error(swarm.id, swarm.halt) from None
    except Refused as refusal:
        hint = " Raise it with Swarm(max_total=...)." * ("maxTotalPerGroup" in str(refusal))
        raise SwarmRefusedError(f"{refusal}{hint}") from None
    except UnicodeEncodeError as error:
        raise SwarmRefusedError(f"The call holds text that is not Unicode: {error}") from None


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[\d.]+(e[+-]\d+)?", text))

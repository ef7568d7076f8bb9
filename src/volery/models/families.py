"""What each family of models accepts, where a wrong guess gets a 400.

Sources: the vendors' SDK types, and the model profiles of pydantic-ai.
"""

from typing import Literal, get_args

import msgspec

from volery.records.messages import Thinking

LEVELS: tuple[Thinking, ...] = get_args(Thinking)
LOW_TO_HIGH: tuple[Thinking, ...] = ("low", "medium", "high")
LOW_TO_MAX: tuple[Thinking, ...] = (*LOW_TO_HIGH, "xhigh", "max")


class Family(msgspec.Struct, frozen=True):
    maker: Literal["openai", "anthropic", "google"] | None = None
    levels: tuple[Thinking, ...] = LEVELS
    """Empty for a model that does not reason."""
    adaptive: bool = False
    """Claude takes an effort, and no longer a budget of tokens."""
    cache_breakpoints: bool = False
    """GPT caches a shared prefix only where the request marks its end."""

    def effort(self, thinking: Thinking | None) -> str | None:
        """The accepted level nearest to the one asked for, in the wires' word for it."""
        if thinking is None or not self.levels:
            return None
        wanted = LEVELS.index(thinking)
        # A tie goes to the higher level, so that "minimal" never turns thinking off.
        level = min(reversed(self.levels), key=lambda level: abs(LEVELS.index(level) - wanted))
        return "none" if level == "off" else level


FAMILIES = {
    "gpt-3 gpt-4 gpt-5-chat": Family("openai", ()),
    "o1 o3 o4": Family("openai", LOW_TO_HIGH),
    "gpt-5": Family("openai", ("minimal", *LOW_TO_HIGH)),
    "gpt-5.": Family("openai", ("off", *LOW_TO_HIGH, "xhigh")),
    "gpt-5.1": Family("openai", ("off", *LOW_TO_HIGH)),
    "gpt-5.2-pro gpt-5.4-pro gpt-5.5-pro": Family("openai", ("medium", "high", "xhigh")),
    "gpt-5.6 gpt-6-sol gpt-6-luna gpt-6.1-terra": Family(
        "openai", ("off", *LOW_TO_MAX), cache_breakpoints=True
    ),
    "gpt-6": Family("openai", LOW_TO_MAX, cache_breakpoints=True),
    "gemini": Family("google", LOW_TO_HIGH),
    "gemini-2.5-flash": Family("google", ("off", *LOW_TO_HIGH)),
    "claude-haiku-4 claude-sonnet-4 claude-opus-4": Family("anthropic"),
    "claude-sonnet-4-6 claude-opus-4-6": Family(
        "anthropic", ("off", *LOW_TO_HIGH, "max"), adaptive=True
    ),
    "claude-opus-4-7 claude-opus-4-8 claude-opus-5 claude-sonnet-5 claude-haiku-5": Family(
        "anthropic", ("off", *LOW_TO_MAX), adaptive=True
    ),
    "claude claude-opus-5- claude-sonnet-5-": Family("anthropic", LOW_TO_MAX, adaptive=True),
}


def family_of(model_id: str) -> Family:
    """The longest prefix wins. An unknown model is sent whatever level was asked for."""
    found = {
        prefix: family
        for prefixes, family in FAMILIES.items()
        for prefix in prefixes.split()
        if model_id.lower().startswith(prefix)
    }
    return found[max(found, key=len)] if found else Family()

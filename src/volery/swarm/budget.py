"""Whether a swarm has spent what it was granted."""

from volery.config.agents import SwarmLimits
from volery.harnesses.protocol import Harness
from volery.records.errors import Refused
from volery.records.messages import Usage
from volery.records.swarms import Halt, SwarmStatus


def check_price(model: str, harness: Harness, limits: SwarmLimits) -> None:
    if limits.max_cost_usd and not harness.priced(model):
        raise Refused(
            f"A cost budget needs a price, and none is known for {model}. "
            "Give the model a cost in the settings, or use --max-tokens."
        )


def overspent(usage: Usage, limits: SwarmLimits) -> Halt | None:
    tokens, dollars = limits.max_tokens, limits.max_cost_usd
    if tokens and usage.tokens >= tokens:
        reason = f"The budget of {tokens:,} tokens (tools.swarm.maxTokens) is spent."
        return Halt(SwarmStatus.PAUSED, reason, f"--max-tokens {2 * usage.tokens}")
    if dollars and usage.cost_usd and usage.cost_usd >= dollars:
        reason = f"The budget of ${dollars:g} (tools.swarm.maxCostUsd) is spent."
        doubled = float(f"{2 * usage.cost_usd:.2g}")
        return Halt(SwarmStatus.PAUSED, reason, f"--max-cost {doubled:g}")
    return None

"""What a reply cost: by the settings, else by the provider's bill, else by genai-prices."""

from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from volery.config.schema import ModelEntry
from volery.records.messages import AssistantMessage, FastMode, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

FAST_TIERS = ({"service_tier": "priority"}, {"speed": "fast"})
BYTES_A_TOKEN = 4
MOST_TOKENS = 10**9


class Tokens(msgspec.Struct):
    input: int = 0
    """With the cached ones, read or written."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    fast: bool = False
    """The provider says that it used its fast tier."""
    billed: float | None = None

    @property
    def uncached(self) -> int:
        return max(0, self.input - self.cache_read - self.cache_write)

    def estimate_missing(self, request_bytes: int, reply: AssistantMessage) -> None:
        """A budget must also hold on a server that reports no usage, or nonsense."""
        written = len(reply.text) + sum(len(call.arguments) for call in reply.calls)
        if not 0 < self.input < MOST_TOKENS:
            self.input = request_bytes // BYTES_A_TOKEN
        if not 0 < self.output < MOST_TOKENS:
            self.output = -(-written // BYTES_A_TOKEN)
        if (
            min(self.cache_read, self.cache_write) < 0
            or self.cache_read + self.cache_write >= MOST_TOKENS
        ):
            self.cache_read = self.cache_write = 0


class Terms:
    """One model's price, window and fast tier. The public list takes 0.2 s to load, so it waits."""

    def __init__(self, entry: ModelEntry, listed_under: str | None) -> None:
        self._entry = entry
        self._listed_under = listed_under
        self._billed_in_dollars = listed_under == "openrouter"

    @property
    def priced(self) -> bool:
        return bool(self._entry.cost or self._billed_in_dollars or self._listing)

    @property
    def context_window(self) -> int | None:
        return self._entry.context_window or (self._listing and self._listing[1].context_window)

    def goes_fast(self, mode: FastMode) -> bool:
        return self._fast_tier is not None if mode == "auto" else mode

    def usage(self, tokens: Tokens) -> Usage:
        return Usage(tokens.input, tokens.output, self._cost(tokens))

    def _cost(self, tokens: Tokens) -> float | None:
        if cost := self._entry.cost:
            read = cost.input if cost.cache_read is None else cost.cache_read
            write = cost.input if cost.cache_write is None else cost.cache_write
            cached = tokens.cache_read * read + tokens.cache_write * write
            return (tokens.uncached * cost.input + cached + tokens.output * cost.output) / 1e6
        if self._billed_in_dollars and tokens.billed is not None:
            return tokens.billed
        if self._listing is None:
            return None
        import genai_prices

        provider, model = self._listing
        usage = genai_prices.Usage(
            input_tokens=tokens.uncached + tokens.cache_read + tokens.cache_write,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
            output_tokens=tokens.output,
        )
        tier = self._fast_tier if tokens.fast else None
        return float(model.calc_price(usage, provider, price_context=tier).total_price)

    @cached_property
    def _listing(self) -> "tuple[Provider, ModelInfo] | None":
        if self._listed_under is None:
            return None
        from genai_prices.data_snapshot import get_snapshot

        try:
            return get_snapshot().find_provider_model(
                self._entry.id, None, self._listed_under, None
            )
        except LookupError:
            return None

    @cached_property
    def _fast_tier(self) -> dict[str, str] | None:
        variants = (self._listing and self._listing[1].price_variants) or ()
        return next((tier for tier in FAST_TIERS if any(v.when == tier for v in variants)), None)

"""The settings of accounts and handoffs."""

from typing import Annotated, Literal, TypeAlias

import msgspec

from volery.config.section import Amount, Count, Section
from volery.records.base import FrozenRecord

Period: TypeAlias = Literal["hour", "day", "week", "month"]


class Limit(FrozenRecord, frozen=True, forbid_unknown_fields=True):
    per: Period
    tokens: Count | None = None
    usd: Amount | None = None


class Account(Section):
    model: str | None = None
    api_key_env: str | None = None
    harness: Literal["claude", "codex"] | None = None
    home: str | None = None
    limits: list[Limit] = []


class HandoffSettings(Section):
    context_pct: Annotated[float, msgspec.Meta(ge=1, le=100)] = 60
    max_without_progress: Count = 3

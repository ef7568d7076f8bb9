"""The settings of status messages. docs/channels.md describes each key."""

from collections.abc import Mapping
from typing import Annotated

import msgspec

from volery.config.section import Amount, Section


class Channel(Section):
    target: Annotated[str, msgspec.Meta(min_length=1)] | int
    token: str | None = None
    token_env: str | None = None
    base_url: Annotated[str, msgspec.Meta(pattern="^https?://")] | None = None
    interval_seconds: Amount = 3.0

    def token_variable(self, name: str) -> str:
        return self.token_env or f"{name.upper()}_BOT_TOKEN"

    def find_token(self, name: str, environ: Mapping[str, str]) -> str:
        return (self.token or environ.get(self.token_variable(name), "")).strip()


class Channels(Section):
    slack: Channel | None = None
    telegram: Channel | None = None
    discord: Channel | None = None

    @property
    def configured(self) -> dict[str, Channel]:
        return {name: channel for name, channel in msgspec.structs.asdict(self).items() if channel}

    def secrets(self, environ: Mapping[str, str]) -> frozenset[str]:
        tokens = (channel.find_token(name, environ) for name, channel in self.configured.items())
        return frozenset(filter(None, tokens))

"""The settings of remote workers."""

from typing import Annotated

import msgspec

from volery.config.section import Section
from volery.records.errors import UsageError
from volery.records.suggest import nearest

Seconds = Annotated[float, msgspec.Meta(ge=1, le=86_400)]


class Tls(Section):
    """Paths of PEM files, and the name that the server's certificate bears."""

    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    server_name: str | None = None


class Profile(Section):
    """A pool of workers behind one Temporal server."""

    address: str = "127.0.0.1:7233"
    namespace: str = "default"
    task_queue: str | None = None
    heartbeat_seconds: Seconds = 30
    patience_seconds: Seconds = 600
    tls: bool | Tls | None = None
    api_key_env: str | None = None


class Placement(Section):
    profiles: dict[str, Profile] = {}

    def profile(self, name: str) -> Profile:
        if name not in self.profiles:
            hint = nearest(name, self.profiles)
            raise UsageError(f'The settings do not define placement.profiles."{name}".{hint}')
        profile = self.profiles[name]
        return msgspec.structs.replace(profile, task_queue=profile.task_queue or f"volery-{name}")

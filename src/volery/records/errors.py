"""Every error that Volery raises on purpose. Each message is fit to show to a person.

VoleryError
├── UsageError        the operator's mistake: a flag, a setting, a file, an id
│   └── OwnedError    another process runs that swarm
├── StoreError        a database cannot be read or written
├── Refused           a spawn that breaks a rule, turned down before any request
├── Paused            the swarm pauses, so nothing new may start
├── ScriptError       a script does not compile, or broke a limit
├── ToolError         a tool call failed; its caller is told and carries on
└── ModelError        one model request failed
"""

from enum import StrEnum


class VoleryError(Exception):
    pass


class UsageError(VoleryError):
    pass


class OwnedError(UsageError):
    pass


class StoreError(VoleryError):
    pass


class Refused(VoleryError):
    def __init__(self, message: str, *, forbidden: bool = False) -> None:
        super().__init__(message)
        self.forbidden = forbidden
        """The request was well formed, and a cap or a policy forbids it."""


class Paused(VoleryError):
    pass


class ScriptError(VoleryError):
    def __init__(self, message: str, *, resumable: bool = False) -> None:
        super().__init__(message)
        self.resumable = resumable
        """It ran out of time or memory, so a higher limit may let it go on."""


class ToolError(VoleryError):
    def __init__(self, message: str, code: str = "tool_failed") -> None:
        super().__init__(message)
        self.code = code


class Fault(StrEnum):
    """Why a model request failed, which decides what happens next."""

    THROTTLED = "throttled"  # a 429 or an overload: the whole account backs off
    TRANSIENT = "transient"  # a 5xx, a cut or stalled stream, no connection: try again
    CREDENTIALS = "credentials"  # a missing or bad key: pause
    QUOTA = "quota"  # spent credit or a usage limit: pause
    UNAVAILABLE = "unavailable"  # the provider stays down or keeps refusing: pause
    UNKNOWN_MODEL = "unknown_model"  # pause for a configured model, fail for one a call named
    CONTEXT = "context"  # the conversation outgrew the model's window: fail
    REQUEST = "request"  # the provider will not take this request: fail


class ModelError(VoleryError):
    def __init__(self, message: str, fault: Fault, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after
        """Seconds until the provider says that it is worth asking again."""

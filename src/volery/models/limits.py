"""What a provider's headers and words say of its rate limits."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from volery.models.prices import Tokens
from volery.records.messages import RateHint

# Each window's two headers, and how much of it a request uses.
WINDOWS = (
    ("x-ratelimit-remaining-requests", "x-ratelimit-reset-requests", "request"),
    ("x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens", "all"),
    ("x-ratelimit-remaining", "x-ratelimit-reset", "request"),
    *(
        (f"anthropic-ratelimit-{name}-remaining", f"anthropic-ratelimit-{name}-reset", use)
        for name, use in (("requests", "request"), ("input-tokens", "in"), ("output-tokens", "out"))
    ),
)
_REMAINING = frozenset(remaining for remaining, _, _ in WINDOWS)
UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
NUMBER = r"\d{1,15}(?:\.\d{1,15})?"
SPAN = re.compile(rf"({NUMBER}) ?(ms|[smhd])(?:ec(?:ond)?s?|in(?:ute)?s?|ours?|ays?)?(?![a-z]) ?")
WAIT_IN_BODY = re.compile(
    rf'(?:try again|retry|resets?) (?:in|after) ((?:{SPAN.pattern})+)|"(?:retryDelay|retry_after|'
    r'resets_in_seconds|resets_at)": ?"?([\w.:+-]+)|regain access on (\S+ at \S+) UTC'
)


def seconds_until(value: str, now: float) -> float | None:
    """Read seconds, a span such as `6m0s`, Unix time in s or ms, or an ISO or HTTP date."""
    value = value.strip()
    if re.fullmatch(NUMBER, value):
        number = float(value) / 1000 if float(value) > 1e12 else float(value)
        return max(0.0, number - now) if number > 1e9 else number
    if value and not SPAN.sub("", value):
        return sum(float(number) * UNITS[unit] for number, unit in SPAN.findall(value))
    from email.utils import parsedate_to_datetime

    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(value)
            return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now)
    return None


def retry_after(headers: Mapping[str, str], body: str, now: float) -> float | None:
    """The most exact statement of when to ask again. `headers` takes lower-case names."""
    stated = [f"{headers.get('retry-after-ms', '')}ms", headers.get("retry-after", "")]
    if found := WAIT_IN_BODY.search(body):
        stated.append(found[found.lastindex or 0].replace(" at ", "T"))
    if subscription_is_spent(headers):
        stated.append(headers.get("anthropic-ratelimit-unified-reset", ""))
    for value in stated:
        if (seconds := seconds_until(value, now)) is not None:
            return seconds
    spent = [headers.get(reset, "") for left, reset, _ in WINDOWS if headers.get(left) == "0"]
    return max(filter(None, (seconds_until(value, now) for value in spent)), default=None)


def subscription_is_spent(headers: Mapping[str, str]) -> bool:
    return headers.get("anthropic-ratelimit-unified-status") == "rejected"


def rate_hint(headers: Mapping[str, str], tokens: Tokens, now: float) -> RateHint | None:
    """The tightest window. One that counts tokens is measured in requests like this one."""
    if _REMAINING.isdisjoint(headers):
        return None
    sizes = {
        "request": 1,
        "all": tokens.input + tokens.output,
        "in": tokens.input - tokens.cache_read,
        "out": tokens.output,
    }
    hints = [
        RateHint(int(left) // max(1, sizes[use]), seconds)
        for remaining, reset, use in WINDOWS
        if (left := headers.get(remaining, "")[:18]).isdecimal()
        and (seconds := seconds_until(headers.get(reset, ""), now)) is not None
    ]
    return min(hints, key=lambda hint: hint.remaining_requests, default=None)

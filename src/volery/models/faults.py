"""From a provider's error to a `Fault`. Statuses alone mislead, so its words count too."""

import re
import time
from collections.abc import Iterable, Mapping

import msgspec

from volery.models.limits import retry_after, subscription_is_spent
from volery.records.base import Json
from volery.records.display import clip
from volery.records.errors import Fault, ModelError
from volery.records.redaction import redact

LONGEST_THROTTLE_SECONDS = 900
"""A limit that takes longer to lift is a spent quota."""
LONGEST_MESSAGE = 1000

BAD_KEY = r"invalid.api.key|api.key.(not.valid|invalid|expired)|authentication_error"
NO_MODEL = (
    r"model_not_found|(unknown|invalid|no such) model\b|not a valid model"
    r"|\bmodel\b.{0,120}(not found|does not exist)"
)
TOO_LONG = (
    r"context.(length|window|size|limit)|(prompt|input) is too long|maximum prompt length"
    r"|exceeds the maximum number of tokens|prompt sequence length|request_too_large"
)
NO_CREDIT = (
    r"insufficient.(quota|credit|balance|funds)|credit balance|billing_(error|hard|not)"
    r"|usage limit|usage_limit_reached|spend(ing)? (limit|cap)|key limit exceeded"
)
LONG_WINDOW = r"\b(daily|weekly|monthly)\b|per.?(day|week|month)"
THROTTLE = r"rate.?limit|too many requests|overloaded|slow.down|resource.exhausted"
REFUSED = r"invalid_request|invalid_prompt|_policy|content_filter"


def classify(status: int, body: str, headers: Mapping[str, str], wait: float | None) -> Fault:
    """`status` is 200 for an error inside a stream that names no status of its own."""

    def says(pattern: str) -> bool:
        return re.search(pattern, body, re.IGNORECASE) is not None

    if 300 <= status < 400 or status == 407:
        return Fault.UNAVAILABLE
    if status == 401 or says(BAD_KEY):
        return Fault.CREDENTIALS
    if status == 402 or says(NO_CREDIT) or subscription_is_spent(headers):
        return Fault.QUOTA
    if status in (429, 529) or (status not in (400, 404, 413) and says(THROTTLE)):
        if says(r"request too large"):  # larger than a whole minute's tokens: no wait helps
            return Fault.REQUEST
        # Gemini says "quota" of its per-minute limits too, but then it names a wait.
        spent = says(r"\bquota\b") and not says(r"per.?min") if wait is None else False
        long = says(LONG_WINDOW) or (wait or 0) > LONGEST_THROTTLE_SECONDS
        return Fault.QUOTA if spent or long else Fault.THROTTLED
    if status == 413 or says(TOO_LONG):
        return Fault.CONTEXT
    if status == 404 or (status < 500 and says(NO_MODEL)):
        return Fault.UNKNOWN_MODEL
    if status == 403:
        if says(LONG_WINDOW + r"|\bquota\b"):
            return Fault.QUOTA
        return Fault.REQUEST if says(r"flagged|moderation|_policy") else Fault.CREDENTIALS
    if status == 503 and wait is not None:
        return Fault.THROTTLED
    if status == 200:
        if says(LONG_WINDOW):
            return Fault.QUOTA
        return Fault.REQUEST if says(REFUSED) else Fault.TRANSIENT
    return Fault.TRANSIENT if status >= 500 or status in (408, 409, 425) else Fault.REQUEST


def refusal(
    model: str, status: int, body: str, headers: Mapping[str, str], secrets: Iterable[str]
) -> ModelError:
    """The error for a refused request, in the provider's own words."""
    error = _innermost(body)
    if status == 200 and isinstance(code := error.get("code"), int) and 400 <= code < 600:
        status = code
    words = str(error.get("message") or error.get("detail") or body)
    if isinstance(metadata := error.get("metadata"), dict) and "raw" in metadata:
        words += f": {metadata['raw']}"  # OpenRouter's upstream provider
    # A failed response repeats the request, whose words must not be taken for the server's.
    evidence = msgspec.json.encode(error).decode() if error else body
    wait = retry_after(headers, evidence, time.time())
    heading = "the stream failed" if status == 200 else f"HTTP {status}"
    message = tidy(f"{model}: {heading}: {words.strip() or 'no reason given'}", secrets)
    return ModelError(message, classify(status, evidence, headers, wait), wait)


def tidy(message: str, secrets: Iterable[str]) -> str:
    """One short printable line, without the secrets that a server may have repeated."""
    printable = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", redact(message, secrets))
    return clip(" ".join(printable.split()), LONGEST_MESSAGE)


def _innermost(body: str) -> dict[str, Json]:
    try:
        error = msgspec.json.decode(body)
    except (msgspec.DecodeError, RecursionError):
        return {}
    if isinstance(error, list) and error:  # Gemini
        error = error[0]
    for key in ("response", "error"):
        if isinstance(error, dict) and error.get(key):
            inner = error[key]
            error = {"message": inner, **error} if isinstance(inner, str) else inner
    return error if isinstance(error, dict) else {}

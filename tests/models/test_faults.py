import json
import time
from datetime import UTC, datetime

import pytest

from volery.models.faults import refusal
from volery.models.limits import retry_after
from volery.records.errors import Fault

QUOTA_WORDS = "You exceeded your current quota, please check your plan and billing details."


def gemini(window):
    details = [{"quotaId": f"GenerateRequests{window}PerProject"}, {"retryDelay": "21s"}]
    return {"code": 429, "message": QUOTA_WORDS, "details": details}


@pytest.mark.parametrize(
    ("status", "error", "fault"),
    [
        (429, "Rate limit reached. Please try again in 1.5s.", Fault.THROTTLED),
        (429, "Rate limit reached. Please try again in 3h2m.", Fault.QUOTA),
        (429, "You have hit your weekly limit.", Fault.QUOTA),
        (429, {"message": QUOTA_WORDS, "code": "insufficient_quota"}, Fault.QUOTA),
        (429, gemini("PerMinute"), Fault.THROTTLED),
        (429, gemini("PerDay"), Fault.QUOTA),
        (429, "Request too large for gpt-5 on tokens per min (TPM).", Fault.REQUEST),
        (529, "Overloaded", Fault.THROTTLED),
        (503, "The model is overloaded.", Fault.THROTTLED),
        (503, "Loading model", Fault.TRANSIENT),
        (502, "Bad gateway", Fault.TRANSIENT),
        (408, "Timeout", Fault.TRANSIENT),
        (401, "No.", Fault.CREDENTIALS),
        (403, "No.", Fault.CREDENTIALS),
        (400, "API key not valid. Please pass a valid API key.", Fault.CREDENTIALS),
        (402, "Pay up.", Fault.QUOTA),
        (400, "Your credit balance is too low to access the Anthropic API.", Fault.QUOTA),
        (403, "Your input was flagged.", Fault.REQUEST),
        (403, {"message": "No access.", "code": "model_not_found"}, Fault.UNKNOWN_MODEL),
        (404, "model: nope", Fault.UNKNOWN_MODEL),
        (400, "a/b is not a valid model ID", Fault.UNKNOWN_MODEL),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", Fault.CONTEXT),
        (400, "the request exceeds the available context size", Fault.CONTEXT),
        (400, "Unsupported value: 'max'", Fault.REQUEST),
        (400, "Invalid schema for function 'get_usage_limit'", Fault.REQUEST),
    ],
)
def test_faults_keep_the_providers_words(status, error, fault):
    raised = refusal("lab/m", status, json.dumps([{"error": error}]), {}, ())
    words = error if isinstance(error, str) else error["message"]
    assert (raised.fault, str(raised)) == (fault, f"lab/m: HTTP {status}: {words}")


def test_a_failed_response_is_judged_by_its_error_alone():
    response = {"instructions": "mind the weekly usage limit", "error": {"message": "Oops"}}
    event = json.dumps({"type": "response.failed", "response": response})
    assert refusal("lab/m", 200, event, {}, ()).fault is Fault.TRANSIENT


def test_a_spent_subscription_says_when_it_resets():
    headers = {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": str(int(time.time()) + 600),
    }
    error = refusal("lab/m", 429, "", headers, ())
    assert (error.fault, error.retry_after) == (Fault.QUOTA, pytest.approx(600, abs=60))


def test_a_long_message_is_cut_after_its_secrets_are_hidden():
    message = str(refusal("m", 500, "x" * 980 + "sk-secret-key" * 9, {}, ["sk-secret-key"]))
    assert (len(message), "sk-" in message) == (1000, False)


NOW = datetime(2030, 1, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "2", "retry-after-ms": "1250"}, "", 1.25),
        ({"retry-after": "0"}, "", 0),
        ({"retry-after": "Tue, 01 Jan 2030 00:01:00 GMT"}, "", 60),
        ({"retry-after": "Mon, 01 Jan 2029 00:00:00 GMT"}, "", 0),
        *(({"retry-after": junk}, "", None) for junk in ("soon", "-1", "nan", "inf", "9" * 400)),
        ({}, "Please try again in 1m2.5s. Visit us.", 62.5),
        ({}, "Please retry after 20 seconds.", 20),
        ({}, "try again in 120ms", 0.12),
        ({}, '{"retryDelay": "21s"}', 21),
        ({}, f'{{"resets_at":{int(NOW) + 90}}}', 90),
        ({}, "You will regain access on 2030-01-02 at 00:00 UTC.", 86400),
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset": f"{int(NOW) + 5}000"}, "", 5),
        (
            {
                "anthropic-ratelimit-requests-remaining": "0",
                "anthropic-ratelimit-requests-reset": "2030-01-01T00:00:03Z",
                "anthropic-ratelimit-input-tokens-remaining": "9000",
                "anthropic-ratelimit-input-tokens-reset": "2030-01-01T00:00:50Z",
            },
            "",
            3,
        ),
    ],
)
def test_when_to_ask_again(headers, body, seconds):
    assert retry_after(headers, body, NOW) == seconds

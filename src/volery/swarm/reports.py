"""A child's end, as its parent is told of it."""

import msgspec

from volery.records.base import Json
from volery.records.children import Child


def completion(child: Child) -> dict[str, Json]:
    outcome = child.outcome
    assert outcome
    always = {
        "runId": child.run_id,
        "status": child.status.value,
        "result": outcome.result,
        "sessionKey": child.session_key,
        "usage": {
            "inputTokens": child.usage.input_tokens,
            "outputTokens": child.usage.output_tokens,
        },
    }
    if outcome.structured is not msgspec.UNSET:
        always["structured"] = outcome.structured
    where_set = {
        "error": outcome.error,
        "schemaError": outcome.schema_error,
        "label": child.label,
        "denials": child.denials,
        "branch": child.branch,
    }
    return always | {key: value for key, value in where_set.items() if value}

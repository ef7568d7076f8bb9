"""Every word that Volery itself says to a child. Each is paid for with every request."""

CHILD = "A program gave you this task and reads your last reply. Nobody can answer questions."
CALL_FOR_RESULT = "Finish by calling structured_output once."
REPLY_IN_JSON = "Reply with JSON that fits this schema: {schema}"
NO_CALL = "structured_output was not called"
CALL_AGAIN = "Not accepted: {reason}. Call structured_output once more, with a valid result."
REPLY_AGAIN = "Not accepted: {reason}. Reply once more, with valid JSON only."
ACCEPTED = "Accepted."

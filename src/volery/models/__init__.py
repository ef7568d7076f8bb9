"""Model clients: one request in, one streamed reply out, and no retries."""

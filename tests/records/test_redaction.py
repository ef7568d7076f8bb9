from volery.records.redaction import redact, worth_hiding


def test_a_secret_that_holds_another_is_hidden_whole():
    assert redact("a dummy-key-2 b", ["dummy-key", "dummy-key-2"]) == "a [redacted] b"


def test_a_placeholder_is_not_worth_hiding():
    assert worth_hiding(["", "1234567", "12345678"]) == {"12345678"}

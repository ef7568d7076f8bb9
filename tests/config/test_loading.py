import traceback

import pytest

from volery.config.loading import load_settings, parse_settings, settings_path
from volery.config.schema import Settings
from volery.records.errors import UsageError

CLEAN = """{
  // The lab's server.
  models: { providers: { Lab: { baseUrl: "http://x/TRUE", api: "openai-completions" } } },
  agents: { list: [{ id: "Main", default: true }] },
  tools: { swarm: { maxConcurrent: 3 }, codeMode: false, shell: { env: { NULL: "True" } } },
}
"""


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("maxConcurrent", "MAXCONCURRENT").replace("baseUrl", "baseURL"),
        CLEAN.replace("true", "True").replace("false", "FALSE").replace("openai", "OpenAI"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "volery.json").write_bytes(text.encode())
    settings = load_settings(path, {})
    lab = settings.models.providers["Lab"]
    assert (lab.base_url, lab.api) == ("http://x/TRUE", "openai-completions")
    assert (settings.agents.listed[0].id, settings.agents.listed[0].default) == ("Main", True)
    assert (settings.tools.swarm.max_concurrent, settings.tools.code_mode) == (3, False)
    assert settings.tools.shell.env == {"NULL": "True"}


@pytest.mark.parametrize("text", ["", "\ufeff\r\n", "// nothing yet", "/* a */", {}])
def test_an_empty_file_gives_the_defaults(text):
    assert parse_settings(text, "f") == Settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "{tools: {swarm: {maxConcurent: 2}}}",
            'f: unknown key "tools.swarm.maxConcurent". Did you mean "maxConcurrent"?',
        ),
        ("{tools: {},\n 'tools': {}}", 'f, line 2, column 2: "tools" is set twice.'),
        ("{tools: {}, Tools: {}}", 'f: "tools" is set twice.'),
        (
            "{models: {providers: {lab: {models: [{id: 'm', maxTokens: 'SECRET'}]}}}}",
            '"models.providers.lab.models[0].maxTokens" is not valid. Expected int, got str.',
        ),
        ("{tools: {swarm: {maxConcurrent: 0}}}", "Expected int >= 1"),
        ("{models: {providers: {lab: {models: [{}]}}}}", "missing required field id"),
        ("{tools: {policy: {shell: 'alow'}}}", 'one of allow, ask, deny. Did you mean "allow"?'),
        ("{models: {providers: {lab: {api: 'SECRET'}}}}", '"models.providers.lab.api" must be'),
        ("[]", "the top level is not valid"),
        ("{\r\n  apiKey: SECRET }", "f, line 2, column 11: expected a value; text needs quotes."),
        ("{apiKey: 'SECRET}", "line 1, column 10: what starts here is never closed"),
        ("{apiKey: 'SECRET' b: 1}", "expected a comma"),
        ("[" * 10_000, "nests more than"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_shown(text, message):
    with pytest.raises(UsageError) as caught:
        parse_settings(text, "f")
    assert message in str(caught.value)
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))


def test_the_flag_wins_over_the_variable(tmp_path):
    environ = {"VOLERY_CONFIG": str(tmp_path / "b")}
    assert settings_path(tmp_path / "a", environ) == tmp_path / "a"
    assert settings_path(None, environ) == tmp_path / "b"


def test_only_the_default_file_may_be_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    assert settings_path(None, {}).is_relative_to(tmp_path)
    assert load_settings(None, {}) == Settings()
    with pytest.raises(UsageError, match=r"VOLERY_CONFIG names .*gone"):
        load_settings(None, {"VOLERY_CONFIG": str(tmp_path / "gone")})


@pytest.mark.parametrize(
    ("data", "message"),
    [("{}".encode("utf-16"), "Save it as UTF-8"), (b" " * (2 << 20), "over 1 MiB")],
    ids=["utf-16", "huge"],
)
def test_an_unreadable_file_is_refused(tmp_path, data, message):
    (path := tmp_path / "volery.json").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        load_settings(path, {})

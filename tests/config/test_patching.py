import json
import random

import pytest

from volery.config.loading import load_settings, parse_settings
from volery.config.patching import patch_settings
from volery.config.redaction import redacted
from volery.records.errors import UsageError

ON = {"tools": {"swarm": {"enabled": True}}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "volery.json"


@pytest.mark.parametrize(
    ("before", "patch", "after"),
    [
        (
            "\ufeff// mine\r\n{Tools: {swarm: {ENABLED: False /* off */, maxConcurrent: 0x10}}}",
            ON,
            "\ufeff// mine\r\n{Tools: {swarm: {ENABLED: true /* off */, maxConcurrent: 0x10}}}",
        ),
        (
            "{tools: {swarm: {\r\n\tmaxConcurrent: 2 // two\r\n}}}",
            ON,
            '{tools: {swarm: {\r\n\tmaxConcurrent: 2, // two\r\n\t"enabled": true\r\n}}}',
        ),
        (
            "{tools: {swarm: true, codeMode: true}}",
            {"tools": {"swarm": {"maxConcurrent": 2}}},
            '{tools: {swarm: {"enabled": true, "maxConcurrent": 2}, codeMode: true}}',
        ),
        (
            "{tools: {swarm: {maxConcurrent: 2,}}}",
            {"tools": {"swarm": False}},
            '{tools: {swarm: {maxConcurrent: 2, "enabled": false,}}}',
        ),
        (
            "{\n  // why\n  tools: {},\n  agents: {}\n}",
            {"agents": None},
            "{\n  // why\n  tools: {}\n}",
        ),
        ("// soon", {"tools": {}}, '// soon\n{\n  "tools": {}\n}\n'),
    ],
)
def test_only_what_the_patch_names_changes(path, before, patch, after):
    path.write_bytes(before.encode())
    assert patch_settings(path, patch) == load_settings(path, {})
    assert path.read_bytes().decode() == after


@pytest.mark.parametrize("indent", [None, 2])
def test_plain_json_stays_plain_through_any_patches(path, indent):
    chance, env = random.Random(1), {"a": "1", "c": "2"}
    path.write_text(json.dumps({"tools": {"shell": {"env": env}}}, indent=indent))
    for _ in range(60):
        change = {key: chance.choice([None, None, "x", '//"}']) for key in chance.sample("abcd", 3)}
        env = {key: value for key, value in (env | change).items() if value}
        patch_settings(path, {"tools": {"shell": {"env": change}}})
        assert json.loads(path.read_text()) == {"tools": {"shell": {"env": env}}}


@pytest.mark.parametrize(
    "patch",
    [[], {"tols": {}}, {"tools": {"swarm": 1}}, {"tools": {"shell": {"env": {"K": "[hidden]"}}}}],
)
def test_a_bad_patch_writes_nothing(path, patch):
    path.write_text("{tools: {swarm: true}}")
    with pytest.raises(UsageError):
        patch_settings(path, patch)
    assert path.read_text() == "{tools: {swarm: true}}"


def test_a_new_file_is_private_and_an_old_one_keeps_its_mode_and_link(path, tmp_path):
    real = tmp_path / "dotfiles" / "volery.json"
    patch_settings(real, {"tools": {}})
    assert real.stat().st_mode & 0o777 == 0o600
    real.chmod(0o640)
    path.symlink_to(real)
    patch_settings(path, ON)
    assert (path.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert json.loads(real.read_text()) == ON


def test_redacted_settings_hold_no_secret():
    urls = [
        "https://u:SECRET@h/v1",
        "https://u:SECRET/x@h",
        "https://h/s/SECRET",
        "http://h?SECRET",
    ]
    lab = {"baseUrl": "http://h:80/v1", "apiKey": "SECRET", "apiKeyEnv": "LAB_KEY"}
    servers = {str(n): {"url": url, "headers": {"X": "SECRET"}} for n, url in enumerate(urls)}
    servers["s"] = {"command": "run", "args": ["--pass", "SECRET"], "env": {"A": "SECRET"}}
    settings = {"models": {"providers": {"lab": lab}}, "mcpServers": servers, **ON}
    shown = redacted(parse_settings(settings, "f"))
    assert "SECRET" not in json.dumps(shown)
    assert shown["models"]["providers"]["lab"] == lab | {"apiKey": "[hidden]"}
    assert shown["tools"]["swarm"] == {"enabled": True}

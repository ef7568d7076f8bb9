from pathlib import Path

from volery.host.access import Sandbox, access_rules
from volery.host.profiles import seatbelt_arguments


def test_the_macos_profile_puts_inner_rules_last_and_paths_in_parameters(tmp_path):
    workspace = tmp_path / "state" / 'say ") (allow default'
    (workspace / ".git").mkdir(parents=True)
    rules = access_rules(Sandbox(workspace, hidden=(tmp_path / "state",)), "")
    *defines, _, profile, _ = seatbelt_arguments(rules, Path("/scratch"), network=False)
    names = {}
    for define in defines[1::2]:
        name, _, value = define.partition("=")
        names.setdefault(value, f'(subpath (param "{name}"))')
    steps = [
        f"(deny file-read* file-write* {names[str(workspace.parent)]})",
        f"(allow file-read* file-write* {names[str(workspace)]})",
        f"(deny file-write* {names[str(workspace / '.git')]})",
    ]
    assert sorted(steps, key=profile.index) == steps
    assert "NETWORK=no" in defines
    assert "allow default" not in profile
    assert profile.count("(") == profile.count(")")

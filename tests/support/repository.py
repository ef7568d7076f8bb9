"""Real git repositories."""

import os
import subprocess

from tests.support.programs import require


def git(folder, *arguments, input=None):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    argv = [require("git"), "-C", folder, *identity, *arguments]
    return subprocess.check_output(argv, env=env, input=input, text=True).strip()


def make_repository(folder, files):
    """One commit on `main`. A file that starts with `#!` is executable."""
    for name, content in files.items():
        put(folder / name, content)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "--all")
    git(folder, "commit", "-qm", "Start")
    return folder


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    path.chmod(0o755 if content.startswith("#!") else 0o644)

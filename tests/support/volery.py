"""The `volery` command as a user runs it: a process of its own, with a scratch home.

The fixture `volery` (see conftest.py) is one of these, set up for the fixture `model`:

    done = volery.run("return await agents.run('hi')", "--id", "a")
    done.code, done.out, done.err, done.json
    process = volery.start("resume", "a"); ...; process.kill(); process.finish()
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("volery")


def wait_for(condition, seconds=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return value


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


class Process(subprocess.Popen):
    """Its output goes to files, so that it never blocks on a pipe."""

    def __init__(self, arguments, scratch, **options):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        self._out, self._err = folder / "out", folder / "err"
        with self._out.open("wb") as out, self._err.open("wb") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            super().__init__([*map(str, arguments)], **streams | options)

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        return self._err.read_text()

    def finish(self):
        code = self.wait(150)
        assert "Traceback (most recent call last)" not in self.err, self.err
        return Finished(code, self.out, self.err)


class Volery:
    def __init__(self, folder, cache, settings):
        """`cache` holds compiled engines, which are too slow to make for each test."""
        self.folder = folder
        self.workspace, self.home = folder / "workspace", folder / "state"
        self.config = folder / "volery.json"
        for made in (self.workspace, self.home, folder / "user"):
            made.mkdir()
        (self.home / "cache").symlink_to(cache)
        self.env = {
            "PATH": os.defpath,
            "HOME": str(folder / "user"),
            "VOLERY_HOME": str(self.home),
            "VOLERY_CONFIG": str(self.config),
        }
        self.settings = {}
        self.configure(settings)
        self._processes = []

    def configure(self, patch):
        """Merges into the settings file. None deletes a key."""
        self.settings = _merged(self.settings, patch)
        self.config.write_text(json.dumps(self.settings))

    def write(self, name, text):
        """A file in the workspace. Returns its name."""
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return name

    def spawn(self, *arguments, **options):
        """Any program, in the same surroundings. It is killed when the test ends."""
        options = {"cwd": self.workspace, "env": self.env} | options
        self._processes.append(Process(arguments, self.folder, **options))
        return self._processes[-1]

    def start(self, *arguments, **options):
        return self.spawn(PROGRAM, *arguments, **options)

    def __call__(self, *arguments, **options):
        return self.start(*arguments, **options).finish()

    def run(self, source, *flags, name="script.js"):
        return self("run", self.write(name, source), *flags)

    def start_run(self, source, *flags, name="script.js"):
        return self.start("run", self.write(name, source), *flags)

    def summary(self, name):
        """Of a swarm or a child."""
        return self("show", name, "--json").json

    def children(self, swarm_id):
        return [json.loads(line) for line in self("export", swarm_id).out.splitlines()]

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()


def _merged(base, patch):
    if not isinstance(patch, dict):
        return patch
    base = base if isinstance(base, dict) else {}
    merged = base | {key: _merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}

"""A real Temporal server on loopback, and workers that each have a scratch machine of their own."""

import json
import os
import secrets
import socket
import subprocess

from tests.support.programs import require
from tests.support.volery import Volery, wait_for


class Temporal:
    def __init__(self, folder, *, durable=False):
        self.port = _free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._program, self._folder = require("temporal"), folder
        self._flags = ["--db-filename", folder / "temporal.db"] if durable else []
        self._env = {"PATH": os.defpath, "HOME": str(folder)}
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        where = ["--ip", "127.0.0.1", "--port", str(self.port)]
        argv = [self._program, "server", "start-dev", "--headless", *where, *self._flags]
        log = self._folder / "temporal.log"
        with log.open("wb") as out:
            self.process = subprocess.Popen(argv, env=self._env, stdout=out, stderr=out)
        wait_for(lambda: "Server:" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def command(self, *arguments):
        argv = [self._program, *arguments, "--address", self.address]
        return subprocess.check_output(argv, env=self._env, text=True)

    def activities(self, query):
        out = self.command("activity", "list", "--query", query, "--output", "jsonl")
        return [json.loads(line) for line in out.splitlines()]


class Pool:
    """The profile `pool`, on a task queue that no other test uses."""

    def __init__(self, temporal, volery, model):
        self._volery, self._model = volery, model
        self.queue = secrets.token_hex(8)
        self.profile = {"address": temporal.address, "taskQueue": self.queue}
        self._machines = []
        self.configure()

    def configure(self, **profile):
        """For the gateway, and for machines that are made later."""
        self.profile |= profile
        self._volery.configure({"placement": {"profiles": {"pool": self.profile}}})

    def machine(self, settings=None):
        """Shares no state, workspace or settings with the gateway."""
        folder = self._volery.folder / f"machine-{len(self._machines)}"
        folder.mkdir()
        machine = Volery(folder, self._volery.home / "cache", self._model.settings())
        machine.configure({"placement": {"profiles": {"pool": self.profile}}} | (settings or {}))
        self._machines.append(machine)
        return machine

    def worker(self, *flags):
        return self.machine().start("worker", "pool", *flags)

    def close(self):
        for machine in self._machines:
            machine.close()


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]

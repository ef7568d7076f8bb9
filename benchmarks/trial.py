"""One contestant on one workload, as a whole process, against a model of its own."""

import functools
import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
SCRIPTS = {"volery": "js", "volery-python": "py"}
PROGRAMS = {
    "volery-library": "with_library.py",
    "langgraph": "with_langgraph.py",
    "dbos": "with_dbos.py",
    "floor": "floor.py",
}
PEERS = ("langgraph", "dbos")
CONTESTANTS = (*SCRIPTS, *PROGRAMS)


@dataclass(frozen=True)
class Workload:
    shape: str
    """Volery runs SHAPE.js or SHAPE.py, which returns the doubles of the numbers below `args.n`."""
    children: int
    width: int = 64
    contestants: tuple[str, ...] = CONTESTANTS
    crash: bool = False


@dataclass(frozen=True)
class Figures:
    seconds: float
    peak_bytes: int
    requests: int
    request_bytes: int


class TrialFailed(Exception):
    pass


@functools.cache
def peers_python():
    folder = subprocess.check_output([HERE.parent / "scripts/setup", "peers"], text=True)
    return Path(folder.strip(), "python")


def command(contestant, workload, url, verb, swarm_id):
    children, width = str(workload.children), str(workload.width)
    if contestant in PROGRAMS:
        python = peers_python() if contestant in PEERS else sys.executable
        program = HERE / "contestants" / PROGRAMS[contestant]
        return [python, program, workload.shape, children, width, url, verb]
    volery = [Path(sys.executable).with_name("volery"), verb]
    if verb == "resume":
        return [*volery, swarm_id, "--config", "volery.json"]
    script = HERE / f"{workload.shape}.{SCRIPTS[contestant]}"
    return [
        *(*volery, script, "--args", json.dumps({"n": workload.children})),
        *("--id", swarm_id, "--config", "volery.json"),
        *("--max-concurrent", width, "--max-total", children),
    ]


def settings(url):
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "dummy"}
    return {
        "models": {"providers": {"bench": provider | {"models": [{"id": "instant"}]}}},
        "agents": {"defaults": {"model": "bench/instant"}},
    }


@contextmanager
def instant_model():
    """Yields its URL, and a function that returns its counts."""
    with subprocess.Popen([sys.executable, HERE / "model.py"], stdout=subprocess.PIPE) as process:
        try:
            port = int(process.stdout.readline())
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:

                def counts():
                    connection.request("GET", "/counts")
                    return json.load(connection.getresponse())

                yield f"http://127.0.0.1:{port}/v1", counts
        finally:
            process.kill()


@contextmanager
def started(arguments, folder, home):
    env = {"PATH": os.defpath, "HOME": str(home), "VOLERY_HOME": str(home / "volery")}
    with (
        (folder / "stdout").open("w") as out,
        (folder / "stderr").open("w") as err,
        subprocess.Popen(arguments, cwd=folder, env=env, stdout=out, stderr=err) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def run_trial(contestant, workload, home):
    """After a crash, seconds and memory are those of the resumed process."""
    with tempfile.TemporaryDirectory(prefix="bench") as name, instant_model() as (url, counts):
        folder, swarm_id = Path(name), f"bench-{time.time_ns()}"
        (folder / "volery.json").write_text(json.dumps(settings(url)))
        # The home lasts, for the sake of its caches, so each swarm needs an id of its own.
        arguments = command(contestant, workload, url, "run", swarm_id)
        if workload.crash:
            with started(arguments, folder, home) as process:
                while counts()["requests"] < workload.children // 2 and process.poll() is None:
                    time.sleep(0.002)
                if process.poll() is not None:
                    raise TrialFailed(f"it ended before the kill\n{last_words(folder)}")
            arguments = command(contestant, workload, url, "resume", swarm_id)
        began = time.perf_counter()
        with started(arguments, folder, home) as process:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise TrialFailed(f"exit status {process.returncode}\n{last_words(folder)}")
        printed = "".join((folder / "stdout").read_text().split())
        if printed != f"[{','.join(str(2 * n) for n in range(workload.children))}]":
            raise TrialFailed(f"wrong output: {printed[:200]}")
        seen = counts()
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Figures(seconds, peak, seen["requests"], seen["bytes"])


def last_words(folder):
    return (folder / "stderr").read_text()[-2000:]

"""A scripted lead, lanes and reviewer, and a repository for them to work in.

    cast = model.respond = Cast(T1=lambda scene: [write("a.txt", "a")])
    done = run_plan(volery, "## T1: Write a", files={"README": "hi"})   # the swarm is "p"

A part gets each message that wakes it, and returns the tool calls of its turn, or any reply of the
model server. It may be async. A lane without a part writes `TASK.txt`.
"""

import inspect
import json
import re

from tests.support.model_server import Say, structured
from tests.support.programs import require
from tests.support.repository import git, make_repository
from volery.gateway.archive import Archive
from volery.gateway.plans import plan_view
from volery.host.paths import Home
from volery.records.base import to_json

ALLOW = ("--allow", "write,shell,merge")


class Scene:
    def __init__(self, request):
        self.request = request
        said = [m.text for m in request.messages if m.role == "user"]
        whole = "\n".join((request.system, *said))
        self.text = whole
        self.task = (
            found := re.search(r"(?:Your task is|the change for) (\S+):", whole)
        ) and found[1]
        self.role = "reviewer" if "You review one" in whole else self.task or "lead"
        roles = [m.role for m in request.messages]
        start = len(roles) - roles[::-1].index("user")
        self.message = said[-1]
        self.results = [m.text for m in request.messages[start:] if m.role == "tool"]
        self.turn = sum(m.role == "assistant" and not m.calls for m in request.messages)


def write(path, content):
    return "write", {"path": path, "content": content}


def replies(scene, text="heron"):
    asks = re.findall(r"asks (A\d+)", scene.message)
    return [("reply", {"ask": ask, "text": text}) for ask in dict.fromkeys(asks)]


def lead(scene):
    done = dict.fromkeys(re.findall(r"^(\S+): done", scene.message, re.MULTILINE))
    return [*(("merge", {"task": task}) for task in done), *replies(scene)]


def lane(scene):
    return replies(scene) or [write(f"{scene.task}.txt", f"{scene.task}\n")]


def reviewer(_):
    return structured({"approved": True, "findings": []})


class Cast:
    def __init__(self, **parts):
        self.parts = {"lead": lead, "reviewer": reviewer} | parts
        self.scenes = []

    async def __call__(self, request):
        self.scenes.append(scene := Scene(request))
        if "handoff" in request.tools:
            return Say(calls=[("handoff", {"done": ["some of it"], "next": ["the rest"]})])
        if scene.results:
            return "That is all."
        reply = self.parts.get(scene.role, lane)(scene)
        reply = await reply if inspect.isawaitable(reply) else reply
        return (
            (Say(calls=reply) if reply else "Nothing to do.") if isinstance(reply, list) else reply
        )

    def heard(self, role):
        """The messages that woke it."""
        return [scene.message for scene in self.scenes if scene.role == role and not scene.results]

    def results(self, role):
        return [result for scene in self.scenes if scene.role == role for result in scene.results]


def lay_out(volery, plan, files=None):
    require("bwrap")
    make_repository(volery.workspace, {"PLAN.md": plan, **(files or {})})


def run_plan(volery, plan, *flags, files=None):
    lay_out(volery, plan, files)
    return volery("plan", "run", "PLAN.md", "--id", "p", *(flags or ALLOW))


def view(volery, plan="p"):
    """What `plan status --json` prints, without the start of a process."""
    return json.loads(to_json(plan_view(Archive(Home(volery.home)), plan)))


def stages(volery):
    return {task["id"]: task["stage"] for task in view(volery)["tasks"]}


def landed(repo, plan="p"):
    """The tasks on the plan's branch, in order."""
    subjects = git(repo, "log", "--reverse", "--format=%s", f"main..volery/{plan}")
    return [subject.partition(":")[0] for subject in subjects.splitlines()]

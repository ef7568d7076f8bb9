import json

import pytest
from msgspec.structs import replace

from volery.records.handoffs import Author, Checkout, Handoff, Heading, Intent, Reason
from volery.swarm import packets

SECRET = "hunter2-hunter2"
HEADING = Heading(plan="p", contract_id="c1", task="T1", lead="p.1", epoch=1)
CHECKOUT = Checkout("/repo", "repo", "main", "abc", False, {"a.py": "1"})
AUTHOR = Author("p.2#1", "x", "one", "capacity=critical 8% @one")


def written(checkout=CHECKOUT):
    intent = Intent(done=["a.py"], next=["test it"])
    return packets.encode(
        packets.compose(HEADING, Reason.USAGE_LIMIT, intent, checkout, AUTHOR), [SECRET]
    )


DATA = written()
HANDOFF = Handoff(Reason.USAGE_LIMIT, sha256=packets.sha256(DATA), checkout=CHECKOUT)


def objection(**changes):
    sound = {"data": DATA, "handoff": HANDOFF, "heading": HEADING, "checkout": CHECKOUT}
    parties = {"author": "p.2#1", "acceptor": "p.2#2", "secrets": [SECRET]}
    return packets.objection(**sound | parties | changes)


def saying(text):
    return json.dumps(json.loads(DATA) | {"next": [text]}).encode()


def test_a_true_packet_is_accepted():
    assert objection() is None


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"checkout": replace(CHECKOUT, head="def")}, "the head abc, which is now def"),
        ({"checkout": replace(CHECKOUT, branch="other")}, "the branch main"),
        ({"checkout": replace(CHECKOUT, dirty={"a.py": "2"})}, "have changed: a.py"),
        ({"checkout": replace(CHECKOUT, dirty={})}, "have changed: a.py"),
        ({"checkout": replace(CHECKOUT, dirty={"a.py": "1", "b": "1"})}, "have changed: b"),
        ({"heading": replace(HEADING, contract_id="c2")}, "the contract c1"),
        ({"heading": replace(HEADING, plan="q")}, "the plan p"),
        ({"heading": replace(HEADING, epoch=2)}, "the epoch 1"),
        ({"handoff": replace(HANDOFF, accepted_by="p.2#2"), "acceptor": "p.2#3"}, "already"),
        ({"acceptor": "p.2#1"}, "its author"),
        ({"data": saying(f"log in with {SECRET}")}, "a secret"),
        ({"data": saying("AKIA" + "A" * 16)}, "a secret"),
        ({"data": saying("-----BEGIN OPENSSH PRIVATE KEY-----\nb3Blbn")}, "a secret"),
        ({"data": saying("push to main")}, "edited"),
        ({"data": b""}, "cannot be read"),
    ],
)
def test_acceptance_refuses(change, problem):
    assert problem in objection(**change)


def test_a_packet_stays_small_and_holds_no_digest():
    dirty = {f"{n}.txt": "digest" for n in range(5000)}
    data = written(replace(CHECKOUT, dirty=dirty))
    assert len(data) < 8000
    assert b"digest" not in data
    assert "4,800 more paths" in json.loads(data)["not_verified"][0]

"""Accounts on the scripted model, and a scripted worker that hands off when it is asked to."""

import json

from tests.support.model_server import Fail, Say

SPENT = Fail(429, "You have hit your usage limit", code="usage_limit_reached")


def declare(volery, model, **accounts):
    """Each account is a vendor's name, or that and its limits. Its key tells it apart."""
    providers, declared = {}, {}
    for name, account in accounts.items():
        vendor, *limits = [account] if isinstance(account, str) else account
        providers[vendor] = model.settings()["models"]["providers"]["lab"]
        declared[name] = {"model": f"{vendor}/m", "apiKeyEnv": f"KEY_{name}", "limits": limits}
        volery.env[f"KEY_{name}"] = f"dummy-token-of-{name}"
    volery.configure({"models": {"providers": providers}, "accounts": declared})


def monthly(tokens):
    return {"tokens": tokens, "per": "month"}


def spent_for(seconds):
    return Fail(SPENT.status, SPENT.message, {"retry-after": str(seconds)}, SPENT.code)


def payer(request):
    return request.headers.get("Authorization", "").removeprefix("Bearer dummy-token-of-")


def packet_in(request):
    """The packet that opens a successor's conversation, if this is one."""
    said = next((m.text for m in request.messages if '"not_verified"' in m.text), None)
    return said and json.JSONDecoder().raw_decode(said[said.index('{"done"') :])[0]


def writes_files(count, **say):
    """Writes 1.txt, 2.txt and so on, and knows how far it is only from its context."""

    def respond(request):
        packet = packet_in(request)
        written = (
            sum(line.startswith(("wrote", "Called write")) for line in packet["done"])
            if packet
            else 0
        )
        written += sum(name == "write" for m in request.messages for name, _ in m.calls)
        if "handoff" in request.tools:
            intent = {"done": [f"wrote {n + 1}" for n in range(written)], "verified": ["1.txt"]}
            return Say(calls=[("handoff", intent | {"next": ["write the rest"]})], **say)
        if written == count:
            return Say("all written", **say)
        return Say(calls=[("write", {"path": f"{written + 1}.txt", "content": "x"})], **say)

    return respond


def packets(volery, swarm_id="a"):
    folder = volery.home / "swarms" / swarm_id / "work/handoff"
    return sorted(path for path in folder.glob("*.json") if ".accepted" not in path.name)


def accepted(volery, swarm_id="a"):
    found = packets(volery, swarm_id)
    return [json.loads(p.read_text()) for p in found if p.with_suffix(".accepted.json").exists()]


def standings(volery):
    return {entry["name"]: entry for entry in volery("accounts", "--json").json}

import json
import re

from volery.plans.acts import CLASSES
from volery.plans.state import Stage
from volery.records.capacity import Verdict
from volery.records.children import Status
from volery.records.handoffs import Intent, Reason
from volery.records.swarms import SwarmKind, SwarmStatus
from volery.web.app import STATIC

ENGLISH, HINDI = (json.loads((STATIC / f"locales/{tag}.json").read_bytes()) for tag in ("en", "hi"))
CODE = "\n".join(file.read_text() for file in STATIC.rglob("*.js"))


def test_hindi_keeps_in_step_with_english():
    assert list(HINDI) == list(ENGLISH)
    for key, english in ENGLISH.items():
        assert set(re.findall(r"\{\w+\}", HINDI[key])) == set(re.findall(r"\{\w+\}", english)), key
        assert re.search("[\u0900-\u097f]", HINDI[key]) or key == "nav.brand", key


def test_the_catalogue_has_what_the_page_asks_for_and_no_more():
    calls = re.findall(r"\bt\(([^()]*?)[,)]", CODE)
    named = {key for call in calls for key in re.findall(r'"(\w+\.[\w.]+)"', call)}
    assert len(named) > 50 and named <= ENGLISH.keys()
    families = [re.sub(r"\$\{.*?\}", r"\\w+", key) for key in re.findall(r"\bt\(`(.*?)`", CODE)]
    unused = [key for key in ENGLISH.keys() - named if not re.fullmatch("|".join(families), key)]
    assert not unused


def test_every_word_of_the_server_has_an_entry():
    words = {
        "status": (*Status, *SwarmStatus),
        "kind": SwarmKind,
        "verdict": Verdict,
        "reason": Reason,
        "intent": Intent.__struct_fields__,
        "stage": Stage,
        "class": CLASSES,
    }
    assert {f"{family}.{word}" for family in words for word in words[family]} <= ENGLISH.keys()

"""Once its types are gone, TypeScript is the JavaScript that test_swarms.py runs."""

from tests.behaviour.fronts import Front


def test_it_pauses_and_goes_on_from_its_snapshot(model, volery):
    front, prompts = Front("typescript", volery, {}), list("abcd")
    assert front.run("fanOut", {"max_total": 2}, prompts=prompts).code == 3
    assert front.resume({"max_total": 4}).json == prompts
    assert sorted(request.prompt for request in model.requests) == prompts

"""The Control UI in real Chromium."""

import json
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.accounts import declare, monthly, writes_files
from tests.support.model_server import Fail, Say, Stall
from tests.support.plans import Cast, run_plan, write
from tests.support.programs import require
from tests.support.serving import Server

expect.set_options(timeout=30_000)

FAN_OUT = """
phase("Scout");
await agents.run("quick", { label: "scout" });
phase("Work");
log("Three to go");
const work = (n) => agents.run(`held ${n}`, { label: `job ${n}` }).catch(() => null);
return await Promise.all([1, 2, 3].map(work));
"""
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
# As on a busy machine, so that a test that does not wait for its frame fails on any.
LATE_FRAMES = """
window.requestAnimationFrame = (paint) => setTimeout(paint, 150);
window.cancelAnimationFrame = clearTimeout;
"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"))


@pytest.fixture
def page(browser, server):
    """Signed in. A script error, a breach of the policy or a request elsewhere fails the test."""
    faults, hosts = [], set()
    with browser.new_context(base_url=server.url, locale="en") as context:
        context.add_init_script(LATE_FRAMES)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).port))
        page.goto(f"/#token={server.token}")
        yield page
    assert not faults and hosts == {server.port}


def dots(page, status):
    return page.locator(f'.phase a[data-status="{status}"]')


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_dots_change_live_and_open_by_keyboard(page, volery, gate):
    assert "token" not in page.url
    volery.start_run(FAN_OUT, "--id", "a", "--max-concurrent", 2)
    page.get_by_role("link", name="script.js").click()
    expect(page.locator(".phase h2")).to_have_text(["Scout", "Work"])
    expect(dots(page, "running")).to_have_count(2)
    expect(dots(page, "queued")).to_have_count(1)
    expect(page.locator(".narration")).to_have_text("Three to go")
    dots(page, "running").first.hover()
    expect(page.get_by_role("tooltip")).to_have_text("job 1 · Running · lab/m")

    press(page, "Running 2")
    expect(page.locator(".phase a")).to_have_count(2)
    page.get_by_label("Filter by label").fill("JOB 2")
    expect(page.locator(".phase a")).to_have_count(1)  # the next does not wait for the rest to go
    expect(page.locator(".phase a")).to_have_attribute("aria-label", "job 2 · Running · lab/m")
    page.get_by_label("Filter by label").clear()
    press(page, "Running 2")
    expect(page.locator(".phase a")).to_have_count(4)

    dots(page, "running").first.focus()
    gate.set()
    expect(dots(page, "done")).to_have_count(4)
    expect(page.locator(".standing")).to_have_text("Done")
    expect(page.locator(".figures dd").nth(1)).to_have_text("60")
    expect(page.locator(".figures dd").nth(2)).to_have_text("$0.0001")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator(".child .result")).to_contain_text("held 2")
    page.keyboard.press("Escape")
    expect(page.locator(".child")).to_have_count(0)
    expect(dots(page, "done").nth(2)).to_be_focused()

    page.get_by_role("link", name="Timeline").click()
    expect(page.locator("a.lane .work")).to_have_count(4)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_dots_of_a_large_swarm_are_drawn_together_and_still_answer(page, volery, model):
    model.respond = lambda request: Fail(400) if request.prompt == "203" else "ok"
    script = "await Promise.allSettled(Array.from({length: 500}, (_, n) => agents.run(`${n + 1}`)))"
    volery.run(script, "--id", "a", "--max-total", 500, "--max-concurrent", 64)
    page.goto("/#/swarms/a")
    expect(page.locator(".figures dd").first).to_have_text("500 / 500")
    assert page.locator(".sheet *").count() < 100
    box = page.locator('.sheet [data-status="failed"]').bounding_box()
    page.mouse.click(box["x"] + 3, box["y"] + 3)
    expect(page.locator(".child h2")).to_have_text("#203")
    page.keyboard.press("Escape")
    expect(page.locator(".child")).to_have_count(0)
    for key, reached in {"ArrowDown": 303, "End": 500, "ArrowLeft": 499}.items():
        page.keyboard.press(key)
        expect(page.locator(":focus")).to_have_attribute("aria-label", f"#{reached} · Done · lab/m")
    page.mouse.move(box["x"] + 10 * (box["width"] + 2) + 3, box["y"] - box["height"])
    expect(page.get_by_role("tooltip")).to_have_text("#113 · Done · lab/m")


def test_a_transcript_shows_calls_denials_and_words_under_way(page, volery, model):
    calls = [("read", {"path": volery.write("notes.txt", "from the file")})]
    calls.append(("shell", {"command": "make"}))
    model.respond = lambda request: (
        Stall("Thinking aloud", after=3) if request.tool_results else Say(calls=calls)
    )
    process = volery.start_run("await agents.run('Look', { label: 'reader' })", "--id", "a")
    page.goto("/#/swarms/a")
    page.locator(".tree").get_by_role("link", name="reader").click()
    for shown in ("path: notes.txt", "from the file", "shell was denied", "Writing…Thinking"):
        expect(page.locator(".child")).to_contain_text(shown)
    press(page, "Stop child")
    expect(dots(page, "killed")).to_have_count(1)
    assert "The operator stopped it" in process.finish().err


def test_pause_resume_and_stop(page, volery, gate):
    sleep = "await new Promise((go) => setTimeout(go, 1e9))"
    process = volery.start_run(f"await agents.run('one'); {sleep}", "--id", "a")
    page.goto("/#/swarms/a")
    expect(dots(page, "done")).to_have_count(1)
    press(page, "Pause")
    expect(page.locator(".standing")).to_have_text("Paused")
    assert process.finish().code == 3
    press(page, "Resume")
    expect(page.locator(".standing")).to_have_text("Running")

    process = volery.start_run(FAN_OUT, "--id", "b", name="b.js")
    page.goto("/#/swarms/b")
    expect(dots(page, "running")).to_have_count(3)
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Stop")
    expect(page.locator(".standing")).to_have_text("Stopped")
    expect(dots(page, "killed")).to_have_count(3)
    assert process.finish().code == 1


def test_a_swarm_that_paused_at_a_limit_offers_to_raise_it(page, volery):
    script = "await Promise.all([...'abc'].map((word) => agents.run(word)))"
    assert volery.run(script, "--id", "a", "--max-total", 1).code == 3
    page.goto("/#/swarms/a")
    expect(page.locator(".figures dd").first).to_have_text("1 / 3")
    press(page, "Raise and go on")
    expect(dots(page, "done")).to_have_count(3)


def test_labs_changes_the_tools_of_the_next_session(page, volery, model):
    volery.configure({"tools": {"swarm": {"maxConcurrent": 3}, "codeMode": False}})
    volery.config.write_text("// my comment\n" + volery.config.read_text())

    def tools_of_a_new_session():
        page.goto("/#/")
        page.get_by_label("Prompt for a parent session").fill("Hello")
        press(page, "Start")
        expect(page.locator(".answer")).to_contain_text("Hello")
        return set(model.requests[-1].tools)

    before = tools_of_a_new_session()
    page.get_by_role("link", name="Settings").click()
    for name in ("Swarm", "Code Mode"):
        page.get_by_role("switch", name=name).click()
        expect(page.get_by_role("switch", name=name)).to_be_checked()
    assert tools_of_a_new_session() - before >= {"agents_wait", "exec"}
    comment, rest = volery.config.read_text().split("\n", 1)
    assert comment == "// my comment"
    assert json.loads(rest)["tools"]["swarm"] == {"maxConcurrent": 3, "enabled": True}


def test_a_labs_switch_shows_that_it_takes_no_click_during_a_save(page):
    swarm, code_mode = (page.get_by_role("switch", name=name) for name in ("Swarm", "Code Mode"))

    def look_before_saving(save):
        expect(code_mode).to_be_disabled()
        save.continue_()

    page.route("**/api/config", look_before_saving)
    page.get_by_role("link", name="Settings").click()
    swarm.click()
    expect(swarm).to_be_checked()
    expect(swarm).to_be_focused()
    expect(code_mode).to_be_enabled()


def test_markup_stays_text(page, volery, model):
    model.respond = lambda request: Fail(400, MARKUP) if request.prompt == "fail" else MARKUP
    script = """
        phase(args); log(args);
        await agents.run("fail").catch(() => {});
        return await agents.run(args, { label: args });
    """
    volery.run(script, "--id", "a", "--args", json.dumps(MARKUP), name="<b>.js")
    for address, places in {
        "/": {".swarms": "<b>.js"},
        "/swarms/a": dict.fromkeys([".narration", ".phase h2", ".listing", ".tree"], MARKUP),
        "/swarms/a/log": {".log": MARKUP},
        "/swarms/a/timeline": {".timeline": MARKUP},
        "/swarms/a/script?child=2": dict.fromkeys([".script", ".child h2", ".result"], MARKUP),
    }.items():
        page.goto(f"/#{address}")
        for selector, text in places.items():
            expect(page.locator(selector)).to_contain_text(text)
        expect(page.locator('img[src="x"], b:text-is("bold")')).to_have_count(0)


def test_the_page_recovers_after_the_server_restarts(page, server, volery, gate):
    volery.run(FAN_OUT, "--id", "a", "--detach")
    page.goto("/#/swarms/a")
    expect(dots(page, "running")).to_have_count(3)
    server.process.kill()
    server.process.wait()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    gate.set()
    Server(volery, port=server.port).ready()
    expect(page.locator(".standing")).to_have_text("Done")
    expect(page.locator(".figures dd").first).to_have_text("4 / 4")  # none lost, and none twice
    expect(dots(page, "done")).to_have_count(4)
    expect(page.get_by_text("Reconnecting")).to_be_hidden()


def test_a_view_that_was_opened_with_the_server_away_shows_once_it_is_back(page, server, volery):
    volery.run("return 1", "--id", "a")
    link = page.get_by_role("link", name="script.js")
    expect(link).to_be_visible()
    server.process.kill()
    server.process.wait()
    with page.expect_event("requestfailed", lambda request: "swarm.js" in request.url):
        link.click()
    Server(volery, port=server.port).ready()
    expect(page.locator(".standing")).to_have_text("Done")


def test_a_hindi_browser_signs_in_and_sees_no_english(browser, server, volery, model):
    volery.run("return await agents.run('१')", "--id", "1", name="1.js")
    with browser.new_context(base_url=server.url, locale="hi-IN") as context:
        page = context.new_page()
        page.goto("/#/swarms/1/progress?child=1")
        page.get_by_label("टोकन").fill(f" {server.token} ")
        page.keyboard.press("Enter")
        expect(page.locator(".child .result")).to_contain_text("१")
        latin = set(re.findall("[A-Za-z]+", page.inner_text("body")))
        assert latin <= {"Volery", "js", "lab", "m", "am", "pm"}


def test_accounts_and_the_story_of_a_handoff(page, volery, model):
    declare(volery, model, one=("x", monthly(1000)), other="y")
    model.respond = writes_files(4, input_tokens=455)
    volery.run("await agents.run('Write')", "--id", "a", "--allow", "write", "--pool", "one,other")
    page.goto("/#/swarms/a/log?child=1")
    story = page.locator('.transcript > :is(.attempt, [data-role="handoff"])')
    expect(story).to_contain_text(["one · x/m", "write the rest", "other · y/m"])
    expect(page.locator(".log")).to_contain_text("one → other · account nearly spent")
    page.get_by_role("link", name="Accounts").click()
    expect(page.locator(".accounts .badge")).to_have_text(["Critical", "Unknown"])
    expect(page.locator(".accounts li").first).to_contain_text("resets")


def test_an_answer_in_the_inbox_lets_a_plan_finish(page, volery, model):
    def asks_first(scene):
        if "Use herons" in scene.message:
            return [write("birds.txt", "herons")]
        return [("escalate", {"class": "C3", "question": f"Which bird? {MARKUP}"})]

    model.respond = Cast(T1=asks_first)
    assert run_plan(volery, "# Birds\n\n## T1: Name a bird\n").code == 3
    expect(page.locator(".inbox")).to_contain_text(f"Which bird? {MARKUP}")
    page.get_by_role("link", name="p / T1").click()
    stage = page.get_by_role("row", name="Name a bird").locator(".badge")
    expect(stage).to_have_text("Parked")
    page.get_by_label("Answer to E1").fill("Use herons")
    press(page, "Answer")
    expect(stage).to_have_text("Merged")
    expect(page.locator(".standing")).to_have_text("Done")
    expect(page.locator(".log")).to_contain_text("Use herons")
    expect(page.locator(".inbox")).to_have_count(0)

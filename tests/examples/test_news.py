"""The news page in a browser. Slow and failed replies are made by holding the browser's own requests."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import lacking, until

NEWS = Path(__file__).parents[2] / "examples" / "news" / "news.py"
PHONE = {"width": 360, "height": 640}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not chromium:
        lacking("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def address():
    with subprocess.Popen([sys.executable, NEWS, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            server.terminate()
        server.communicate(timeout=60)
        assert server.returncode == 0


@pytest.fixture
def page(browser, address):
    with browser.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        sections(page)
        yield page
        assert not errors


def headlines(page):
    page.wait_for_selector("main[aria-busy=false]", state="attached")
    return page.locator("article h2").all_text_contents()


def sections(page):
    """Those of the stories on show. After a stall, it reloads until the model has answered."""

    def is_answered():
        headlines(page)
        if not (answered := page.text_content("#status").startswith("Model version")):
            page.reload()
        return answered

    until(is_answered)
    return page.locator("article .section").all_text_contents()


def read(page, story):
    story.click()
    page.get_by_role("button", name="Back to the front page").click()


def hold_front_pages(page):
    """Returns a function that waits for the nth request from now on, for the test to let through or fail."""
    held = []
    page.route("**/front-page", lambda route: held.append(route))
    return lambda nth: until(lambda: page.wait_for_timeout(10) or held[nth:])[0]


def read_until_it_leads(page, section):
    """Clicks on that section's last story on each page, until eight pages in a row start with three of its stories.

    A robot turns pages faster than the model takes its clicks in, so the number of clicks needed varies.
    Exploring alone also brings a section to the top, but only for a page or two.
    """
    streak = 0
    for _ in range(100):
        shown = sections(page)
        if (streak := streak + 1 if shown[:3] == [section] * 3 else 0) == 8:
            return
        if section in shown:
            read(page, page.locator(f"article[data-section={section}] a").last)
        else:
            page.get_by_role("button", name="Nothing for me").click()
    pytest.fail(f"{section} never keeps the lead")


def test_each_readers_front_page_fills_with_the_section_that_they_click(page):
    read_until_it_leads(page, "Science")
    page.select_option("#reader", "student")
    read_until_it_leads(page, "Food")

    page.select_option("#reader", "commuter")
    assert sections(page)[0] == "Science"


def test_nothing_for_me_goes_through_every_story_before_one_comes_back(page):
    shown = []
    for _ in range(5):
        shown += headlines(page)
        page.get_by_role("button", name="Nothing for me").click()
    assert (len(set(shown[:20])), len(shown)) == (20, 25)


def test_a_reload_keeps_the_reader(page):
    page.select_option("#reader", "night owl")
    headlines(page)
    with page.expect_request("**/front-page") as asked:
        page.reload()
    assert page.input_value("#reader") == asked.value.post_data_json["reader"] == "night owl"


def test_a_slow_or_failed_answer_shows_no_other_readers_stories(page):
    request = hold_front_pages(page)
    page.select_option("#reader", "student")
    expect(page.locator("article")).to_have_count(0)
    request(0).fulfill(status=503)
    expect(page.get_by_role("alert")).to_contain_text("No stories")
    assert headlines(page) == []

    page.get_by_role("button", name="Try again").click()
    request(1).continue_()
    assert len(headlines(page)) == 5
    expect(page.locator("#error")).to_be_hidden()


def test_an_answer_that_was_overtaken_is_not_shown_and_is_taken_back(page):
    request = hold_front_pages(page)
    page.select_option("#reader", "student")
    page.select_option("#reader", "night owl")
    late = request(0).fetch()
    request(1).continue_()
    shown = headlines(page)
    with page.expect_response("**/not-shown") as taken_back:
        request(0).fulfill(response=late)
    assert taken_back.value.ok and taken_back.value.request.post_data_json == {"event_id": late.json()["event_id"]}
    assert headlines(page) == shown


def test_a_phone_shows_the_instruction_the_new_lead_story_and_errors(page):
    page.set_viewport_size(PHONE)
    expect(page.get_by_text("Click what you like")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    page.route("**/click", lambda route: route.fulfill(status=503))
    read(page, page.locator("article a").last)
    headlines(page)
    expect(page.locator("article h2").first).to_be_in_viewport(ratio=1)

    page.locator("footer").scroll_into_view_if_needed()
    expect(page.get_by_role("alert")).to_contain_text("Your click was not counted")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="Nothing for me")).to_be_in_viewport(ratio=1)

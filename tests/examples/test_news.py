import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.support.waiting import lacking, until

NEWS = Path(__file__).parents[2] / "examples" / "news" / "news.py"


@pytest.fixture
def page():
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not chromium:
        lacking("no Chromium on PATH")
    with (
        subprocess.Popen([sys.executable, NEWS, "--port", "0"], stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
            page = playwright.chromium.launch(executable_path=chromium).new_page()
            page.goto(address)
            yield page
        finally:
            server.terminate()
        assert server.wait(30) == 0


def sections(page):
    def is_answered():
        page.wait_for_selector("main[aria-busy=false]")
        if timed_out := page.text_content("#status").startswith("No answer"):
            page.click("#next")
        return not timed_out

    until(is_answered)
    return page.locator("article .section").all_text_contents()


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
            page.locator(f"article[data-section={section}] a").last.click()
            page.get_by_role("button", name="Back to the front page").click()
        else:
            page.get_by_role("button", name="Nothing for me").click()
    pytest.fail(f"{section} never keeps the lead")


def test_each_readers_front_page_fills_with_the_section_that_they_click(page):
    errors = []
    page.on("pageerror", errors.append)
    assert len(sections(page)) == 5

    read_until_it_leads(page, "Science")
    page.select_option("#reader", "student")
    read_until_it_leads(page, "Food")

    page.select_option("#reader", "commuter")
    assert sections(page)[0] == "Science"
    assert not errors

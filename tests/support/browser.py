"""The system's Chromium, and what tests ask of a page."""

import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
WIDE = {"width": 1360, "height": 900}
NARROW = {"width": 390, "height": 844}


def program():
    return next(filter(None, map(shutil.which, PROGRAMS)), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program(), args=[*QUIET, "--disable-gpu"])
        try:
            yield browser
        finally:
            browser.close()


def log_in(page, url, name, password):
    """Logs in through the form, in place of whoever was logged in, and lands on the page at `url`."""
    page.context.clear_cookies()
    page.goto(url)
    page.fill("[name=username]", name)
    page.fill("[name=password]", password)
    with page.expect_navigation():
        page.press("[name=password]", "Enter")
    assert not page.locator("[name=username][autocomplete=username]").count(), page.inner_text("body")


def screenshot(page, path, *, dark=False, narrow=False):
    """Saves the whole page, and leaves it light and at its former size."""
    size = page.viewport_size
    page.emulate_media(color_scheme="dark" if dark else "light")
    page.set_viewport_size(NARROW if narrow else WIDE)
    page.screenshot(path=path, full_page=True, animations="disabled")
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(size)


def assert_accessible(page):
    results = Axe().run(page)
    assert not results.violations_count, f"{page.url}: {results.generate_report()}"

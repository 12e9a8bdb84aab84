"""Debian's Chromium, driven by Playwright."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

from tests.lab import sandbox

WIDE, NARROW = {"width": 1280, "height": 900}, {"width": 360, "height": 740}


@contextlib.contextmanager
def chromium():
    sandbox.enter()
    sandbox.need_host_tool("chromium", "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with contextlib.closing(browser):
            yield browser

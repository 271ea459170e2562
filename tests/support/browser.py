"""Headless Chromium, found on PATH and driven by Playwright."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

DESKTOP = {"viewport": {"width": 1440, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def chromium(*flags):
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "needs chromium on PATH: apt-get install chromium"
    with sync_playwright() as playwright:
        # Chromium will not start as root with its sandbox.
        browser = playwright.chromium.launch(
            executable_path=path, args=[*_FLAGS, *flags], chromium_sandbox=os.geteuid() != 0
        )
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def page_at(browser, link, device=DESKTOP):
    """An uncaught error in the page, or a breach of its security policy, fails the test."""
    faults = []
    with browser.new_context(**device) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack or error.message))
        page.on("console", lambda said: faults.append(said.text) if "Content Security Policy" in said.text else None)
        page.goto(link)
        try:
            yield page
        finally:
            assert not faults, faults

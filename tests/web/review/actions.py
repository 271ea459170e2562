"""What a user does on the review page."""

from playwright.sync_api import expect

expect.set_options(timeout=60_000)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def open_episode(page, number):
    page.locator(".row").nth(number).click()
    expect(page.locator("#title")).to_have_text(f"Episode {number}")


def wait_until_saved(page):
    expect(page.locator("#saving")).not_to_have_text("Saving…")
    expect(page.locator("#error")).to_be_hidden()

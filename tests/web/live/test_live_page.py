"""The live page in Chromium, on a real recorder."""

import os
import re
import signal
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from recorder import Dataset
from tests.support.browser import DESKTOP, PHONE, chromium, page_at
from tests.support.command import TASK, Recording, until
from tests.support.pictures import BITS, has_true_colours, number_on
from tests.support.reading import read_episodes
from tests.support.review import fetch

pytestmark = pytest.mark.heavy
expect.set_options(timeout=60_000)
MARKUP = "<img src=x onerror=alert(1)> & <b>pour</b>, " + "and then go on for several lines " * 3 + "more"
SETTLE_S = 0.8  # after this long, a tap is neither a double tap nor too soon after a change
PLACES = """() => [...document.querySelectorAll("#buttons button, #tasks button")].map((button) => {
  const { x, y, width, height } = button.getBoundingClientRect();
  return [x, y + (button.closest("main")?.scrollTop ?? 0), width, height].map(Math.round);
})"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def rig(browser, robot, root, tmp_path):
    """Starts recorders and opens pages. Every recorder has the first one's port."""
    with ExitStack() as held:
        links = []

        def record(outage_after_s=60):
            sources = {
                name: each | {"outage_after_s": outage_after_s} for name, each in robot.profile()["sources"].items()
            }
            flags = "--task", MARKUP, "--task", "wipe", "--web-port", urlsplit(links[0]).port if links else 0
            recording = held.enter_context(Recording(root, robot.write_profile(tmp_path, sources=sources), *flags))
            links.append(recording.next("web")["link"])
            recording.next("ready")
            return recording

        def open_page(device=PHONE):
            page = held.enter_context(page_at(browser, links[0], device))
            sign(page, "IDLE")
            return page

        yield SimpleNamespace(record=record, open=open_page, links=links)


def sign(page, text):
    expect(page.locator("#headline")).to_have_text(re.compile(text))


def fate(page, text):
    expect(page.locator("#verdict")).to_have_text(text)
    expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).or_(
        page.locator("#tasks button", has_text=re.compile(f"^{re.escape(name)}\\d"))
    )


def tap(page, name, times=1):
    """Taps one spot, whatever is there by then. A double tap is slow enough for the page to have changed."""
    expect(target := button(page, name)).to_be_enabled()
    target.scroll_into_view_if_needed()
    time.sleep(SETTLE_S)
    tap_at(page, *[middle(page, name)] * times)


def tap_at(page, *spots):
    """The events carry their own times, so that a slow machine cannot draw a double tap out."""
    session, began = page.context.new_cdp_session(page), time.time()
    for number, spot in enumerate(spots):
        time.sleep(0.4 if number else 0)
        for kind in ("mousePressed", "mouseReleased"):
            details = {"type": kind, "button": "left", "clickCount": 1, "timestamp": began + 0.4 * number}
            session.send("Input.dispatchMouseEvent", spot | details)


def middle(page, name):
    box = button(page, name).bounding_box()
    return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}


def picture(page, selector):
    copy = "c => [c.width, Array.from(c.getContext('2d').getImageData(0, 0, c.width, c.height).data)]"
    width, values = page.locator(selector).evaluate(copy)
    return np.reshape(values, (-1, width, 4))[..., :3]


def lock(page, is_locked):
    script = """(value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(script, is_locked)


def test_after_a_kill_the_take_is_accounted_for_and_its_task_is_chosen(rig, root):
    recording, page = rig.record(), rig.open()
    tap(page, "wipe")
    tap(page, "Start")
    sign(page, "REC (?!0:00)")
    take = recording.next("started")["take"]
    os.kill(recording.process.pid, signal.SIGKILL)  # its builder lives on, and stores the take before the next run
    sign(page, "NO RECORDER")
    expect(page.locator("#remark")).to_contain_text("A take was open")
    until(lambda: (root / "discarded/meta/info.json").exists())

    recording = rig.record()
    fate(page, "Last run's take was not saved")
    expect(page.locator("#detail")).to_contain_text("a crash cut it short")
    expect(page.locator("#task")).to_have_text("wipe")
    assert f"recorder restore DIR {take}" in recording.next("warning", "Last run's take was not saved")["message"]
    tap(page, "Start")
    assert recording.next("started")["task"] == "wipe"


def test_a_tap_acts_once_and_only_on_what_was_shown(rig, robot):
    recording, page = rig.record(), rig.open()
    places = page.evaluate(PLACES)
    tap(page, MARKUP, times=2)
    expect(page.locator("#task")).to_have_text(MARKUP)
    assert page.evaluate(PLACES) == places
    tap(page, "Start", times=2)
    sign(page, "REC")
    tap(page, "Finish")
    time.sleep(SETTLE_S)
    tap_at(page, middle(page, "Keep going"), {"x": places[3][0] + 20, "y": places[3][1] + 20})  # then on Save
    expect(page.locator("#sure")).to_be_hidden()
    assert page.evaluate(PLACES) == places

    tap(page, "Finish")
    shown = fetch(rig.links[0], "/state").json["offers"]
    robot.press("q")
    sign(page, "SAVE")
    expect(page.locator("#sure")).to_be_hidden()
    for name in ("finish", "discard"):  # as from a page that has not heard of it yet
        query = urlencode({"offer": shown[name], "at": fetch(rig.links[0], "/state").json["at"]})
        assert fetch(rig.links[0], f"/press/{name}?{query}", method="POST").status == 409
    assert page.evaluate(PLACES) == places
    assert [event["event"] for event in recording.all("task", "started", "stopped")] == ["task", "started"]


def test_a_finger_that_is_down_while_the_state_changes_does_nothing(rig, robot):
    recording, page = rig.record(), rig.open(DESKTOP)
    time.sleep(SETTLE_S)
    page.mouse.move(**middle(page, "Start"))
    page.mouse.down()
    robot.press("c")
    sign(page, "REC")
    page.mouse.up()
    expect(page.locator("#notices")).to_contain_text("Not done")
    assert not recording.all("stopped")


def test_the_last_takes_fate_is_in_view_and_true(rig, robot):
    rig.record(outage_after_s=3)
    page = rig.open()
    places = page.evaluate(PLACES)
    for taps, verdict in (
        (["Start", "Discard"], "Take 1 was discarded"),
        (["Undo"], "Take 1 was saved"),
        (["Start", "Failure"], "Take 2 was set aside as a failure"),
        (["Start", "Success"], "Take 3 was saved as a success"),
    ):
        for name in taps:
            tap(page, name)
        fate(page, verdict)
        assert "now kept" not in page.inner_text("body")

    robot.arm.silent = robot.camera.silent = True
    expect(page.locator("#notices .bad")).to_have_count(2)
    expect(button(page, "Start")).to_be_disabled()
    tap(page, "Undo")
    fate(page, "Take 3 was discarded")
    robot.arm.silent = robot.camera.silent = False
    tap(page, "Start")
    sign(page, "REC")
    robot.arm.silent = robot.camera.silent = True
    tap(page, "End take")
    fate(page, "Take 4 was not saved")
    expect(button(page, "Undo")).to_be_disabled()
    assert page.evaluate(PLACES) == places


def test_a_lost_network_decides_nothing_and_a_locked_phone_learns_of_the_finish(rig, root):
    recording, page, locked, away = rig.record(), rig.open(), rig.open(), rig.open()
    away.context.set_offline(True)
    for each in (locked, away):
        lock(each, True)
    tap(page, "Start")
    sign(page, "REC")
    tap(page, "wipe")
    expect(page.get_by_text("For the next take: wipe")).to_be_in_viewport(ratio=1)
    expect(page.locator("#task")).to_have_text(TASK)
    tap(page, "Finish")
    tap(page, "Finish the run")
    sign(page, "SAVE")
    page.context.set_offline(True)
    sign(page, "NO CONNECTION")
    expect(page.locator("#buttons :enabled, #tasks :enabled")).to_have_count(0)
    time.sleep(6)
    page.context.set_offline(False)
    tap(page, "Save")
    assert recording.wait() == 0 and [episode.task for episode in Dataset(root).kept] == [TASK]

    away.context.set_offline(False)
    for each, headline in ((locked, "FINISHED"), (away, "NO RECORDER")):
        lock(each, False)
        sign(each, headline)
        assert "may still" not in each.inner_text("#remark")
    fate(locked, "Take 1 was saved")
    assert [path.suffix for path in root.glob(".logs/*")] == [".log"]


def test_the_overlay_shows_the_tasks_start_between_takes(rig, root):
    recording, page = rig.record(), rig.open()
    first = picture(page, "figure:not(.down) .now")
    assert has_true_colours(first)
    until(lambda: 0 < (number_on(picture(page, ".now")) - number_on(first)) % 2**BITS < 2**BITS / 2, "a later picture")
    tap(page, "Start")
    tap(page, "Save")
    recording.next("committed")
    expect(overlay := page.locator(".usual")).to_be_visible()
    usual = picture(page, ".usual")
    assert has_true_colours(usual) and number_on(usual) == read_episodes(root)[0].shown("front")[0]
    for hides, shows in (("wipe", TASK), ("Start", "Discard")):
        tap(page, hides)
        expect(overlay).to_be_hidden()
        tap(page, shows)
        expect(overlay).to_be_visible()
    page.uncheck("#overlay")
    expect(overlay).to_be_hidden()


def test_a_server_that_takes_the_port_is_not_sent_the_token(rig):
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.path} {self.headers}")
            self.send_error(404)

        def log_message(self, *_):
            pass

    recording, page = rig.record(), rig.open()
    recording.kill()
    sign(page, "NO RECORDER")
    place = urlsplit(rig.links[0])
    with ThreadingHTTPServer(("127.0.0.1", place.port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sign(page, "OLD LINK")
        server.shutdown()
    assert heard and place.path.strip("/") not in "".join(heard)

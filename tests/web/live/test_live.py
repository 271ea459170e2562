"""`recorder record --web`: over plain HTTP, and in a browser."""

import asyncio
import re
import signal
import socket
import time
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
import simplejpeg

from recorder.capture.commands import ChooseTask
from recorder.capture.events import Started, Status
from recorder.journal.reports import Notice
from recorder.meta.profile.controls import Action
from recorder.meta.profile.rig import Camera
from recorder.sources.images import DepthMap, Jpeg, RawImage
from recorder.sources.video import VideoStream
from recorder.teleop.dashboard.layout import render
from recorder.web.live.panel import DOUBLE_TAP_S, OperatorPanel
from recorder.web.live.previews import Previews
from tests.support.command import TASK, Recording, until
from tests.support.pictures import BITS, has_true_colours, jpeg, number_on, numbered
from tests.support.reading import read_episodes
from tests.support.review import fetch
from tests.support.robot import assert_paired
from tests.support.video import Video

IDLE = Status("idle", "/data", TASK, 0, False, 0, (), 0, None, ())
MARKUP = "<img src=x onerror=alert(1)> & <b>pour</b>"


def test_previews_are_framed_small_in_true_colours_and_shared():
    rgb, depths = numbered(77), np.repeat(np.array([[0, 250, 5000]], np.uint16), 32, 1).repeat(32, 0)
    mosaic = jpeg(np.hstack([numbered(5), rgb]))
    video = VideoStream()
    sent = {
        "plain": (Jpeg(jpeg(rgb), False), {}),
        "swapped": (Jpeg(jpeg(rgb, swapped=True), True), {}),
        "bgr": (RawImage(rgb[..., ::-1], True), {}),
        "large": (RawImage(numbered(77, (1920, 1080)), False), {}),
        "turned": (RawImage(np.rot90(rgb), False), {"rotate": 90}),
        "video": ([video.add(data, None, None, 0) for _, data in Video().packets[:78]][-1][0], {}),
        "right": (Jpeg(mosaic, False), {"crop": (96, 0, 96, 64)}),
        "left": (Jpeg(mosaic, False), {"crop": (0, 0, 96, 64)}),
        "depth": (DepthMap(cv2.imencode(".png", depths)[1].tobytes()), {"depth": True}),
        "damaged": (Jpeg(jpeg(rgb)[:-200], False), {}),
        "absent": (None, {}),
    }
    cameras = {name: Camera(source="cams", **spec) for name, (_, spec) in sent.items()}
    previews = Previews(cameras, {name: picture for name, (picture, _) in sent.items() if picture})

    async def two_viewers():
        return await asyncio.gather(previews.next(), previews.next())

    one, other = asyncio.run(two_viewers())
    assert one is other and one[-2:] == [b"", b""]
    shown = dict(zip(sent, map(simplejpeg.decode_jpeg, one[:-2]), strict=False))
    nothing, near, far = shown.pop("depth")[16, 16::32].astype(int)
    assert nothing.max() < 10 and near[0] > near[2] + 100 and far[2] > far[0] + 100
    assert [number_on(picture) for picture in shown.values()] == [77] * 7 + [5]
    assert all(map(has_true_colours, shown.values())) and shown["large"].shape == (360, 640, 3)


def test_a_double_tap_acts_once_and_a_late_tap_not_at_all(monkeypatch):
    now = [100.0]
    monkeypatch.setattr("recorder.web.live.panel.time", type("Clock", (), {"monotonic": lambda: now[0]}))
    start = Action.START_OR_SAVE
    with closing(OperatorPanel()) as panel:

        def look(after_s):
            now[0] += after_s
            panel.status(IDLE)
            return panel.view()["at"]

        def tap(command, seen_at):
            return panel.press(command, seen_at), panel.read(0)

        assert not panel.can_ask and panel.view() is None
        before = look(0)
        assert tap(start, before) == (True, [start]) and panel.can_ask
        now[0] += 0.1
        panel.event(Started(take="a", task=TASK))
        assert tap(start, look(0.2)) == (True, [])
        after = look(1)
        assert tap(start, before) == (False, [])  # from a second phone, which still showed Start
        assert tap(ChooseTask(2), before) == (True, [ChooseTask(2)])
        assert tap(start, after) == (True, [start])
        for level in ("error", "info", "info", "info", "warning"):
            panel.event(Notice(event=level, message=str(look(0.1))))
        assert [notice["level"] for notice in panel.view()["notices"]] == ["error", "warning", "info"]
        now[0] += 6
        assert tap(Action.DISCARD, after) == (False, []) and not panel.can_ask and panel.view() is None


def test_the_dashboard_shows_the_whole_link():
    link = "http://robot-workstation.lab.example:8421/" + "t" * 22 + "/"
    for width in (40, 80):
        assert link in "".join(cell.text.strip() for row in render(IDLE, [], width, 24, link) for cell in row)


def view_when(link, condition):
    return until(lambda: (view := fetch(link, "/state").json) and condition(view) and view)


def press(link, name, state, **headers):
    """Once the page shows that state. Returns the HTTP status."""

    def attempt():
        view = view_when(link, lambda view: view["state"] == state)
        status = fetch(link, f"/press/{name}?at={view['at']}", method="POST", **headers).status
        return status != 409 and status  # on a slow machine, the view may have grown too old

    return until(attempt)


@contextmanager
def stalled_viewer(link):
    """Asks for much, and reads nothing."""
    place = urlsplit(link)
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        connection.connect(("127.0.0.1", place.port))
        connection.sendall(f"GET {place.path}pictures HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() * 100)
        yield


def test_a_take_beside_a_stalled_viewer_is_whole_and_the_token_is_not_logged(tmp_path, root, robot):
    flags = "--web-host", "0.0.0.0", "--web-port", "0"
    with Recording(root, robot.write_patient_profile(tmp_path), *flags) as recording:
        link = recording.next("web")["link"]
        bare, token, _ = link.rsplit("/", 2)
        recording.next("ready")
        assert [fetch(bare, path).status for path in ("/state", "/images", f"/{token}/")] == [403, 403, 200]
        assert press(link, "start_or_save", "idle", Origin="http://elsewhere.example") == 403
        assert [press(link, name, "idle") for name in ("dance", "task_0", "task_x")] == [400] * 3
        with stalled_viewer(link):
            assert press(link, "start_or_save", "idle") == 204
            assert has_true_colours(simplejpeg.decode_jpeg(fetch(link, "/images").body))
            view_when(link, lambda view: view["elapsed_s"] > 0.5)
            assert press(link, "finish", "recording") == 204
            assert press(link, "success", "asking") == 204
            assert recording.wait() == 0
    (episode,) = read_episodes(root)
    assert_paired(episode, late=robot.late)
    (log,) = (path.read_text() for path in root.glob(".logs/*"))
    assert "Kept take" in log and token not in log


@pytest.mark.heavy
def test_takes_are_recorded_from_a_phone(tmp_path, root, robot):
    from tests.support.browser import PHONE, chromium, page_at

    flags = "--task", MARKUP, "--web", "--web-port", "0"
    with (
        chromium() as browser,
        Recording(root, robot.write_patient_profile(tmp_path), *flags) as recording,
        page_at(browser, recording.next("web")["link"], PHONE) as page,
    ):

        def sign(text):
            page.locator("#headline", has_text=text).wait_for()

        def double_tap(*names, until_then):
            """Again and again, since a page that a slow machine holds up refuses taps."""

            def attempt():
                for name in names:
                    button = page.get_by_role("button", name=name, exact=True)
                    button.evaluate_all("found => found.forEach((button) => { button.click(); button.click(); })")
                    time.sleep(DOUBLE_TAP_S + 0.1)
                return until_then()

            until(attempt, f"{names} to act")

        def picture():
            copy = "c => [c.width, Array.from(c.getContext('2d').getImageData(0, 0, c.width, c.height).data)]"
            width, values = page.locator("figure:not(.down) canvas").evaluate(copy)
            return np.reshape(values, (-1, width, 4))[..., :3]

        recording.next("ready")
        sign("IDLE")
        first = picture()
        assert has_true_colours(first)
        until(lambda: 0 < (number_on(picture()) - number_on(first)) % 2**BITS < 2**BITS / 2, "a later picture")
        until(lambda: page.locator("#tasks button", has_text=MARKUP).tap() or page.inner_text("#task") == MARKUP)
        double_tap("Start", until_then=lambda: recording.all("started"))
        sign(re.compile("REC (?!0:00)"))
        double_tap("Save", until_then=lambda: recording.all("stopped"))
        recording.next("committed", verdict="kept")
        assert len(recording.all("started")) == 1

        sign("IDLE")
        recording.process.send_signal(signal.SIGSTOP)
        sign("NO CONNECTION")
        page.locator("#buttons:not(:has(:enabled))").wait_for()
        recording.process.send_signal(signal.SIGCONT)
        sign("IDLE")
        double_tap("Finish", "Finish the run", until_then=lambda: recording.process.poll() is not None)
        assert recording.wait() == 0
    (episode,) = read_episodes(root)
    assert recording.all("started")[0]["task"] == MARKUP
    assert_paired(episode, late=robot.late)

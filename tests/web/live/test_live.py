"""`recorder record --web`: over plain HTTP. What the page does is in test_live_page.py."""

import asyncio
import socket
from contextlib import closing, contextmanager
from dataclasses import replace
from urllib.parse import urlencode, urlsplit

import cv2
import numpy as np
import pytest
import simplejpeg

from recorder.capture.commands import accepted
from recorder.capture.events import Status
from recorder.journal.reports import Notice
from recorder.meta.profile.controls import Action
from recorder.meta.profile.rig import Camera
from recorder.sources.images import DepthMap, Jpeg, RawImage
from recorder.sources.video import VideoStream
from recorder.teleop.dashboard.layout import render
from recorder.web.live.panel import OperatorPanel
from recorder.web.live.previews import Previews
from recorder.web.live.usual_start import usual_starts
from tests.support.command import TASK, Recording, until
from tests.support.pictures import has_true_colours, jpeg, number_on, numbered
from tests.support.reading import read_episodes
from tests.support.review import fetch
from tests.support.robot import assert_paired
from tests.support.video import Video
from tests.support.writing import CAMERA, create, frame

IDLE = Status("idle", "/data", TASK, 0, False, 0, (), 0, None, ())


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


@pytest.fixture
def now(monkeypatch):
    now = [100.0]
    monkeypatch.setattr("recorder.web.live.panel.time", type("Clock", (), {"monotonic": lambda: now[0]}))
    return now


def test_a_tap_is_refused_if_it_is_late_withdrawn_or_from_another_run(now):
    with closing(OperatorPanel()) as panel, closing(OperatorPanel()) as other_run:

        def tap(shown_by, delay_s=0, withdraw=False):
            shown_by.status(IDLE)
            view = shown_by.view()
            outcome = panel.tap(Action.FINISH, view["offers"]["finish"], view["at"])
            now[0] += delay_s
            assert not withdraw or outcome.cancel()
            return [accepted(each, IDLE.offers) for each in panel.read(0)]

        assert not panel.can_ask and panel.view() is None
        assert tap(panel) == [Action.FINISH]
        assert tap(panel, withdraw=True) == tap(other_run) == tap(panel, delay_s=6) == [None]
        assert not panel.can_ask and panel.view() is None


def test_a_warning_about_the_last_take_comes_before_the_streams_trouble():
    with closing(OperatorPanel()) as panel:
        panel.status(IDLE)
        panel.event(Notice(event="warning", take="t1", stream="front", message="Episode 7: odd end on front."))
        panel.event(Notice(event="warning", stream="arm", message="arm is slow."))
        panel.event(Notice(event="error", stream="wrist", message="wrist has gone silent."))
        assert [notice["text"].split()[1] for notice in panel.view()["notices"]] == ["Episode", "wrist", "arm"]


def test_a_question_waits_ten_minutes_for_a_viewer(now):
    with closing(OperatorPanel()) as panel:
        panel.status(replace(IDLE, state="asking"))
        panel.view()
        now[0] += 599
        assert panel.can_ask
        now[0] += 2
        assert not panel.can_ask


@pytest.mark.slow
def test_the_overlay_is_the_start_that_most_takes_of_the_task_had(root):
    rng = np.random.default_rng(0)
    scene, other = (cv2.resize(rng.integers(0, 255, (6, 12, 3), np.uint8), (192, 64)) for _ in range(2))
    views = [scene[:, :96]] * 4 + [scene[:, 30:126]] * 3 + [scene[:, 60:156]] * 2
    with create(root) as writer:
        for task, image in [*(("pour", view) for view in views), ("wipe", other[:, :96])]:
            for number in range(3):
                writer.add_frame(frame(number) | {CAMERA: image if number == 0 else image // 2, "task": task})
            writer.save_episode()
    for task, expected in (("pour", views[0]), ("wipe", other[:, :96])):
        (usual,) = usual_starts(root, task).values()
        assert np.abs(usual.astype(int) - expected).mean() < 8
    assert usual_starts(root, "fold") == {}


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
        query = urlencode({"at": view["at"], "offer": view["offers"].get(name, "")})
        status = fetch(link, f"/press/{name}?{query}", method="POST", **headers).status
        return status not in (409, 503) and status  # on a slow machine, the view may have grown too old

    return until(attempt)


@contextmanager
def stalled_viewer(link):
    """Asks for much, and reads nothing."""
    place = urlsplit(link)
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        connection.connect(("127.0.0.1", place.port))
        connection.sendall(f"GET {place.path}images HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() * 100)
        yield


@pytest.mark.slow
def test_a_take_beside_a_stalled_viewer_is_whole_and_the_token_is_not_logged(tmp_path, root, robot):
    flags = "--web-port", "0"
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

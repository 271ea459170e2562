"""`recorder review` in Chromium."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from recorder import Dataset
from recorder.dataset.edit.editor import editing
from tests.support import depth
from tests.support.browser import PHONE, page_at
from tests.support.command import until
from tests.support.components import run_in
from tests.support.editing import annotate, command, record, remove_all_episodes, shared_files, with_stills
from tests.support.pictures import has_true_colours, number_on
from tests.support.review import fetch, reviewing
from tests.support.writing import CAMERA, FEATURES, add, create, frame, write
from tests.web.review.actions import open_episode, press, wait_until_saved

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]
MARKUP = "<img src=x onerror=alert(1)> & é"
GRAB = """(nodes) => nodes.map((node) => {
  const canvas = Object.assign(document.createElement("canvas"), { width: 96, height: 64 });
  if (!node.classList.contains("missing")) canvas.getContext("2d").drawImage(node, 0, 0, 96, 64);
  return [...canvas.getContext("2d").getImageData(0, 0, 96, 64).data].join();
})"""


def pictures(page):
    grabbed = page.locator("figure > :is(video, img)").evaluate_all(GRAB)
    return [np.array(text.split(","), np.uint8).reshape(64, 96, 4)[..., :3] for text in grabbed]


def wait_for_pictures(page, *numbers):
    def shown():
        return [number_on(rgb) if has_true_colours(rgb) else None for rgb in pictures(page)][: len(numbers)]

    until(lambda: shown() == list(numbers), lambda: f"{numbers} in place of {shown()}")


def number_on_screen(page):
    screen = cv2.imdecode(np.frombuffer(page.locator("figure").screenshot(), np.uint8), cv2.IMREAD_COLOR)
    margin = (screen.shape[1] - screen.shape[0] * 3 // 2) // 2
    return number_on(screen[:, margin:-margin])


@pytest.mark.parametrize("encoder", ["libx264", "libsvtav1", "libx265"])
def test_stepping_and_playing_in_a_shared_file(browser, root, encoder):
    with reviewing(shared_files(root, encoder, (11, 14, 9))) as link, page_at(browser, link) as page:
        open_episode(page, 1)
        for number in range(11, 25):
            wait_for_pictures(page, number)
            press(page, "ArrowRight")
        for number in (22, 20, 18, 16):
            press(page, "ArrowLeft", "ArrowLeft")
            until(lambda number=number: number_on_screen(page) == number, f"{number} on the screen")
        press(page, "Home", "Space")
        expect(page.locator("#position")).to_have_text("frame 13")
        expect(page.locator("#play")).to_have_text("Play")
        wait_for_pictures(page, 24)
        assert encoder == "libx265" or page.locator("video").count() == 1  # which not every Chromium plays


def test_every_kind_of_camera_keeps_in_step(browser, tmp_path):
    features = FEATURES | {"observation.images.side": FEATURES[CAMERA]}
    with create(tmp_path / "three", features | {depth.KEY: depth.FEATURES[depth.KEY]}) as writer:
        for row in range(150):
            writer.add_frame(frame(row, features) | {depth.KEY: np.full(depth.SHAPE, 300 + 30 * row, np.uint16)})
        writer.save_episode()
    with reviewing(tmp_path / "three") as link, page_at(browser, link) as page:
        wait_for_pictures(page, 0, 0)
        until(lambda: pictures(page)[2][32, 48, 0] > 200, "near, as red")
        page.click("#play")
        page.wait_for_function("() => [...document.querySelectorAll('video')].every((video) => video.currentTime > .2)")
        page.click("#back")
        row = int(page.inner_text("#position").split()[1])
        wait_for_pictures(page, row, row)
        page.click("#scrubber", position={"x": page.locator("#scrubber").bounding_box()["width"] * 0.91, "y": 9})
        wait_for_pictures(page, 136, 136)
        until(lambda: pictures(page)[2][32, 48, 2] > 200, "far, as blue")

    with reviewing(with_stills(tmp_path / "stills", "v3.0")) as link, page_at(browser, link, PHONE) as page:
        open_episode(page, 1)
        page.tap("#forward")
        wait_for_pictures(page, 11)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_each_edit_is_there_after_a_restart(browser, root):
    write(root, range(30), range(400, 410), range(800, 805))
    first, second, third = (episode.id for episode in Dataset(root))
    command("discard", root, third)
    with reviewing(root) as link, page_at(browser, link) as page:
        wait_for_pictures(page, 0)
        press(page, "s", "f", "u", *["ArrowRight"] * 10, "b", "ArrowRight", "m", "End", "b", "x")
        expect(page.locator("#position")).to_have_text("frame 29")
        wait_until_saved(page)
        for key in "rtn":
            press(page, key)
            expect(page.locator("#labels :is(input, textarea):focus")).to_be_visible()
            page.keyboard.insert_text(MARKUP)
            press(page, "Enter")
        press(page, "t", "z", "Escape")
        wait_until_saved(page)
        page.hover(".handle")
        page.mouse.down()
        lane = page.locator("#scrubber").bounding_box()
        page.mouse.move(lane["x"] + lane["width"] * 20.5 / 30, lane["y"])
        page.mouse.up()
        open_episode(page, 1)
        page.fill("#reason", "blurry")
        for button in ("#failure", "#discard", "#next"):
            page.click(button)
        expect(page.locator("#title")).to_have_text("Episode discarded/0")
        press(page, "d")
        wait_until_saved(page)
        labels = Dataset(root)[first].labels
        assert (Dataset(root)[first].task, labels.success, labels.note) == (MARKUP, True, MARKUP)
        assert [(s.start, s.end, s.name) for s in labels.subtasks] == [(0, 20, "step 1"), (20, 30, MARKUP)]
    listed = pq.read_table(root / "meta/episodes/chunk-000/file-000.parquet")
    assert listed["sparse_subtask_end_frames"][0].as_py() == [19, 29]
    assert run_in("lerobot-0.7.1", "lerobot_frames.py", root) == [40]

    with reviewing(root) as link, page_at(browser, link) as page:
        expect(page.locator("#note")).to_have_value(MARKUP)
        expect(page.locator(".subtasks .span")).to_have_text(["step 1", MARKUP])
        expect(page.locator(".row").first).to_contain_text(MARKUP)
        expect(page.locator("#success")).to_have_attribute("aria-pressed", "true")
        expect(page.locator("#pending-list a")).to_have_text(["discard 1 (blurry)", "restore discarded/0"])
        page.click("#pending-list a >> nth=1")
        wait_for_pictures(page, 800)
        press(page, "Shift+A")
        expect(page.locator("#title")).to_have_text("Episode 1")
        press(page, "ArrowRight")
        wait_for_pictures(page, 801)
        stored = [(e.id, e.reason, e.labels.success) for e in Dataset(root).everything]
        assert stored == [(first, None, True), (third, None, None), (second, "blurry", False)]
        page.select_option("#show", "discarded")
        expect(page.locator(".row")).to_have_count(1)
        page.click("#undo")
        wait_until_saved(page)
        assert [episode.id for episode in Dataset(root)] == [first, second]


def test_keys_and_text_outlast_a_slow_or_refusing_server(browser, root):
    write(root, range(9), range(9), range(9))
    last = f"/api/episodes/{Dataset(root)[2].id}"
    with reviewing(root) as link, page_at(browser, link) as page:
        expect(page.locator("#title")).to_have_text("Episode 0")
        held = []
        page.route("**/api/episodes/*", lambda route: route.continue_() if held is None else held.append(route))
        press(page, "j", "f", "End", "b", "r", *"fadx", "Backspace", "e", "Enter", "j", "n", *"sad", "Enter", "k")
        until(lambda: page.evaluate("1") and held)  # Playwright hands over requests only during a call
        late, held = held, None
        for route in late:
            route.continue_()
        until(lambda: page.evaluate("1") and fetch(link, last).json.get("note") == "sad")
        expect(page.locator("#title")).to_have_text("Episode 1")
        wait_until_saved(page)
        stored = [(e.labels.success, [span.name for span in e.labels.subtasks]) for e in Dataset(root)]
        assert stored == [(None, []), (False, ["step 1", "fade"]), (None, [])]
        press(page, "u")
        expect(page.locator("#title")).to_have_text("Episode 2")
        expect(page.locator("#note")).to_have_value("")

        page.route("**/api/edit", lambda route: route.abort(), times=1)
        press(page, "n", *"again", "Enter")
        expect(page.locator("#saving")).to_have_text("Saved")
        assert Dataset(root)[2].labels.note == "again"


def test_it_follows_a_recorder_and_is_read_only_meanwhile(browser, root):
    features = {key: FEATURES[key] for key in ("observation.state", "action")}
    features["capture.arm.stale"] = {"dtype": "int32", "shape": (1,)}
    write(root, range(3), features=features)
    remove_all_episodes(root)
    with reviewing(root) as link, page_at(browser, link) as page:
        expect(page.locator("#empty")).to_be_visible()
        with create(root, features, collection_info={"operator": "op"}) as writer:
            add(writer, range(3), features)
            writer.save_episode()
            expect(page.locator("#read-only")).to_contain_text("in use")
            expect(page.locator("#success")).to_be_disabled()
        expect(page.locator("#success")).to_be_enabled()
        name = Dataset(annotate(root))[0].id
        with editing(root) as editor:
            editor.amend({name: {"labels": {"interventions": [{"start": 0, "end": 1}]}}})
        lanes = ["", "subtasks", "progress", "interventions", "stale: arm", "gripper", "other"]
        expect(page.locator(".label p:first-child")).to_have_text(lanes)
        press(page, "Space")
        expect(page.locator("#position")).to_have_text("frame 2")
        page.click("#to-overview")
        expect(page.locator(".bar span").nth(1)).to_have_text("op")


@contextmanager
def neighbour(folder):
    """Another web server on this host. Gives its link, and the requests that it gets."""
    heard = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            heard.append(f"{self.requestline} {self.headers}")

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", heard
        finally:
            server.shutdown()


def test_a_page_on_another_port_gets_nothing(browser, root, tmp_path):
    name = Dataset(record(root, [0]))[0].id
    attempts = """async ([link, name, camera]) => {
      const loads = (tag, src) => new Promise((done) => Object.assign(document.createElement(tag),
        { onload: () => done(true), onloadedmetadata: () => done(true), onerror: () => done(false), src }));
      const body = JSON.stringify({ kind: "note", changes: { [name]: { was: "", value: "from elsewhere" } } });
      await fetch(`${link}api/edit`, { method: "POST", mode: "no-cors", body }).catch(() => {});
      return [
        await loads("img", `${link}api/episodes/${name}/thumbnail`),
        await loads("video", `${link}api/episodes/${name}/video?camera=${camera}`),
        await fetch(`${link}api/state`).then(() => true, () => false),
      ];
    }"""
    with neighbour(tmp_path) as (other, _), reviewing(root) as link, page_at(browser, other) as page:
        assert page.evaluate(attempts, [link, name, CAMERA]) == [False] * 3
        assert Dataset(root)[0].labels.note == ""
        page.goto(link)
        assert page.evaluate(attempts, [link, name, CAMERA]) == [True] * 3
        assert Dataset(root)[0].labels.note == "from elsewhere"


def test_the_page_works_under_a_token_and_another_port_never_hears_it(browser, root, tmp_path):
    write(root, range(9))
    with neighbour(tmp_path) as (other, heard), reviewing(root, "--host", "0.0.0.0") as link:
        place = urlsplit(link)
        with page_at(browser, f"http://127.0.0.1:{place.port}{place.path.rstrip('/')}") as page:
            wait_for_pictures(page, 0)
            press(page, "s")
            expect(page.locator("#saving")).to_have_text("Saved")
            page.evaluate("(other) => { location.href = other; }", other)
            page.wait_for_url(other)
            assert page.evaluate("document.referrer") == "" and page.context.cookies() == []
    assert Dataset(root)[0].labels.success and heard and place.path.strip("/") not in "".join(heard)

"""The grid, the conditions and the charts of windows, in Chromium."""

import re

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.failures import FilmedTake, Room
from recorder import Dataset
from recorder.dataset.query.choice import select_episodes
from tests.support import scene
from tests.support.browser import PHONE, page_at
from tests.support.editing import record, shared_files
from tests.support.pictures import number_on
from tests.support.review import change, fetch, serving
from tests.support.signals import FORCE, recorded, rig_of_all_kinds
from tests.support.writing import CAMERA, create
from tests.web.review.actions import press, wait_until_saved

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]
ROOM = Room(500, ("above", "wrist"))
PLANTED = {5: "missed grasp", 11: "moved camera"}


def filmed(root, takes):
    """Each has only its first and its last row."""
    with create(root, scene.features(ROOM.views)) as writer:
        for number in range(takes):
            take = FilmedTake(ROOM, number, PLANTED.get(number))
            for row in (0, len(take) - 1):
                images = {f"observation.images.{v}": cv2.resize(take.image(v, row), scene.SIZE) for v in ROOM.views}
                writer.add_frame(images | dict.fromkeys(("observation.state", "action"), np.full(6, row, np.float32)))
            writer.save_episode()
    return root


def marks(root):
    return [episode.labels.success for episode in Dataset(root)]


def test_odd_takes_stand_out_and_many_are_judged_at_once(browser, root):
    with serving(filmed(root, 20)) as link, page_at(browser, f"{link}#/grid") as page:
        expect(page.locator(".ends")).to_have_count(40)
        expect(page.locator(".tile.odd a")).to_have_text([re.compile("#5 "), re.compile("#11 ")])
        expect(page.locator(".tile").nth(5).locator("i.odd:last-child")).to_have_count(1)
        page.select_option("#camera", index=2)
        expect(page.locator(".ends:visible")).to_have_count(20)
        places = [tile.bounding_box() for tile in page.locator(".tile").all()[::9]]
        page.dblclick(".pick >> nth=5")
        press(page, "f")
        page.click(".pick >> nth=10")
        page.click(".pick >> nth=12", modifiers=["Shift"])
        press(page, "Space", "d", "a", "s")
        expect(page.locator(".tile .chip.good")).to_have_count(17)
        assert marks(root) == [None if n in (10, 11) else n != 5 for n in range(20)]
        assert [tile.bounding_box() for tile in page.locator(".tile").all()[::9]] == places
        assert [e.index for e in Dataset(root) if e.judged.reason] == [10, 11]
        press(page, "u")
        expect(page.locator("#saving")).to_have_text("Undone")
        assert marks(root) == [False if n == 5 else None for n in range(20)]
        press(page, "ArrowRight", "Enter")
        expect(page.locator("#title")).to_have_text("Episode 13")
        press(page, "g")
        expect(page.locator(".pick").nth(13)).to_be_focused()


def test_the_grid_has_each_takes_own_ends(root):
    with serving(shared_files(root, "libx264", (11, 14, 9))) as link:
        for episode, numbers in zip(Dataset(root), ([0, 10], [11, 24], [25, 33]), strict=True):
            jpeg = fetch(link, f"/api/episodes/{episode.id}/ends?camera={CAMERA}").body
            both = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
            assert list(map(number_on, np.hsplit(both, 2))) == numbers


def test_a_condition_chooses_what_where_chooses_and_only_those_are_judged(browser, root):
    where = "task = 'task 1' and frames > 3 or operator = 'op 0'"
    chosen = select_episodes(record(root, range(4)), where)
    with serving(root) as link, page_at(browser, f"{link}#/grid", PHONE) as page:
        page.tap(".pick >> nth=3")
        page.fill("#where", "operater = 'op 0'")
        press(page, "Enter")
        expect(page.locator("#list-error")).to_contain_text("Did you mean 'operator'?")
        expect(page.locator(".tile")).to_have_count(0)
        page.fill("#where", where)
        press(page, "Enter")
        expect(page.locator(".tile")).to_have_count(len(chosen))
        expect(page.locator("#list-error")).to_be_hidden()
        page.tap("#select-every")
        page.route(
            "**/api/edit", lambda route: (change(link, "success", **{chosen[1].id: True}), route.continue_()), times=1
        )
        page.tap("#fail-selected")
        expect(page.locator("#error")).to_contain_text("changed elsewhere")
        expect(page.locator("#selected")).to_have_text("2 selected")
        assert marks(root) == [None, True, None, None]
        press(page, "f")
        wait_until_saved(page)
        assert marks(root) == [False, False, None, None]
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_windows_are_charted_over_the_take_and_at_the_frame(browser, root):
    episode = recorded(root, rig_of_all_kinds())
    with serving(root) as link, page_at(browser, link) as page:
        expect(page.locator(".lane.chart", has_text="force")).to_be_visible()
        expect(page.locator(".window canvas")).to_have_count(3)
        press(page, *["ArrowRight"] * 3)
        samples = episode[FORCE][3]
        low, high = (f"{float(f'{value:.3g}'):g}" for value in (samples.min(), samples.max()))
        expect(page.locator(".window", has_text="force")).to_have_text(f"force: 35 samples, {low} to {high}")

"""The review page neither changes data against its user's intent, nor says what is not so."""

import os
import re

import pytest
from playwright.sync_api import expect

from recorder import Dataset
from recorder.dataset.edit.editor import editing
from recorder.writers.workspace.workspace import Workspace
from tests.support.browser import PHONE, page_at
from tests.support.command import until
from tests.support.editing import command
from tests.support.review import change, serving
from tests.support.takes import label
from tests.support.writing import CAMERA, TASK, add, create, write
from tests.web.review.actions import open_episode, press, wait_until_saved

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]
NOTE = "the bottle slides off the table"
SPANS = [{"start": 3 * n, "end": 3 * n + 3, "name": name} for n, name in enumerate(("reach", "grasp", "lift"))]


def takes(root, count):
    write(root, *[range(9)] * count)
    return [episode.id for episode in Dataset(root)]


def labels_of(root):
    return [(e.task, e.labels.success, e.labels.note, len(e.labels.subtasks), e.judged.reason) for e in Dataset(root)]


def subtasks_of(root):
    return [(span.start, span.end, span.name) for span in Dataset(root)[0].labels.subtasks]


def reload(page):
    page.once("dialog", lambda dialog: dialog.accept())
    page.reload()


def test_text_typed_while_another_command_holds_the_dataset_is_saved_afterwards(browser, root):
    takes(root, 2)
    with serving(root) as link, page_at(browser, link) as page:
        open_episode(page, 0)
        press(page, "n", *NOTE[:7])
        with Workspace(root).claim():
            expect(page.locator("#read-only")).to_contain_text("in use")
            press(page, *NOTE[7:], "Enter")
            expect(page.locator("#unsaved q")).to_have_text(NOTE)
            press(page, "j", "f", "n", *"fast", "Enter")
            expect(page.locator("#unsaved q")).to_have_text([NOTE, "fast"])
            expect(page.locator("#error")).to_contain_text("Not saved: the mark of episode 1")
        expect(page.locator("#notices .banner:visible")).to_have_count(0)
        assert labels_of(root) == [(TASK, None, NOTE, 0, None), (TASK, None, "fast", 0, None)]


def test_keys_for_a_control_and_text_without_a_field_are_no_commands(browser, root):
    takes(root, 2)
    before = labels_of(root)
    with serving(root) as link, page_at(browser, link) as page:
        open_episode(page, 0)
        press(page, "r", *"fix", "Enter")  # there is no subtask to rename
        expect(page.locator("#stray")).to_contain_text("“fix”")
        press(page, *"it fails", "Escape", "n")
        page.evaluate("document.activeElement.blur()")
        press(page, *"sd", "Escape")
        page.focus("#forward")
        press(page, "Space")
        expect(page.locator("#position")).to_have_text("frame 1")
        expect(page.locator("#play")).to_have_text("Play")
        page.focus("#show")
        press(page, "f")
        expect(page.locator("#rows")).to_have_text("No episode matches.")
        expect(page.locator("#saving")).to_be_empty()
        assert labels_of(root) == before


def test_drafts_outlast_a_refusal_a_reload_and_a_newer_value(browser, root):
    first, _ = takes(root, 2)
    label(root, 0, subtasks=SPANS)
    with serving(root) as link, page_at(browser, link) as page:
        open_episode(page, 0)
        page.route("**/api/edit", lambda route: route.fulfill(status=500, body="Disk trouble."))
        press(page, "r", *"approach", "Enter", "j")
        expect(page.locator("#unsaved")).to_contain_text("name of subtask 1 of episode 0")
        page.unroute("**/api/edit")
        press(page, "k", "n", *"mine")
        expect(page.locator("#note")).to_have_value("mine")
        reload(page)
        expect(page.locator("#unsaved q")).to_have_count(2)
        expect(page.get_by_label("Subtask name").first).to_have_value("approach")
        page.locator("#unsaved div", has_text="approach").get_by_role("button", name="Save").click()
        change(link, "note", **{first: "theirs"})
        press(page, "n", "Enter")
        expect(page.locator("#unsaved")).to_contain_text("changed elsewhere to “theirs”")
        assert (subtasks_of(root)[0][2], Dataset(root)[0].labels.note) == ("approach", "theirs")
        press(page, "n", "Enter")
        expect(page.locator("#saving")).to_have_text("Saved")
        assert Dataset(root)[0].labels.note == "mine"


def test_undo_puts_episodes_back_and_spares_what_is_newer(browser, root):
    names = takes(root, 4)
    with editing(root) as editor:
        editor.apply(discard={names[2]: "flagged"}, in_place=True)
    before = [(e.id, e.reason) for e in Dataset(root)]
    with serving(root) as link, page_at(browser, link) as page:
        open_episode(page, 0)
        press(page, "n", *"old", "Enter", "j", "d", "j", "d", "Shift+A")
        expect(page.locator("#title")).to_have_text("Episode 1")
        wait_until_saved(page)
        assert [(e.id, e.reason) for e in Dataset(root)] == [(names[n], None) for n in (0, 2, 3)]
        reload(page)
        expect(page.locator("#title")).to_have_text("Episode 1")
        press(page, "u")
        expect(page.locator("#pending-list a")).to_have_text(["discard 1 (operator)", "restore 2"])
        assert [(e.id, e.reason) for e in Dataset(root)] == before and Dataset(root).discarded is None
        with page_at(browser, link) as other:
            expect(other.locator("#note")).to_have_value("old")
            other.fill("#note", "newer")
            press(other, "Enter")
            expect(other.locator("#saving")).to_have_text("Saved")
        press(page, "u", "u", "u")
        expect(page.locator("#error")).to_contain_text("note of episode 0 changed elsewhere")
        expect(page.locator("#pending")).to_be_hidden()
        assert Dataset(root)[0].labels.note == "newer"


def test_a_double_click_is_one_edit_and_bad_subtasks_are_refused(browser, root):
    takes(root, 1)
    label(root, 0, subtasks=SPANS)
    with serving(root) as link:
        with page_at(browser, link) as page:
            for button in (".subtask button >> nth=0", "#success", "#discard"):
                page.dblclick(button, delay=60)
                wait_until_saved(page)
            assert labels_of(root) == [(TASK, True, "", 2, "operator")]
            press(page, "s", "s")
            for field, text, why in (("Subtask name", " ", "needs a name"), ("after its last", "9999", "from 7 to 9")):
                page.get_by_label(field).last.fill(text)
                press(page, "Enter")
                expect(page.locator("#unsaved")).to_contain_text(why)
                expect(page.get_by_label(field).last).to_have_value(text)
                page.get_by_role("button", name="Drop").click()
            assert subtasks_of(root) == [(0, 6, "grasp"), (6, 9, "lift")] and Dataset(root)[0].labels.success
        with page_at(browser, link, PHONE) as page:
            open_episode(page, 0)
            (remove := page.get_by_label("Remove subtask").first).scroll_into_view_if_needed()
            box = remove.bounding_box()
            for _ in range(2):
                page.touchscreen.tap(box["x"] + 9, box["y"] + 9)
            expect(page.locator("#saving")).to_have_text("Saved")
            assert subtasks_of(root) == [(0, 9, "lift")]


def test_worst_first_says_what_is_wrong_and_where_the_good_takes_begin(browser, root):
    takes(root, 5)
    label(root, 1, auto={"quality": 0.4, "reasons": ["grasped 3 times"]})
    dataset = Dataset(root)
    video = root / dataset[2].entry.videos[CAMERA].path
    os.truncate(video, video.stat().st_size // 2)
    rows = (root / dataset[3].entry.data).rename(root.parent / "rows")
    with serving(root) as link, page_at(browser, f"{link}?sort=worst") as page:
        said = ["Worth a look: 3", "#2.*front images cannot be read", "#3.*rows cannot be read"]
        said += ["#1.*quality 0.40.*grasped 3 times", "Nothing found wrong: 2", "#0", "#4"]
        expect(page.locator("#rows > *")).to_have_text(list(map(re.compile, said)))
        page.click(".row >> nth=1")
        expect(page.locator("#timeline-error")).to_be_visible()
        press(page, "d")
        expect(page.locator("#error")).to_contain_text(re.compile("rows of episode 3 .*recorder check .* --repair"))
        press(page, "k", "d", "Shift+A")  # which would renumber the one without rows
        expect(page.locator("#error")).to_contain_text(re.compile("discards and restores. The rows of episode 3"))
        expect(page.locator("#timeline-error")).to_be_hidden()
        assert "Errno" not in page.inner_text("body")
        rows.rename(root / dataset[3].entry.data)
        page.click("#apply")
        expect(page.locator("#title")).to_have_text("Episode discarded/0")
        expect(page.locator("#rows")).not_to_contain_text("rows cannot be read")
        expect(page.locator("#error")).to_be_hidden()


def test_a_failure_that_was_set_aside_counts_everywhere(browser, root):
    takes(root, 4)
    for number in range(3):
        label(root, number, success=True)
    command("discard", root, 3, "--reason", "failure")
    with serving(root) as link, page_at(browser, f"{link}?show=failure") as page:
        expect(page.locator(".row .about")).to_have_text([re.compile("discarded/0")])
        page.click("#to-overview")
        expect(page.locator(".figure").last).to_contain_text("75%succeeded, of 4")


def test_the_place_and_the_sort_outlast_a_mark_and_a_reload(browser, root):
    takes(root, 23)
    with serving(root) as link, page_at(browser, link) as page:
        open_episode(page, 0)
        page.select_option("#sort", "worst")
        expect(page.locator("#rows h2")).to_have_text("Nothing found wrong: 23")
        page.click("#later")
        page.click(".row:has-text('#21')")
        press(page, "f", "ArrowRight")
        expect(page.locator("#reorder")).to_be_visible()
        wait_until_saved(page)
        reload(page)
        expect(page.locator("#sort")).to_have_value("worst")
        expect(page.locator("#range")).to_contain_text("23 of 23")
        expect(page.locator("#position")).to_have_text("frame 1")
        press(page, "j")
        expect(page.locator("#title")).to_have_text("Episode 22")
        page.click("#reorder")
        expect(page.locator("#title")).to_have_text("Episode 21")
        page.fill("#search", "#2")
        expect(page.locator(".row .about")).to_have_text(["#2 · 0:00"])


def test_an_error_ends_with_its_cause(browser, root):
    takes(root, 1)
    with serving(root) as link, page_at(browser, f"{link}#/episode/gone") as page:
        expect(page.locator("#episode-error")).to_contain_text("no episode gone")
        open_episode(page, 0)
        expect(page.locator("#episode-error")).to_be_hidden()
        page.route("**/api/**", lambda route: route.abort())
        expect(page.locator("#offline")).to_be_visible()
        press(page, "s")
        expect(page.locator("#notices .banner:visible")).to_have_count(2)
        page.unroute("**/api/**")
        expect(page.locator("#notices .banner:visible")).to_have_count(0)
        expect(page.locator("#saving")).to_have_text("Not saved")


def test_a_new_folder_is_shown_before_its_first_take(browser, root):
    with create(root) as writer:
        assert not (root / "meta/info.json").exists()
        with serving(root) as link, page_at(browser, link) as page:
            expect(page.locator("#empty")).to_be_visible()
            add(writer, range(3))
            writer.save_episode()
            until(lambda: page.locator(".row").count() == 1)


def test_the_repair_that_a_refusal_names_ends_the_refusal(browser, root):
    first, _, last = takes(root, 3)
    (root / Dataset(root)[1].entry.data).unlink()
    with serving(root) as link, page_at(browser, link) as page:
        open_episode(page, 1)
        press(page, "d")
        expect(page.locator("#error")).to_contain_text("--repair")
        command("check", root, "--repair")
        expect(page.locator("#error")).to_be_hidden()
        expect(page.locator(".row")).to_have_count(2)
        assert [episode.id for episode in Dataset(root)] == [first, last]

"""Texts that differ only in spaces, invisible characters or the encoding of accents are one task."""

import random
import shutil

import pytest

from recorder import Dataset
from recorder.capture.takes.schedule import gather_tasks
from recorder.dataset.edit.editor import editing
from recorder.errors import InputError
from recorder.meta.text_checks import check_task
from recorder.text import canonical
from tests.support import writing
from tests.support.bags import BagRig, write_rosbag2
from tests.support.command import run
from tests.support.editing import command, tasks_in
from tests.support.review import change, fetch, serving
from tests.support.scripted import ScriptedRig

PLAIN, STORED, PASTED = "pour caf\xe9", "pour\xa0cafe\u0301 \u2028", "\ufeffpour \u202fcaf\xe9\u200b"
JOINTS = dict.fromkeys(("observation.state", "action"), writing.JOINTS)


def write(root, *tasks, first=0, version=None):
    with writing.create(root, JOINTS, format=version) as writer:
        for number, task in enumerate(tasks, first):
            writing.add(writer, range(10 * number, 10 * number + 3), JOINTS, task=task)
            writer.save_episode()
    return root


def respell(root, old, new):
    """As another tool, or the last release, would have stored it."""
    for each in Dataset(root).layout.with_task_texts({old: new}):
        (root / each.path).write_bytes(each.data)
    return root


def tasks_of(root):
    """Of each episode, after a check that its rows and the list of tasks agree."""
    dataset, listed = Dataset(root), tasks_in(root)
    assert [[listed[int(e["task_index"][0])]] for e in dataset] == [e.tasks for e in dataset]
    assert sorted(listed.values()) == sorted({episode.task for episode in dataset})
    return [episode.task for episode in dataset]


@pytest.fixture(params=["v3.0", "v2.1"])
def old(request, tmp_path):
    return respell(write(tmp_path / "old", PLAIN, "other", "other", version=request.param), PLAIN, STORED)


@pytest.mark.parametrize(
    "text",
    [
        STORED,
        PASTED,
        " pour\t\u3000ca\xadf\xe9\r\n",
        "\u202apour\u2009caf\u2060\xe9\u200e",
        "po\u200cur cafe\u200d\u0301",
    ],
)
def test_what_does_not_change_the_meaning_goes(text):
    assert check_task(text) == PLAIN


@pytest.mark.parametrize(
    "text",
    [
        "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645",  # Persian
        "\u0d05\u0d35\u0d28\u0d4d\u200d \u0915\u094d\u200d\u0937",  # Malayalam and Hindi
        "\U0001f469\u200d\U0001f373 \u2764\ufe0f\u200d\U0001f525",  # emoji
        "Fill 2 m\xb2,\nthen \uff21",
    ],
)
def test_what_changes_the_meaning_stays(text):
    assert check_task(text) == text


def test_a_task_of_invisible_characters_is_empty():
    with pytest.raises(InputError, match="empty"):
        check_task("\u200b\xa0\ufeff\u200d")


def test_a_canonical_text_stays_as_it_is():
    rng = random.Random(0)
    for _ in range(3000):
        text = canonical("".join(rng.choices("ae \xa0\n\r\u0301\u200b\u200c\u200d\ufeff\u0645\U0001f469", k=8)))
        assert canonical(text) == text


def test_a_file_of_tasks_and_the_command_line_name_one_task(tmp_path):
    (file := tmp_path / "tasks.txt").write_text(f"\u200b\n{PASTED}\xa0|\xa05\u200b\n", encoding="utf-8")
    assert gather_tasks([STORED, PLAIN], file, []) == {PLAIN: 5}


def test_the_writer_stores_one_plain_task(tmp_path):
    assert tasks_of(write(tmp_path / "new", PASTED, STORED, PLAIN)) == [PLAIN] * 3


def test_a_stored_task_is_matched_and_keeps_its_text(old):
    write(old, PLAIN, first=3)
    command("relabel", old, 1, "--task", PASTED)
    command("discard", old, 3)
    command("restore", old, 0)
    assert tasks_of(old) == [STORED, STORED, "other", STORED]
    command("export", old, "--where", f"task = '{PASTED}'", "--output", old.with_name("out"))
    assert tasks_of(old.with_name("out")) == [STORED] * 3


def test_a_recorded_take_joins_the_stored_task(tmp_path):
    ScriptedRig().record(root := tmp_path / "recorded", 0.2, task=PLAIN)
    ScriptedRig().record(respell(root, PLAIN, STORED), 0.3, task=PLAIN)
    assert tasks_of(root) == [STORED] * 2 and Dataset(root)[1].record.measures.task == STORED


@pytest.mark.slow
def test_a_list_of_cuts_names_one_task(tmp_path):
    bag = write_rosbag2(tmp_path / "bag", BagRig().messages())
    (cuts := tmp_path / "cuts.csv").write_text(f"start,stop,task\n0.2,0.6,{PASTED}\n1,1.5,\u200b\n", encoding="utf-8")
    assert run("import", bag, "--cut-at", cuts, "--task", STORED, "--output", tmp_path / "imported").returncode == 0
    assert tasks_of(tmp_path / "imported") == [PLAIN] * 2


@pytest.mark.parametrize("how", ["--output", "--into"])
def test_a_merge_joins_the_spellings(how, old, tmp_path):
    new = write(tmp_path / "new", PLAIN, first=3)
    command("merge", new, old, how, both := tmp_path / "both")
    assert sorted(tasks_of(both)) == ["other", "other", PLAIN, PLAIN]
    command("merge", old, both, "--output", tmp_path / "again")  # one take now has two spellings
    assert sorted(tasks_of(tmp_path / "again")) == ["other", "other", STORED, STORED]


def test_two_stored_spellings_stay_until_they_are_joined(old):
    respell(old, "other", PLAIN)
    with editing(old) as editor:
        editor.apply(discard={editor.dataset[1].id: "operator"})
    command("export", old, "--output", old.with_name("out"))
    assert tasks_of(old) == tasks_of(old.with_name("out")) == [STORED, PLAIN]
    command("reshape", old, "--rename-task", PLAIN, PLAIN)
    assert tasks_of(old) == [PLAIN] * 2


def test_renaming_finds_the_stored_task(old, tmp_path):
    command("reshape", copy := shutil.copytree(old, tmp_path / "copy"), "--rename-task", "other", PASTED)
    command("reshape", old, "--rename-task", PASTED, "new\xa0name")
    assert tasks_of(copy) == [STORED] * 3 and tasks_of(old) == ["new name", "other", "other"]


def test_the_review_page_tidies_a_task_and_its_undo_does_not(old):
    name = Dataset(old)[0].id
    with serving(old) as link:
        assert change(link, "task", **{name: "new\xa0name"}).status == 200
        assert tasks_of(old)[0] == "new name"
        undo = {"kind": "task", "is_undo": True, "changes": {name: {"was": "new\xa0name", "value": STORED}}}
        assert fetch(link, "/api/edit", undo).status == 200
    assert tasks_of(old)[0] == STORED

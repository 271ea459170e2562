"""Other tools' files go into an export only if they cannot name a discarded take."""

import shutil

import pytest

from recorder import Dataset
from tests.support.editing import command, edit_json
from tests.support.exporting import discard_while_recording
from tests.support.reading import read_json
from tests.support.takes import (
    wait_in_the_review_page,
)


@pytest.mark.slow
def test_other_tools_notes_go_along_only_while_their_numbers_hold(a, out):
    files = {"notes.json": '{"0": "private"}', "scores.csv": "0,bad", "good.json": '{"list": [0, 2]}'}
    files["calibration.json"] = '{"front": {"matrix": [[1.5, 0], [0, 1]], "model": "pinhole"}}'
    for name, text in files.items():
        (a / "meta" / name).write_text(text)
    edit_json(a / "meta/info.json", remarks={"0": "private"}, lab="north")

    def carried(name, *options):
        printed = command("export", a, "--output", folder := out.with_name(name), *options)
        there = {name for name in files if (folder / "meta" / name).exists()}
        assert all(name in printed for name in files.keys() - there)
        return there | (read_json(folder / "meta/info.json").keys() & {"remarks", "lab"})

    assert carried("whole") == {*files, "remarks", "lab"}
    assert carried("some", "--episodes", "0-2") == {"calibration.json", "lab"}
    assert "meta/notes.json belongs to another tool" in command("discard", a, 0)
    assert carried("discarded") == {"calibration.json", "lab"}
    command("restore", a, 0)
    assert carried("renumbered") == {"calibration.json", "lab"}


DISCARDING = {
    "afterwards": lambda root: command("discard", root, 3),
    "while recording": lambda root: discard_while_recording(root, 4),
    "waiting": lambda root: wait_in_the_review_page(root, Dataset(root)[3].id, "operator"),
    "folder deleted": lambda root: (command("discard", root, 3), shutil.rmtree(root / "discarded")),
}


@pytest.mark.parametrize("how", DISCARDING)
def test_only_files_about_the_rig_go_along_once_anything_is_discarded(a, out, how):
    private = {
        "quality.json": '{"run_0": {"score": 0.5}, "run_3": {"score": 0.1}}',
        "ratings.json": '{"scores": [0.9, 0.8, 0.7, 0.1]}',
        "bare.json": "[0.9, 0.8, 0.7, 0.1]",
        "calibration_errors.json": '{"episode_3": 0.4}',
    }
    rig = {"calibration.json": '{"0": {"homing_offset": 12}}', "front_intrinsics.yaml": "fx: 600.5"}
    for name, text in (private | rig).items():
        (a / "meta" / name).write_text(text)
    edit_json(a / "meta/info.json", ratings=[0.9, 0.8, 0.7, 0.1], extrinsics=[0.5, 1.5])
    DISCARDING[how](a)
    printed = command("export", a, "--output", out)
    assert {name: path.read_text() for name in private | rig if (path := out / "meta" / name).exists()} == rig
    assert all(name in printed for name in private | rig)
    assert read_json(out / "meta/info.json").keys() & {"ratings", "extrinsics"} == {"extrinsics"}

"""A take exists once, and what a person has said of it holds in every copy that is made."""

import json
import re
import shutil
from dataclasses import replace

import av
import numpy as np
import pytest

from recorder import Dataset, RecorderError
from recorder.dataset.check.run import check
from recorder.meta.ledger.discards import DISCARDS
from recorder.meta.ledger.pending import PENDING
from recorder.meta.ledger.records import LEDGER
from recorder.training import Mixture
from tests.support import other_tool
from tests.support.editing import command, edit_json
from tests.support.reading import read_episodes, read_json, read_lines
from tests.support.takes import (
    ROWS,
    label,
    numbers_of,
    record,
    said,
    take_of,
    takes_in,
    wait_as_an_undo,
    wait_in_the_review_page,
)
from tests.support.writing import CAMERA, add, create, write


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return record(tmp_path_factory.mktemp("takes") / "four", range(4))


@pytest.fixture
def a(original, root):
    return shutil.copytree(original, root)


@pytest.fixture
def b(original, tmp_path):
    return shutil.copytree(original, tmp_path / "b")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def undated(root):
    lines = [{key: value for key, value in line.items() if key != "edited"} for line in read_lines(root / LEDGER)]
    (root / LEDGER).write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.mark.parametrize("order", [1, -1])
def test_a_merge_keeps_a_take_once_with_the_latest_of_each_label(a, b, out, order):
    ids = [episode.id for episode in Dataset(a)]
    record(b, [4])
    label(a, 0, success=False, note="first")
    label(b, 0, note="second")
    label(b, 1, success=True)
    label(a, 1, success=False)
    label(a, 1, success=None)
    command("relabel", a, 1, "--task", "early")
    command("relabel", b, 1, "--task", "late")
    command("discard", a, ids[2], ids[3])
    command("discard", b, ids[3])
    command("restore", b, ids[3])
    printed = command("merge", *[a, b][::order], "--output", out)
    assert "more than one copy of 4 takes" in printed and "kept in another: 2 takes" in printed
    merged = Dataset(out)
    assert sorted(takes_in(out)) == [0, 1, 3, 4] and said(out)[3] == said(a)[3]
    assert (merged[ids[0]].labels.success, merged[ids[0]].labels.note) == (False, "second")
    assert (merged[ids[1]].labels.success, merged[ids[1]].tasks) == (None, ["late"])
    command("merge", *[a, b][::order], "--output", every := out.with_name("all"), "--include", "all")
    assert sorted(takes_in(every)) == [0, 1, 2, 3, 4]


def test_undated_labels_are_joined_unless_they_clash(a, b, out):
    label(a, 0, success=True)
    command("discard", b, 1)
    label(b, 0, note="other")
    undated(a), undated(b), undated(b / "discarded")
    with pytest.raises(RecorderError, match=r"differ in their note.*'note 0'.*'other'.*recorder review"):
        command("merge", a, b, "--output", out)
    label(b, 0, note="settled")
    command("merge", b, a, "--output", out)
    assert takes_in(out) == [0, 2, 3]
    assert (Dataset(out)[0].labels.success, Dataset(out)[0].labels.note) == (True, "settled")


def test_another_tools_copy_is_known_by_its_rows_and_pictures(a, out, tmp_path):
    theirs = other_tool.foreign_copy(a, tmp_path / "theirs")

    def edited(episodes):
        replayed = type(episodes[0])(
            episodes[0].rows, episodes[0].showing(numbers_of(8)).video, episodes[0].listed, None
        )
        return [episodes[2].encoded_again(), episodes[1], replayed, episodes[3].showing(numbers_of(9))]

    other_tool.change(theirs, edited)
    assert "more than one copy of 2 takes" in command("merge", theirs, a, "--output", out)
    assert takes_in(out) == [2, 1, 8, 9, 0, 3] and said(a).items() <= said(out).items()


def test_different_takes_with_one_derived_id_are_both_kept(a, out, tmp_path):
    one, two = (other_tool.foreign_copy(a, tmp_path / name) for name in ("one", "two"))
    other_tool.reorder(one, [1])
    other_tool.change(
        two, lambda episodes: [type(episodes[1])(episodes[1].rows, episodes[2].video, episodes[1].listed, None)]
    )
    assert Dataset(one)[0].id == Dataset(two)[0].id
    command("merge", one, two, "--output", out)
    assert list(said(out)) == [1, 2]


def test_a_shortened_copy_is_the_same_take(a, b, out):
    label(a, 1, subtasks=[{"start": 0, "end": ROWS, "name": "all of it"}], success=True)
    other_tool.change_one(b, 1, lambda each: each.only(range(8)))
    command("merge", a, b, "--output", out)
    merged = Dataset(out)[1]
    assert said(out) == said(a) and (len(merged), merged.labels.success, merged.labels.subtasks) == (8, True, [])


def test_the_loader_never_validates_on_a_copy_of_a_training_take(a, tmp_path):
    theirs = other_tool.foreign_copy(a, tmp_path / "theirs")
    other_tool.reorder(theirs, [0, 1, 2, 3, 0, 1])
    for share in (0.3, 0.5, 0.7):
        groups = {"arm": {"a": {"path": a}, "theirs": {"path": theirs}}}
        mixture = Mixture({"data_groups": groups}, validation_share=share, normalization_type="none", image_size=8)
        train, held = (
            {int(each[n]["state"][0]) // 64 for n in range(0, len(each), ROWS)}
            for each in (mixture.train, mixture.validation)
        )
        assert not train & held and train | held == {0, 1, 2, 3}


@pytest.mark.parametrize("wait", [wait_in_the_review_page, wait_as_an_undo])
def test_a_discard_that_waits_holds_everywhere(a, b, out, wait):
    name = Dataset(a)[1].id
    wait(a, name, "operator")
    assert [take_of(episode) for episode in Dataset(a).kept] == [0, 2, 3]
    assert len(Mixture(a, validation_share=0).train) == 3 * ROWS
    assert "1 verdict not applied" in command("info", a)
    assert "1 verdict not applied" in command("export", a, "--output", out)
    command("merge", b, a, "--output", merged := out.with_name("merged"))
    assert takes_in(out) == takes_in(merged) == [0, 2, 3]
    command("discard", a, name)
    command("restore", a, name)
    assert len(Dataset(a).kept) == 4


@pytest.mark.parametrize("wait", [wait_in_the_review_page, wait_as_an_undo])
def test_a_restore_that_waits_holds_too(a, out, wait):
    command("discard", a, name := Dataset(a)[1].id)
    wait(a, name, None)
    command("export", a, "--output", out)
    assert takes_in(out) == [0, 2, 3, 1]


def test_a_waiting_discard_follows_another_tools_take_when_that_moves(a, tmp_path):
    theirs = other_tool.foreign_copy(a, tmp_path / "theirs")
    wait_in_the_review_page(theirs, Dataset(theirs)[1].id, "operator")
    other_tool.reorder(theirs, [1, 0, 2, 3])
    assert [take_of(episode) for episode in Dataset(theirs).kept] == [0, 2, 3]


def test_a_damaged_list_of_discards_stops_an_export(a, out):
    (a / PENDING).write_text('{"t1": "opera')
    with pytest.raises(RecorderError, match=r"pending\.json is damaged"):
        command("export", a, "--output", out)


def test_no_outcome_is_not_written_as_a_failure(a, out):
    label(a, 0, success=True)
    label(a, 1, success=False)
    assert "No outcome is marked for 2 episodes" in command("export", a, "--output", out, "--labels")
    success, failure, *unknown = (episode["next.success"] for episode in read_episodes(out))
    assert success.tolist() == [0] * (ROWS - 1) + [1] and not failure.any() and np.isnan(unknown).all()
    assert check(out).findings == []
    command("export", a, "--output", marked := out.with_name("marked"), "--labels", "--episodes", "0-1")
    assert read_episodes(marked)[0]["next.success"].dtype == bool
    label(out, 2, success=True)
    command("export", out, "--output", again := out.with_name("again"), "--labels")
    assert np.array_equal(
        [episode["next.success"][-1] for episode in Dataset(again)], [1, 0, 1, np.nan], equal_nan=True
    )


@pytest.mark.parametrize("typed", ["0:2", [0, 1]])
def test_a_held_out_episode_never_joins_the_train_split(a, out, typed):
    def trained(root):
        splits = read_json(root / "meta/info.json")["splits"]["train"]
        ranges = (
            [range(*map(int, each.split(":"))) for each in splits.split(",")] if isinstance(splits, str) else [splits]
        )
        return sorted(takes_in(root)[number] for each in ranges for number in each)

    edit_json(a / "meta/info.json", splits={"train": typed})
    ids = [episode.id for episode in Dataset(a)]
    for step in (
        lambda: record(a, [4]),
        lambda: command("relabel", a, 0, "--task", "x"),
        lambda: (command("discard", a, ids[0], ids[2]), command("restore", a, ids[2], ids[0])),
    ):
        step()
        assert trained(a) == [0, 1]
    command("export", a, "--output", out, "--format", "v2.1")
    assert trained(out) == [0, 1]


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


def middle(fill):
    def damage(video):
        start, end = video.index(b"mdat") + 4, video.index(b"moov") - 4
        return video[: (start + end) // 2] + fill * (end - (start + end) // 2) + video[end:]

    return damage


BROKEN = {
    "cut short": lambda video: video[: len(video) // 2],
    "empty": lambda video: b"",
    "zeros inside": middle(b"\0"),
    "junk inside": middle(b"\xa5"),
    "too few frames": lambda video: other_tool.encoded([np.zeros((64, 96, 3), np.uint8)] * 5),
}


@pytest.mark.parametrize("damage", BROKEN)
def test_a_broken_video_is_not_exported(a, out, damage):
    path = other_tool.files_of(a, 2)[1]
    path.write_bytes(BROKEN[damage](path.read_bytes()))
    with pytest.raises(RecorderError, match=r"file-002\.mp4.*--repair"):
        command("export", a, "--output", out, "--link")
    assert not out.exists()
    command("export", a, "--output", out, "--episodes", "0,1,3")


def test_one_changed_bit_in_a_recorded_video_is_found(root, out):
    features = {CAMERA: {"dtype": "video", "shape": (240, 320, 3)}}
    write(root, range(300), features=features)
    video = bytearray((path := next(root.rglob("*.mp4"))).read_bytes())
    video[len(video) // 2] ^= 1
    path.write_bytes(video)
    with pytest.raises(RecorderError, match="checksum"):
        command("export", root, "--output", out)


def test_every_v21_result_has_times_that_find_their_own_picture(a, out, tmp_path):
    write(recorded := tmp_path / "recorded", range(90), format="v2.1")
    command("merge", a, recorded, "--output", out, "--format", "v2.1")
    command("discard", out, 0)
    for episode in (*read_episodes(recorded), *read_episodes(out), *read_episodes(out / "discarded")):
        assert episode["timestamp"].tolist() == [row / 30 for row in range(len(episode))]
    command("export", out, "--output", new := tmp_path / "new", "--format", "v3.0")
    assert Dataset(new).features["timestamp"].dtype == "float32" == Dataset(new)[0]["timestamp"].dtype


def exported(root, name, *options):
    command("export", root, "--output", folder := root.with_name(name), *options)
    return folder


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("how", ["applied", "waiting", "folder deleted"])
def test_an_older_copy_does_not_bring_back_a_take_that_an_export_left_behind(a, b, out, order, how):
    name = Dataset(a)[1].id
    wait_in_the_review_page(a, name, "operator") if how == "waiting" else command("discard", a, name)
    if how == "folder deleted":
        shutil.rmtree(a / "discarded")
    shared = exported(exported(a, "first", "--format", "v2.1"), "second", "--format", "v3.0")
    assert "has discarded 1 take since" in command("merge", *[shared, b][::order], "--output", out)
    assert takes_in(out) == [0, 2, 3]
    command("merge", b, out, "--output", again := out.with_name("again"))
    assert takes_in(again) == [0, 2, 3]


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_restore_wins_over_a_discard_that_an_export_carries(a, b, out, order):
    command("discard", a, name := Dataset(a)[1].id)
    shared = exported(a, "shared")
    command("restore", a, name)
    command("merge", *[shared, exported(a, "restored")][::order], "--output", out)
    assert said(out) == said(b) and len(Dataset(out)) == 4
    assert not (a / DISCARDS).exists() and not (out / DISCARDS).exists()


def test_an_earlier_restore_loses_to_a_discard_that_an_export_carries(a, b, out):
    command("discard", b, name := Dataset(b)[1].id)
    command("restore", b, name)
    command("discard", a, name)
    command("merge", b, exported(a, "shared"), "--output", out)
    assert takes_in(out) == [0, 2, 3]


def test_a_take_that_was_only_not_chosen_does_not_count_as_discarded(a, b, out):
    command("merge", exported(a, "some", "--episodes", "0,2"), b, "--output", out)
    assert takes_in(out) == [0, 2, 1, 3]


def test_a_discard_of_another_tools_take_is_carried_too(a, out, tmp_path):
    one, two = (other_tool.foreign_copy(a, tmp_path / name) for name in ("one", "two"))
    command("discard", one, 1)
    command("merge", two, exported(one, "shared"), "--output", out)
    assert takes_in(out) == [0, 2, 3]


def test_a_damaged_list_of_discards_stops_a_merge(a, b, out):
    command("discard", a, 1)
    ((shared := exported(a, "shared")) / DISCARDS).write_text("{")
    with pytest.raises(RecorderError, match=r"discards\.json is damaged"):
        command("merge", b, shared, "--output", out)
    assert not out.exists()


def test_the_list_of_discards_holds_no_text_of_the_take(a):
    command("relabel", a, name := Dataset(a)[1].id, "--task", "a private task")
    command("discard", a, name)
    shared = exported(a, "shared")
    ((digest, discard),) = read_json(shared / DISCARDS).items()
    assert discard.keys() == {"rows", "at"} and re.fullmatch("[0-9a-f]+", digest + discard["rows"])
    everything = b"".join(path.read_bytes() for path in shared.rglob("*") if path.is_file())
    assert [text for text in (name, "a private task", "note 1", "op 1") if text.encode() in everything] == []


def discard_while_recording(root, take):
    with create(root) as writer:
        add(writer, numbers_of(take))
        writer.save_episode_as_discarded()
    return Dataset(root).discarded[0].id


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


@pytest.mark.parametrize("order", [1, -1])
def test_another_tools_trimmed_copy_is_the_same_take_and_a_trimmed_replay_is_not(a, out, tmp_path, order):
    def trimmed(episodes):
        replay = replace(episodes[3], video=episodes[3].showing(numbers_of(8)).video)
        return [each.only(range(3, 10)) for each in (episodes[2], episodes[1], replay)]

    other_tool.change(theirs := other_tool.foreign_copy(a, tmp_path / "theirs"), trimmed)
    command("discard", a, 2)
    assert "more than one copy of 2 takes" in command("merge", *[a, theirs][::order], "--output", out)
    assert sorted(takes_in(out)) == [0, 1, 3, 8] and said(out)[1] == said(a)[1]


def test_zeros_inside_one_frame_of_another_tools_video_stop_an_export(a, out, tmp_path):
    theirs = other_tool.foreign_copy(a, tmp_path / "theirs")
    noise = np.random.default_rng(0).integers(0, 256, (ROWS, 64, 96, 3), np.uint8)
    (path := other_tool.files_of(theirs, 2)[1]).write_bytes(other_tool.encoded(noise))
    exported(theirs, "sound")
    with av.open(str(path)) as video:
        middle_of_a_frame = [packet.pos + packet.size // 2 for packet in video.demux() if packet.size][5]
    with path.open("r+b") as file:
        file.seek(middle_of_a_frame)
        file.write(bytes(64))
    with pytest.raises(RecorderError, match=r"file-002\.mp4.*zeros"):
        command("export", theirs, "--output", out)
    assert not out.exists()


def outcomes(root):
    return [None if np.isnan(values := e["next.success"]).all() else values.sum() for e in read_episodes(root)]


def test_an_export_of_an_export_does_not_turn_no_outcome_into_a_failure(a):
    label(a, 0, success=True)
    label(a, 1, success=False)
    assert outcomes(exported(exported(a, "once", "--labels"), "twice", "--labels")) == [1, 0, None, None]
    marked = exported(a, "marked", "--labels", "--episodes", "0-1")
    label(marked, 0, success=None)
    assert outcomes(exported(marked, "cleared", "--labels")) == [None, 0]


def test_false_in_an_older_export_is_no_outcome_unless_a_label_says_so(a):
    for number in range(4):
        label(a, number, success=number == 0)
    older = exported(a, "older", "--labels")
    header, *records = read_lines(older / LEDGER)
    for each in records[2:]:
        del each["labels"]["success"], each["edited"]["success"]
    (older / LEDGER).write_text("".join(json.dumps(line) + "\n" for line in (header, *records)))
    assert outcomes(older) == [1, 0, 0, 0] and outcomes(exported(older, "again", "--labels")) == [1, 0, None, None]


@pytest.mark.parametrize("order", [1, -1])
def test_outcomes_in_bool_and_in_float32_are_merged(a, out, order):
    for number, success in enumerate((True, False, True)):
        label(a, number, success=success)
    halves = [exported(a, name, "--labels", "--episodes", name) for name in ("0-1", "2-3")]
    assert [Dataset(half).features["next.success"].dtype for half in halves] == ["bool", "float32"]
    command("merge", *halves[::order], "--output", out)
    assert dict(zip(takes_in(out), outcomes(out), strict=True)) == {0: 1, 1: 0, 2: 1, 3: None}
    assert Dataset(out).features["next.success"].dtype == "float32" and check(out).findings == []


@pytest.mark.parametrize(("before", "after"), [("0:2", "0:2"), ("0:4", "0:5")])
def test_a_take_discarded_while_recording_is_restored_as_a_new_one_would_be_added(a, before, after):
    edit_json(a / "meta/info.json", splits={"train": before})
    command("restore", a, discard_while_recording(a, 4))
    assert takes_in(a) == [0, 1, 2, 3, 4] and read_json(a / "meta/info.json")["splits"] == {"train": after}

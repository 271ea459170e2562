"""`export --shift` pairs each row with another frame, and changes no image."""

import av
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.main import cli
from recorder import Dataset, RecorderError, export_dataset
from recorder.dataset.check.run import check
from recorder.dataset.edit.editor import editing
from tests.support import writing
from tests.support.editing import B_FRAMES, annotate, command, contents, record, shared_files, with_stills
from tests.support.faults import edit_features, edit_tables, with_column
from tests.support.raw import files_with_raw, plant_raw
from tests.support.reading import read_episodes, read_json
from tests.support.writing import CAMERA, FEATURES

WRIST = "observation.images.wrist"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def assert_shifted(source, result, frames):
    """`frames` has each camera's shift. Compares the exact pixels, by the independent reader."""
    first, last = -min(0, *frames.values()), max(0, *frames.values())
    for before, after in zip(contents(source), contents(result), strict=True):
        length = len(before["action"])
        for key in ("action", "observation.state", *frames):
            shift = frames.get(key, 0)
            assert after[key] == before[key][first + shift : length - last + shift], key
    assert [finding for finding in check(result, deep=True).findings if finding.code != "take"] == []


@pytest.fixture(scope="module")
def two_cameras(tmp_path_factory):
    root = tmp_path_factory.mktemp("shift") / "source"
    writing.write(root, range(31), range(50, 78), features=FEATURES | {WRIST: FEATURES[CAMERA]})
    return root


@pytest.mark.slow
@settings(max_examples=10)
@given(st.integers(-8, 8).filter(bool), st.integers(-8, 8), st.sampled_from(["v2.1", "v3.0"]))
def test_row_i_gets_frame_i_plus_the_shift(two_cameras, tmp_path_factory, front, wrist, version):
    lags = {name: frames * 1000 / 30 + 9 for name, frames in {"front": front, WRIST: wrist}.items() if frames}
    export_dataset(two_cameras, out := tmp_path_factory.mktemp("shifted") / "out", shift=lags, format=version)
    assert_shifted(two_cameras, out, {CAMERA: front, WRIST: wrist})


def packets(root):
    found = []
    for path in sorted(root.glob("videos/**/*.mp4")):
        with av.open(path) as video:
            found += [bytes(packet) for packet in video.demux(video=0) if packet.size]
    return found


@pytest.mark.slow
@pytest.mark.parametrize("encoder", B_FRAMES)
@pytest.mark.parametrize("frames", [3, -2])
def test_a_shared_video_with_b_frames_is_encoded_again_only_at_the_cuts(root, out, version, encoder, frames):
    shared_files(root, encoder, lengths=(32, 29))
    export_dataset(root, out, shift={"front": frames * 1000 / 30}, format=version)
    assert_shifted(root, out, {CAMERA: frames})
    if encoder != "libx265":
        assert len({*packets(out)} - {*packets(root)}) < 2 * 8


def test_a_shifted_dataset_can_be_shifted_again(two_cameras, out):
    export_dataset(two_cameras, once := out.with_name("once"), shift={"front": 33})
    export_dataset(once, out, shift={"front": 67})
    assert_shifted(two_cameras, out, {CAMERA: 3, WRIST: 0})
    assert len({*packets(out)} - {*packets(two_cameras)}) == 2 * 3


def test_images_in_the_rows_are_shifted(root, out, version):
    command("export", with_stills(root, version), "--output", out, "--shift", "front=33")
    shown = [[Dataset(each)[1].frame("front", row) for row in range(len(Dataset(each)[1]))] for each in (root, out)]
    assert np.array_equal(shown[0][1:], shown[1])


def test_columns_labels_and_statistics_follow(root, out, version):
    writing.write(root, range(20), format=version)
    rows = np.arange(20)
    added = {"capture.front.time_ns": 10**18 + rows, "capture.front.stale": np.int32(rows == 5)}
    added |= {"capture.arm.time_ns": rows, "next.done": rows == 19, "is_first": rows == 0}
    for key, values in added.items():
        edit_tables(root, lambda table, key=key, values=values: with_column(table, key, values))
        edit_features(root, **{key: {"dtype": values.dtype.name, "shape": [1]}})
    with editing(root) as editor:
        labels = {
            "success": True,
            "subtasks": [{"start": 0, "end": 9, "name": "a"}, {"start": 9, "end": 20, "name": "b"}],
        }
        editor.amend({editor.dataset[0].id: {"labels": labels}})
    plant_raw(root)
    said = command("export", root, "--output", out, "--shift", "front=-75", "--labels")
    assert "front: -75 ms rounds to 2 frames, so each row gets the image from 66.7 ms earlier" in said
    assert "That leaves -8.3 ms" in said and "2 rows that would lack an image: the first 2 of each" in said
    episode = Dataset(out)[0]
    assert episode["capture.front.time_ns"].tolist() == (10**18 + rows[:18]).tolist()
    assert episode["capture.arm.time_ns"].tolist() == rows[2:].tolist()
    marked = {"capture.front.stale": [5], "next.done": [17], "next.success": [17], "is_first": [0]}
    assert {key: np.flatnonzero(episode[key]).tolist() for key in marked} == marked
    assert [(span.start, span.end) for span in episode.labels.subtasks] == [(0, 7), (7, 18)]
    assert read_json(out / "meta/stats.json")["observation.state"]["min"] == [8] * 3
    assert episode.id == Dataset(root)[0].id and not episode.record.raw and not files_with_raw(out)


def test_scores_follow_their_rows(root, out, version):
    command("export", annotate(record(root, range(2), version)), "--output", out, "--shift", "front=-33")
    assert check(out).sound and not [finding for finding in check(out).findings if finding.code == "scores"]


def test_a_shift_cuts_no_row_that_a_trim_leaves_a_frame_for(root, out):
    writing.write(root, range(30))
    with editing(root) as editor:
        idle, marks = [{"start": 0, "end": 6}, {"start": 24, "end": 30}], [{"start": 10, "end": 12}]
        editor.amend({editor.dataset[0].id: {"labels": {"interventions": marks, "auto": {"quality": 1, "idle": idle}}}})
    command("export", root, "--output", out, "--trim-idle", "--shift", "front=100")
    assert list(read_episodes(out)[0].shown()) == list(range(9, 27))
    assert [(span.start, span.end) for span in Dataset(out)[0].labels.interventions] == [(4, 6)]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"shift": {"front": 16}}, "rounds to no frame: at 30 fps, a frame is 33.3 ms"),
        ({"shift": {"fornt": 70}}, "has no camera 'fornt'"),
        ({"shift": {"front": 70}, "raw": True}, "do not go together"),
        ({"shift": {"front": 70, CAMERA: 70}}, "two shifts"),
        ({"shift": {"front": float("nan")}}, "must be a number"),
        ({"shift": {"front": 600, "wrist": -333}}, "none of the 28 rows of episode 1"),
        ({"shift": {"front": 1e300}}, "none of the 31 rows"),
        ({"format": "v4"}, "not a format"),
    ],
)
def test_a_wrong_request_writes_nothing(two_cameras, out, options, error):
    with pytest.raises(RecorderError, match=error):
        export_dataset(two_cameras, out, **options)
    assert not list(out.parent.iterdir())


@pytest.mark.parametrize("typed", [["front"], ["=70"], ["front=70ms"], ["front=70", "front=99"]])
def test_a_mistyped_shift_is_a_usage_error(two_cameras, out, typed):
    arguments = ["export", str(two_cameras), "--output", str(out), *(f"--shift={each}" for each in typed)]
    assert CliRunner().invoke(cli, arguments).exit_code == 2

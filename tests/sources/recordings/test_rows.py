"""The readers of HDF5 files and xr_teleoperate's folders, and the profiles that the probe makes of them."""

import io
import json
import os
import random
import re
import subprocess
import sys
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder.errors import InputError
from recorder.meta.profile.setup import RecordingSetup
from recorder.sources.fields import MalformedError
from recorder.sources.reader import SourceReader
from recorder.sources.recordings.rows import json_rows
from recorder.sources.recordings.search import find_recordings
from tests.support.pictures import SIZE, has_true_colours, number_on
from tests.support.row_files import ROWS, aloha, depths_mm, guessed, h5py, libero, robomimic, unitree, values

EVERY = list(range(ROWS))


def only(path, rate=None):
    (recording,) = find_recordings([path], rate)
    return recording


def read(recording, profile):
    """By camera or feature, its image or values in each row that has them."""
    readers = {name: SourceReader(profile, name) for name in profile.sources}
    found, first_ns = defaultdict(dict), None
    for source, frames, time_ns in recording.messages(profile.sources):
        first_ns = first_ns or time_ns
        reader, row = readers[source], round((time_ns - first_ns) * profile.fps / 1e9)
        fields = reader.unpack(frames)
        for camera in reader.cameras:
            found[camera][row] = reader.image(fields, camera)[0]
        try:
            for (key, _), part in reader.parts(fields).items():
                found[key].setdefault(row, []).extend(part)
        except MalformedError:
            continue
    return found


def numbers_on(images, plus=0):
    """Checks that each row has its own picture, and returns those rows."""
    assert all(number_on(image.rgb()) == row + plus and has_true_colours(image.rgb()) for row, image in images.items())
    return list(images)


def names_of(profile, key):
    sizes = dict.fromkeys(profile.cameras, SIZE)
    return list(RecordingSetup(profile=profile, sizes=sizes).dataset_schema().features[key].names)


def reasons(recording):
    return {found.name: found.left_out for found in recording.sources() if found.left_out}


@pytest.mark.parametrize("form", ["raw", "gzip", "channels first", "padded", "strings", "any length"])
def test_aloha_in_each_form_of_image(tmp_path, form):
    path = aloha(tmp_path / "episode_0.hdf5", form)
    profile, recording = guessed(path, 50), only(path)
    rows = read(recording, profile)
    assert profile.fps == 50 and not recording.damage
    assert numbers_on(rows["cam_high"]) == numbers_on(rows["cam_left_wrist"], 100) == EVERY
    for number, key in enumerate(("observation.state", "action", "observation.velocity", "observation.effort")):
        assert list(rows[key].values()) == values(14, plus=1000 * number).tolist()
        assert names_of(profile, key)[5:8] == ["left_wrist_rotate", "left_gripper", "right_waist"]
    assert list(rows["action.base"].values()) == values(2).tolist()


def test_a_fork_with_one_arm_depth_a_task_and_times_of_its_own(tmp_path):
    path = aloha(tmp_path / "a.h5", size=7, fps=28, success=False)
    with h5py.File(path, "a") as root:
        root["observations/images_depth/cam_high"] = depths_mm()
        root["observations/images_depth/cam_low"] = depths_mm().astype(float)
        root["observations/timestamp"] = 1000 + np.arange(ROWS) / 28
        root["observations/force"] = values(6, 10 * ROWS)
        root["language_raw"] = ["fold the towel"]
    profile, recording = guessed(path), only(path)
    assert (profile.fps, recording.task(), recording.succeeded()) == (28, "fold the towel", False)
    assert names_of(profile, "action") == [f"joints_{n}" for n in range(7)] and not profile.sources["robot"].time_field
    assert np.array_equal([each.values() for each in read(recording, profile)["cam_high_depth"].values()], depths_mm())
    assert reasons(recording) == {
        "observations/force": "it has 240 rows, not 24",
        "observations/images_depth/cam_low": "it is depth in a unit that the file does not give",
    }


@pytest.mark.parametrize(
    ("stored", "given", "outcome"),
    [
        (None, None, "--rate HZ"),
        ("fast", None, "--rate HZ"),
        (30, 50, "has 30 rows a second, not 50"),
        (12.5, None, "--rate 12 or --rate 13"),
        (12.5, 13, 13),
        (29.97, None, 30),
        (3, None, 3),
    ],
)
def test_the_rate_is_never_guessed(tmp_path, stored, given, outcome):
    path = aloha(tmp_path / "a.hdf5", **{"fps": stored} if stored else {})
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            guessed(path, given)
    else:
        profile = guessed(path, given)
        assert profile.fps == outcome and numbers_on(read(only(path), profile)["cam_high"]) == EVERY


def test_a_profile_for_14_joints_takes_nothing_from_16(tmp_path):
    profile = guessed(aloha(tmp_path / "a.hdf5"), 50)
    message = next(only(aloha(tmp_path / "b.hdf5", size=16)).messages(profile.sources))
    reader = SourceReader(profile, message.source)
    with pytest.raises(MalformedError, match="has 16 values"):
        reader.check(reader.unpack(message.frames))


def test_robomimic_has_many_demonstrations(tmp_path):
    path = robomimic(tmp_path / "image.hdf5", [ROWS, 9, 2, 2, 2, 1])
    recordings, profile = find_recordings([tmp_path]), guessed(path)
    assert [each.part for each in recordings] == [f"demo_{n}" for n in range(0, 12, 2)]
    assert (profile.fps, recordings[0].task(), list(profile.cameras)) == (
        20,
        "Lift",
        ["agentview_image", "agentview_depth"],
    )
    assert list(profile.features["observation.state"].parts) == [
        "robot0_eef_pos",
        "robot0_eef_quat",
        "robot0_gripper_qpos",
    ]
    assert names_of(profile, "action") == ["x", "y", "z", "rx", "ry", "rz", "gripper"]
    assert "observation.environment_state" not in profile.features
    rows = read(recordings[1], profile)
    assert numbers_on(rows["agentview_image"], 100) == list(range(9))
    assert np.array_equal([each.values() for each in rows["agentview_depth"].values()], depths_mm(9))
    assert list(rows["action"].values()) == values(7, 9, 100).tolist()
    assert (rows["next.reward"][8], rows["next.done"][7], rows["next.done"][8]) == ([2], [0], [1])


def test_without_cameras_the_objects_are_a_feature(tmp_path):
    path = robomimic(tmp_path / "low_dim.hdf5", [ROWS], cameras=False)
    with h5py.File(path, "a") as root:  # as Isaac Lab and RoboCasa describe theirs
        root["data"].attrs["env_args"] = json.dumps({"env_name": "", "sim_args": {"dt": 1 / 120, "decimation": 2}})
        root["data/demo_0"].attrs.update(success=True, ep_meta=json.dumps({"lang": "close the door"}))
    profile, recording = guessed(path), only(path)
    assert (profile.fps, recording.task(), recording.succeeded()) == (60, "close the door", True)
    assert list(read(recording, profile)["observation.environment_state"].values()) == values(10).tolist()


@pytest.mark.parametrize("convention", ["opengl", "opencv", None])
def test_libero_is_upright_and_not_mirrored(tmp_path, convention):
    path = libero(tmp_path / "demo.hdf5", convention)
    profile, recording = guessed(path, None if convention else 20), only(path)
    assert numbers_on(read(recording, profile)["agentview_rgb"]) == EVERY and list(profile.cameras) == ["agentview_rgb"]
    assert list(profile.features["observation.state"].parts) == ["ee_pos", "ee_ori", "gripper_states"]
    assert recording.task() == ("open the drawer" if convention else None)


@pytest.mark.parametrize("form", ["raw", "padded"])
def test_a_cut_file_gives_what_is_left_and_makes_nothing_up(tmp_path, form):
    path = aloha(tmp_path / "a.hdf5", form)
    profile = guessed(path, 50)
    with h5py.File(path) as root:
        end = root["observations/images/cam_left_wrist"].id.get_chunk_info(15).byte_offset + 9
    os.truncate(path, end)
    rows = read(recording := only(path), profile)
    assert numbers_on(rows["cam_high"]) == list(rows["action"]) == EVERY
    assert numbers_on(rows["cam_left_wrist"], 100) == EVERY[:15]
    assert recording.damage == ["observations/images/cam_left_wrist cannot be read (9 rows, from row 15)"]


def test_a_file_cut_anywhere_is_read_truly_or_refused(tmp_path):
    path = robomimic(tmp_path / "a.hdf5", [5] * 12)
    profile, whole, seen = guessed(path), 0, 0
    for size in sorted(random.Random(0).sample(range(path.stat().st_size), 4), reverse=True) + [900, 0]:  # noqa: RUF005
        os.truncate(path, size)
        for recording in find_recordings([path]):
            seen += 1
            try:
                rows = read(recording, profile)
            except InputError:
                continue
            shown = numbers_on(rows["agentview_image"], 50 * int(recording.part[5:]))
            assert recording.damage or len(shown) == len(rows["action"]) == len(rows["agentview_depth"]) == 5
            whole += not recording.damage
    assert 0 < whole < seen


def test_a_hole_among_images_of_any_length_loses_only_some(tmp_path):
    path = aloha(tmp_path / "a.hdf5", "any length")
    profile, content = guessed(path, 50), bytearray(path.read_bytes())
    heap = content.rindex(b"GCOL") + 16
    content[heap : heap + 512] = bytes(512)
    path.write_bytes(content)
    rows = read(recording := only(path), profile)
    assert numbers_on(rows["cam_high"]) == EVERY and 0 < len(numbers_on(rows["cam_left_wrist"], 100)) < ROWS
    assert "cam_left_wrist cannot be read" in recording.damage[0]


def test_a_file_that_is_being_written_is_refused(tmp_path):
    with h5py.File(aloha(tmp_path / "a.hdf5"), "a"), pytest.raises(InputError, match="open for writing"):
        only(tmp_path).sources()


def test_a_program_may_end_in_the_middle_of_a_file(tmp_path):
    code = (
        "import sys, pathlib; from recorder.sources.recordings.rows.hdf5_file import open_hdf5;"
        "sys.held = open_hdf5(pathlib.Path(sys.argv[1])); sys.array = sys.held.__enter__()['action']"
    )
    subprocess.run([sys.executable, "-c", code, aloha(tmp_path / "a.hdf5")], check=True)


def test_rows_that_were_never_written_are_not_black_pictures(tmp_path):
    path = aloha(tmp_path / "a.hdf5", "raw")
    with h5py.File(path, "a") as root:
        images = root.pop("observations/images/cam_high")
        root.create_dataset("observations/images/cam_high", images.shape, "u1", chunks=images.chunks)[:20] = images[:20]
    recording = only(path)
    assert numbers_on(read(recording, guessed(path, 50))["cam_high"]) == EVERY[:20]
    assert recording.damage == ["observations/images/cam_high ends early (4 rows, from row 20)"]


def test_no_other_file_and_no_oversized_array_is_read(tmp_path):
    path, other = aloha(tmp_path / "a.hdf5"), str(aloha(tmp_path / "other.hdf5"))
    with h5py.File(path, "a") as root:
        root["linked"], root["soft"] = h5py.ExternalLink(other, "/action"), h5py.SoftLink("/linked")
        root.create_dataset("outside", (ROWS, 4), "u1", external=[(other, 0, 4 * ROWS)])
        layout = h5py.VirtualLayout((ROWS, 14), "f4")
        layout[:] = h5py.VirtualSource(other, "action", (ROWS, 14))
        root.create_virtual_dataset("virtual", layout)
        root.create_dataset("huge", (ROWS, 8000, 8000, 3), "u1", chunks=(1, 8, 8, 3))[0, 0, 0] = 1
        root.create_dataset("empty", (10**12, 14), "f4", chunks=(8, 14))
        root.create_dataset("blosc", (ROWS, 2), "f4", compression=32001, allow_unknown_filter=True)
        root["cloud"] = np.zeros((ROWS, 2048, 3), "f4")
    recording, said = only(path, 50), {"linked": "link", "soft": "link", "outside": "another file"}
    said |= {
        "virtual": "another file",
        "huge": "over 64 MiB",
        "empty": "never written",
        "blosc": "32001",
        "cloud": "4096",
    }
    assert all(text in reasons(recording)[name] for name, text in said.items())
    profile = guessed(path, 50)
    assert (
        SourceReader(profile, "robot").unpack(next(recording.messages(profile.sources)).frames).keys().isdisjoint(said)
    )


@pytest.mark.parametrize(
    ("content", "said"), [(b"", "damaged"), (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull")]
)
def test_a_ruined_file_is_named(tmp_path, content, said):
    (tmp_path / "a.hdf5").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.hdf5.*{said}"):
        only(tmp_path).sources()


@pytest.mark.slow
def test_memory_does_not_grow_with_the_file(tmp_path):
    peaks = []
    for rows in (250, 1000):
        path = aloha(tmp_path / f"{rows}.hdf5", "raw", rows)
        sources = guessed(path, 50).sources
        tracemalloc.start()
        assert sum(1 for _ in only(path).messages(sources)) == 3 * rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_unitree(tmp_path):
    folder = unitree(tmp_path / "task/episode_0001", sound=True)
    profile, recording = guessed(tmp_path), only(tmp_path)
    rows = read(recording, profile)
    assert (profile.fps, recording.task(), recording.damage) == (30, "stack the cups", [])
    assert numbers_on(rows["color_0"]) == numbers_on(rows["color_1"], 100) == EVERY
    assert np.array_equal([each.values() for each in rows["depth_0"].values()], depths_mm())
    assert list(rows["action"].values()) == values(28, plus=1000).tolist()
    names = names_of(profile, "observation.state")
    assert [names[n] for n in (3, 7, 17, 24)] == [
        "left_elbow",
        "right_shoulder_pitch",
        "left_middle_0",
        "right_index_0",
    ]
    assert profile.features["observation.audio"].window and only(folder / "data.json").files() == recording.files()


def test_the_writers_own_defaults_are_no_task_and_no_depth(tmp_path):
    recording = only(unitree(tmp_path, 3, "Pick up the red cup on the table.", depth=".jpg"))
    assert recording.task() is None and "8-bit" in reasons(recording)["depth_0"]


def test_each_loss_in_a_folder_is_named_and_later_rows_keep_their_place(tmp_path):
    profile, folder = guessed(unitree(tmp_path / "whole", sound=True)), tmp_path / "harmed"

    def edit(row):
        outside = {2: "../whole/colors/000002_color_0.jpg", 3: str(tmp_path / "whole/colors/000003_color_0.jpg")}
        row["colors"]["color_0"] = outside.get(row["idx"], row["colors"]["color_0"])
        return None if row["idx"] == 10 else row

    index = unitree(folder, edit=edit, sound=True) / "data.json"
    for number in (4, 5, 6):
        (folder / f"colors/{number:06}_color_0.jpg").unlink()
    (folder / "colors/000004_color_0.jpg").symlink_to(tmp_path / "whole/colors/000004_color_0.jpg")
    os.mkfifo(folder / "colors/000005_color_0.jpg")
    np.save(folder / "audios/7.npy", np.array([{}], object))
    text = index.read_text().replace('"idx": 14,', '"idx": 14,\0\0')
    index.write_text(text[: text.index('"idx": 21') + 99])
    rows = read(recording := only(folder), profile)
    assert numbers_on(rows["color_1"], 100) == list(rows["action"]) == [n for n in range(21) if n not in (10, 14)]
    assert numbers_on(rows["color_0"]) == [n for n in rows["action"] if not 2 <= n <= 6]
    assert recording.damage == [
        "data.json is cut short or damaged after 14 rows",
        "color_0 is outside the episode's folder, and so is not read (3 rows, from row 2)",
        "color_0 is missing (2 rows, from row 5)",
        "mic_audio cannot be read (1 row, from row 7)",
        "data.json lacks rows (2 rows, from row 10)",
    ]


JSON = st.recursive(
    st.none() | st.floats(allow_nan=False) | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None)
@given(JSON, st.lists(JSON, max_size=4), st.integers(1, 40), st.sampled_from([None, 2]), st.floats(0, 1))
def test_json_is_read_alike_in_any_blocks_and_a_cut_leaves_a_prefix(info, items, block, indent, share):
    rows = [{"idx": n, "value": item} for n, item in enumerate(items)]
    text = json.dumps({"info": info, "data": rows, "text": info}, indent=indent)
    expected = [("info", info), *(("data", row) for row in rows), ("text", info)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_rows, "_BLOCK", block)
        whole, cut = (
            list(json_rows.JsonRows(io.StringIO(each), "data", re.compile(r'\{\s*"idx"')))
            for each in (text, text[: int(share * (len(text) - 1))])
        )
    kept = [row for key, row in cut if key == "data"]
    assert whole == expected and kept == rows[: len(kept)] and cut[-1][1] is json_rows.DAMAGE

"""Carrying on a dataset that exists, whoever began it."""

import json
import shutil

import av
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder import RecorderError
from recorder.meta.format.summary import SUMMARY
from tests.support import foreign
from tests.support.command import run
from tests.support.pictures import numbered
from tests.support.reading import fingerprint, ledger, read_episodes, read_json
from tests.support.robot import Robot
from tests.support.writing import CAMERA, FEATURES, JOINTS, TASK, add, create, write


def episode_files(root):
    return {name: digest for name, digest in fingerprint(root).items() if name.startswith(("data/", "videos/"))}


def edit_info(root, **changes):
    """None removes a key."""
    info = read_json(root / "meta/info.json") | changes
    (root / "meta/info.json").write_text(json.dumps({key: value for key, value in info.items() if value is not None}))


def test_the_writer_refuses_other_rows_naming_the_difference(root, version):
    write(root, [1], format=version)
    before = fingerprint(root)
    others = {
        "fps is 30 in the dataset, but 15": {"fps": 15},
        "front, but the new episodes do not": {"features": {"observation.state": JOINTS, "action": JOINTS}},
        "wrist, but the dataset does not": {"features": FEATURES | {"observation.images.wrist": FEATURES[CAMERA]}},
        "96x64 in the dataset, but 64x96": {"features": FEATURES | {CAMERA: {"dtype": "video", "shape": (96, 64, 3)}}},
    }
    actions = {
        "'half' in the dataset, but 'elbow'": {"names": ["tick", "elbow", "gripper"]},
        "'tick' in the dataset, but 'half'": {"names": {"motors": ["half", "tick", "gripper"]}},
        r"\[3\] in the dataset, but \[2\]": {"shape": (2,)},
        "float32 in the dataset, but int32": {"dtype": "int32"},
    }
    others |= {message: {"features": FEATURES | {"action": JOINTS | change}} for message, change in actions.items()}
    for message, settings in others.items():
        with pytest.raises(RecorderError, match=message):
            create(root, **settings)
        assert fingerprint(root) == before


@pytest.mark.slow
def test_record_refuses_another_rig_naming_each_difference(root, tmp_path):
    write(root, [1])
    before = fingerprint(root)
    with Robot(("front", "wrist"), (128, 64)) as robot:
        profile = robot.profile(fps=15)
        profile["features"]["action"]["parts"]["arm"]["names"] = ["half", "tick"]
        done = run("record", root, "--profile", robot.write_profile(tmp_path, profile), "--task", TASK)
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode != 0 and fingerprint(root) == before
    for difference in (
        "fps is 30 in the dataset, but 15",
        "wrist, but the dataset",
        "96x64 in the dataset, but 128x64",
        "'tick' in the dataset, but 'half'",
    ):
        assert difference in said


def test_a_value_must_fit_the_datasets_own_type(root):
    write(root, [1], features={"mode": {"dtype": "int8", "shape": (1,)}})
    with create(root, {"mode": {"dtype": "int64", "shape": (1,)}}) as writer:
        with pytest.raises(ValueError, match="'mode' is int8"):
            writer.add_frame({"mode": np.array([300])})
        writer.add_frame({"mode": 100})
        writer.save_episode()
    assert [episode["mode"].tolist() for episode in read_episodes(root)] == [[4], [100]]


def test_a_real_dataset_is_carried_on_in_its_own_layout(root, version, real_data, caplog):
    foreign.writable_copy(real_data / f"g1_real_{version.replace('.', '')}", root)
    files, info = episode_files(root), read_json(root / "meta/info.json")
    write(root, [7, 8], features=foreign.own_features(root), format="v3.0", vcodec="h264")
    assert files.items() <= episode_files(root).items()
    assert read_json(root / "meta/info.json")["features"] == info["features"]
    assert "video is av1" in caplog.text
    tables = [pq.read_schema(path) for path in sorted(root.glob("data/*/*"))]
    assert all(table.equals(tables[0]) for table in tables)
    with av.open(str(max(root.rglob("*.mp4")))) as video:
        stream = video.streams.video[0]
        assert (stream.codec_context.codec.canonical_name, stream.frames) == ("av1", 2)
    episodes = read_episodes(root, pictures=False)
    assert len(episodes) == 5 and episodes[4]["task_index"].tolist() == [1, 1]
    actions = np.concatenate([episode["action"] for episode in episodes])
    assert np.allclose(read_json(root / "meta/stats.json")["action"]["q99"], np.quantile(actions, 0.99, axis=0))


@pytest.mark.slow
def test_groots_export_is_carried_on_by_record_and_by_the_writer(root, robot, tmp_path):
    foreign.groot_export(root)
    files, features = episode_files(root), read_json(root / "meta/info.json")["features"]
    foreign.record(robot, root, robot.write_profile(tmp_path))
    write(root, [5, 6])
    del files[foreign.GROOT_STRAY]
    assert files.items() <= episode_files(root).items()
    assert [path.read_bytes() for path in root.glob(".strays/**/*.mp4.*")] == [b"unfinished"]
    info, episodes = read_json(root / "meta/info.json"), read_episodes(root)
    assert (info["features"], info["script_config"]) == (features, {"record_wrist_cameras": False})
    assert (info["discarded_episode_indices"], info["total_videos"]) == ([1], 4)
    assert [episode.tasks for episode in episodes] == [["demo"], ["demo"], [TASK], [TASK]]
    assert {pq.read_schema(path).field("action").type.value_type for path in root.glob("data/*/*")} == {pa.float64()}
    kept = np.concatenate([episodes[number]["action"] for number in (0, 2, 3)])
    assert np.allclose(read_json(root / "meta/stats.json")["action"]["mean"], kept.mean(axis=0))


def test_erased_extras_come_back_from_the_ledger_and_an_edited_list_of_flags_is_obeyed(root):
    foreign.groot_export(root)
    write(root, [1], script_config={"gain": 2}, collection_info={"operator": "ada"})
    edit_info(root, script_config=None, data_collection_info=None, discarded_episode_indices=None)
    write(root, [2])
    info = read_json(root / "meta/info.json")
    assert (info["script_config"], info["discarded_episode_indices"]) == ({"gain": 2}, [1])
    assert info["data_collection_info"]["teleoperator_username"] == "ada"
    edit_info(root, discarded_episode_indices=[0])
    write(root, [3])
    assert read_json(root / "meta/info.json")["discarded_episode_indices"] == [0]
    assert read_json(root / "meta/stats.json")["action"]["min"][0] == -4 * 2009


def test_the_writer_carries_on_a_recording_and_zeroes_its_capture_columns(root):
    write(root, [1], features=FEATURES | {"capture.arm.time_ns": {"dtype": "int64", "shape": (1,)}})
    with create(root) as writer:
        add(writer, [2])
        writer.save_episode()
    assert [episode["capture.arm.time_ns"].tolist() for episode in read_episodes(root)] == [[4], [0]]
    assert len({line["id"] for line in ledger(root)}) == 2


def test_a_dataset_with_images_in_its_table_gets_more_of_them(root):
    with create(root) as writer:
        add(writer, [0])
    shutil.rmtree(root / "discarded")
    features = read_json(root / "meta/info.json")["features"]
    edit_info(root, features=features | {CAMERA: FEATURES[CAMERA] | {"dtype": "image"}})
    write(root, [1, 2])
    (root / SUMMARY).unlink()
    (root / "meta/recorder/ledger.jsonl").unlink()
    write(root, [3])
    pngs = [still["bytes"] for episode in read_episodes(root) for still in episode[CAMERA]]
    pictures = [cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)[..., ::-1] for png in pngs]
    assert np.array_equal(pictures, [numbered(number) for number in (1, 2, 3)])
    assert np.allclose(
        np.ravel(read_json(root / "meta/stats.json")[CAMERA]["mean"]), np.mean(pictures, (0, 1, 2)) / 255
    )


def test_a_file_that_an_earlier_episode_uses_is_never_taken_for_a_stray(root):
    write(root, [1], [2])
    first, second = sorted(root.rglob("*.mp4"))
    first.rename(first.with_stem("file-002"))
    path, column = root / "meta/episodes/chunk-000/file-000.parquet", f"videos/{CAMERA}/file_index"
    table = pq.read_table(path)
    pq.write_table(table.set_column(table.column_names.index(column), column, [[2, 1]]), path)
    write(root, [3], [4])
    assert [episode.shown().tolist() for episode in read_episodes(root)] == [[1], [2], [3], [4]] and second.exists()


@pytest.mark.parametrize("name", ["tasks.*", "episodes.jsonl", "episodes/*/*", "../data/*/*", "info.json"])
def test_a_damaged_dataset_is_refused_untouched(root, name):
    write(root, [1], format="v2.1" if name.endswith("jsonl") else "v3.0")
    [path] = root.glob(f"meta/{name}")
    path.write_bytes(path.read_bytes()[:20])
    before = fingerprint(root)
    with pytest.raises(RecorderError, match=path.name):
        create(root)
    assert fingerprint(root) == before

"""What would fail at the commit, or change a value there, is refused before the first frame."""

import shlex
import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder import RecorderError
from tests.support.command import RECORDER, TASK, Recording, run
from tests.support.damage import saved_take
from tests.support.faults import data, edit_json
from tests.support.reading import fingerprint, read_episodes, read_json
from tests.support.writing import CAMERA, FEATURES, JOINTS, add, create, write

FOLDERS = ["videos", "data", "data/chunk-000", "meta", "meta/recorder", "discarded", "discarded/videos"]


def both_folders(root, **options):
    with create(root, **options) as writer:
        add(writer, [1])
        writer.save_episode()
        add(writer, [2])


def store_as(root, key, kind):
    table = pq.read_table(path := data(root, -1))
    values = table[key].cast(kind, safe=False) if kind else None
    pq.write_table(table.drop_columns(key).append_column(key, values) if kind else table.drop_columns(key), path)


@pytest.mark.parametrize("name", [*FOLDERS, "camera"])
def test_a_folder_that_is_linked_elsewhere_is_refused(root, tmp_path, version, name):
    both_folders(root, format=version)
    folder = next(root.glob("videos/**/*.mp4")).parent if name == "camera" else root / name
    folder.rename(tmp_path / "elsewhere")
    folder.symlink_to(tmp_path / "elsewhere")
    before = fingerprint(tmp_path)
    with pytest.raises(RecorderError, match=f"{folder.name} leads outside the dataset"):
        create(root)
    assert fingerprint(tmp_path) == before


def test_a_link_within_the_dataset_and_a_link_to_it_work(root, tmp_path):
    write(root, [1])
    (root / "videos").rename(root / "footage")
    (root / "videos").symlink_to("footage")
    (tmp_path / "link").symlink_to(root)
    write(tmp_path / "link", [2])
    assert [episode.shown().tolist() for episode in read_episodes(root)] == [[1], [2]]


@pytest.mark.parametrize("name", ["discarded", "videos", "data/chunk-001", f"videos/{CAMERA}", ".recorder", ".strays"])
def test_a_file_in_place_of_a_folder_is_refused(root, name):
    write(root, [1])
    shutil.rmtree(root / name, ignore_errors=True)
    (root / name).touch()
    with pytest.raises(RecorderError, match="where a folder must be"):
        create(root)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("mount -t tmpfs tmpfs videos", "by a link or a mount"),
        ("mount --bind videos videos", "by a link or a mount"),
        ("chmod a-w data/chunk-000", "may not write"),
        ("chmod a-w discarded/meta", "may not write"),
    ],
)
def test_record_refuses_a_mounted_or_read_only_folder(robot, root, tmp_path, damage, message):
    if not shutil.which("setpriv") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs Linux's unshare and setpriv, to mount and to be bound by permissions")
    both_folders(root)
    record = [RECORDER, "record", str(root), "--profile", str(robot.write_profile(tmp_path)), "--task", TASK, "--json"]
    script = f"{damage} && exec setpriv --bounding-set=-all {shlex.join(record)}"
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script], cwd=root, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and message in done.stderr and '"ready"' not in done.stdout


def test_a_camera_whose_name_is_too_long_for_a_folder_is_refused(root):
    with pytest.raises(RecorderError, match="too long"):
        create(root, {"積" * 100: FEATURES[CAMERA]})


@pytest.mark.slow
def test_record_refuses_whole_numbers_that_the_dataset_cannot_hold(robot, root, tmp_path):
    write(root, [1], features=FEATURES | {"mode": {"dtype": "int32", "shape": (1,)}})
    profile = robot.profile()
    profile["features"]["mode"] = {"dtype": "int64", "parts": {"n": {"source": "arm", "field": "n", "size": 1}}}
    done = run("record", root, "--profile", robot.write_profile(tmp_path, profile), "--task", TASK)
    assert done.returncode == 1 and "stores mode as int32" in done.stderr and "`dtype: int32`" in done.stderr
    profile["features"]["mode"]["dtype"] = "int32"
    with Recording(root, robot.write_profile(tmp_path, profile)) as recording:
        recording.next("ready")
        assert recording.stop() == 0


@pytest.mark.slow
def test_record_names_a_float_that_is_too_large(robot, root, tmp_path):
    robot.arm.edit = lambda _, message: message | {"target": [1e39, 0]}
    with Recording(root, robot.write_profile(tmp_path)) as recording:
        recording.next("ready")
        recording.next("warning", "of action are too large for float32", take=saved_take(robot, recording))


@pytest.mark.parametrize(
    ("declared", "stored", "good", "bad"),
    [
        ("float32", pa.float32(), np.inf, 1e39),
        ("float16", pa.float16(), 65504, 70000),
        ("float64", pa.float32(), 0.5, -1e39),
        ("int64", pa.int32(), 2**31 - 1, 2**31),
        ("int64", pa.float64(), 7, 2**53 + 1),
        ("int64", pa.int64(), 2**62, 2.0**63),
    ],
)
def test_a_value_must_fit_the_type_in_the_files(root, declared, stored, good, bad):
    features = {"x": {"dtype": declared, "shape": (1,)}}
    write(root, [1], features=features)
    store_as(root, "x", stored)
    with create(root, features) as writer:
        with pytest.raises(ValueError, match="cannot hold"):
            writer.add_frame({"x": bad})
        writer.add_frame({"x": good})
        writer.save_episode()
    assert pq.read_table(data(root, 1))["x"].to_pylist() == [good]


def test_rounding_to_the_datasets_type_is_said(root, caplog):
    write(root, [1])
    create(root, FEATURES | {"action": JOINTS | {"dtype": "float64"}}).close()
    assert "action as float32, so its float64 values are rounded" in caplog.text


@pytest.mark.parametrize(
    ("key", "stored"),
    [("action", pa.list_(pa.int64())), ("action", pa.list_(pa.string())), ("action", None), ("index", pa.int8())],
)
def test_a_column_that_is_not_stored_as_declared_is_refused(root, key, stored):
    write(root, [1])
    store_as(root, key, stored)
    with pytest.raises(RecorderError, match=f"(stores|lacks the column) {key}|string is not a number"):
        create(root)


def test_a_discarded_folder_with_other_columns_is_refused(root):
    both_folders(root)
    features = read_json(path := root / "discarded/meta/info.json")["features"]
    edit_json(path, features=features | {"capture.arm.stale": {"dtype": "int32", "shape": [1]}})
    with pytest.raises(RecorderError, match=r"differ in capture\.arm\.stale"):
        create(root)


def test_an_invalid_path_template_is_refused_with_the_right_one(root):
    with create(root) as writer:
        add(writer, [1])  # goes to `discarded/`, so no listed episode uses the template
    edit_json(root / "meta/info.json", video_path="videos/{camera}.mp4")
    with pytest.raises(RecorderError, match=r'\{camera\}.*Set "video_path" to "videos/\{video_key\}/'):
        create(root)

"""Each change of columns, in an export, against what an independent reader finds in the source."""

import numpy as np
import pytest

from recorder import Dataset, RecorderError, export_dataset
from tests.support import depth, foreign
from tests.support.editing import command, contents, with_stills
from tests.support.exporting import exported
from tests.support.reading import fingerprint, read_json
from tests.support.reshaping import COLUMNS, GRIP, MODALITY, NAMES, NOTE, STATE, WRIST, complaints, recorded, slices
from tests.support.writing import CAMERA, create, write

TOP = "observation.images.top"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = recorded(tmp_path_factory.mktemp("columns") / "source", modality=MODALITY)
    before = fingerprint(root)
    yield root
    assert fingerprint(root) == before


def videos_of(root):
    return sorted(digest for name, digest in fingerprint(root).items() if name.endswith(".mp4"))


def test_features_cameras_values_and_tasks_are_renamed_at_once(source, root, version):
    names = {CAMERA: WRIST, WRIST: CAMERA, NOTE: "remark"}
    rename = {"front": "wrist", "wrist": "front", NOTE: "remark", "left_elbow": "elbow", "action:right": "other"}
    export_dataset(source, root, format=version, rename=rename, rename_task={"stack the blocks": "stack"})

    expected = [{names.get(key, key): value for key, value in each.items()} for each in contents(source)]
    assert contents(root) == [e | {"tasks": ["stack"], "task": ["stack"] * len(e["task"])} for e in expected]
    after = Dataset(root)
    assert after.features[STATE].names == after.features["action"].names == [NAMES[0], "elbow", *NAMES[2:]]
    assert (list(slices(root)), list(slices(root, "action"))) == (["left", "right"], ["left", "other"])
    assert {name: entry.original_key for name, entry in after.modality.video.items()} == {
        "wrist": WRIST,
        "front": CAMERA,
    }
    for old, new in zip(Dataset(source), after, strict=True):
        assert (new.id, new.record.pixels[WRIST]) == (old.id, old.record.pixels[CAMERA])
    assert videos_of(root) == videos_of(source) and not complaints(root)


@pytest.mark.parametrize(
    ("options", "places", "expected_slices"),
    [
        (["--choose", f"{STATE}=right,left"], [3, 4, 0, 1, 2], {"left": (2, 5), "right": (0, 2)}),
        (["--choose", f"{STATE}=left_arm,4"], [0, 1, 4], {"left": (0, 2), "right": (2, 3)}),
        (["--choose", f"{STATE}=*shoulder,1-2"], [0, 3, 1, 2], {"left_0": (0, 1), "left_1": (2, 4), "right": (1, 2)}),
        (["--choose", f"{STATE}=right_elbow"], [4], {"right": (0, 1)}),
        (["--drop", f"{STATE}:left"], [3, 4], {"right": (0, 2)}),
        (["--drop", "left_gripper"], [0, 1, 3, 4], {"left": (0, 2), "right": (2, 4)}),
    ],
)
def test_values_are_chosen_with_their_names_slices_and_statistics(source, root, options, places, expected_slices):
    command("export", source, "--output", root, *options)
    for old, new in zip(Dataset(source), Dataset(root), strict=True):
        assert new[STATE].reshape(len(new), -1).tolist() == old[STATE][:, places].tolist()
    assert Dataset(root).features[STATE].names == [NAMES[place] for place in places]
    assert read_json(root / "meta/stats.json")[STATE]["max"] == [140 + place for place in places]
    assert slices(root) == expected_slices and not complaints(root)
    left = read_json(root / "meta/modality.json")["state"].get("left", {})
    assert ("rotation_type" in left) == (len(places) == 5)  # it described the whole slice


def test_an_added_column_is_joined_and_cast_in_one_pass(source, root, version):
    def speed(episode):
        return np.gradient(episode["observation.q"][:, :2], axis=0)

    export_dataset(
        source,
        root,
        format=version,
        rename={STATE: "observation.q"},
        add={"observation.speed": (speed, {"names": ["a", "b"]}), "take": lambda episode: episode.id},
        join={STATE: ["observation.q", GRIP, "observation.speed", "action:0"]},
        dtype={"action": "int16"},
        drop=["wrist", NOTE],
    )
    after = Dataset(root)
    assert list(after.info.columns)[:1] == ["action"] and after.cameras == [CAMERA]
    assert not {GRIP, NOTE, "observation.q", "observation.speed"} & after.features.keys()
    assert after.features[STATE].names[5:8] == ["grip", "a", "b"] and len(set(after.features[STATE].names)) == 9
    assert slices(root) == {"left": (0, 3), "right": (3, 5), "grip": (5, 6), "speed": (6, 8), "state_left": (8, 9)}
    for old, new in zip(Dataset(source), after, strict=True):
        expected = np.column_stack([old[STATE], old[GRIP], np.full((len(old), 2), 10), old["action"][:, 0]])
        assert new[STATE].dtype == np.float32 and np.array_equal(new[STATE], expected)
        assert new["action"].dtype == np.int16 and np.array_equal(new["action"], old["action"])
        assert set(new["take"]) == {old.id}
    assert not complaints(root)


def test_a_function_in_a_file_replaces_a_column_of_the_chosen_episodes_only(source, root, tmp_path):
    (tmp_path / "mine.py").write_text("def half(e):\n    assert e.index == 1\n    return e['action'] / 2\n")
    command("export", source, "--output", root, "--episodes", 1, "--add", f"action={tmp_path}/mine.py:half")
    assert np.array_equal(Dataset(root)[0]["action"], Dataset(source)[1]["action"] / 2)
    assert Dataset(root).features["action"].names == NAMES and slices(root, "action") == slices(source, "action")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rename": {"frnt": "top"}}, "nothing named 'frnt'. Did you mean 'front'"),
        ({"rename": {"front": "wrist"}}, "two features named observation.images.wrist"),
        ({"rename": {"left_elbow": "right_elbow"}}, "two values named 'right_elbow'"),
        ({"rename": {"left": "right"}}, "two slices named state.right"),
        ({"rename": {"front": "../../up"}}, "cannot name a feature"),
        ({"rename": {GRIP: "image_count"}}, "would treat"),
        ({"rename": {"index": "number"}}, "needs index"),
        ({"rename_task": {"stack the block": "x"}}, "Did you mean 'stack the blocks'"),
        ({"drop": "timestamp"}, "needs timestamp"),
        ({"drop": "0"}, "nothing named '0'"),
        ({"choose": {STATE: ["left_elbw"]}}, "Did you mean 'left_elbow'"),
        ({"choose": {STATE: [5]}}, "positions are 0 to 4"),
        ({"choose": {STATE: ["left", 0]}}, "twice"),
        ({"choose": {STATE: []}}, "no values"),
        ({"choose": {CAMERA: [0]}}, "not one of the robot's vectors"),
        ({"join": {"both": [STATE, "observation.grp"]}}, "Did you mean 'observation.grip'"),
        ({"join": {STATE: [STATE, "observation.grp"]}}, "not all of the columns"),
        ({"join": {STATE: ["action", GRIP]}}, "has observation.state already"),
        ({"dtype": {"action": "uint8"}}, "cannot hold -1"),
        ({"dtype": {"action": "float"}}, "not a type of numbers"),
        ({"add": {"x": lambda e: [1, 2]}}, "gave 2 values for 4 rows"),
        ({"add": {"x": lambda e: 1 / 0}}, r"raised ZeroDivisionError.*test_columns.py, line"),
        ({"add": {"x": lambda e: None}}, "neither numbers nor text"),
        ({"add": {"x": lambda e: np.zeros((len(e), 1 + e.index))}}, r"episode 1 .* shape \[2\]"),
        ({"add": {"x": lambda e: 0.5 if e.index else 0}}, "cannot hold 0.5"),
        ({"add": {"x": 3}}, "give a function"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(source, root, options, message):
    with pytest.raises(RecorderError, match=message):
        export_dataset(source, root, **options)
    assert not list(root.parent.iterdir())


def test_a_rename_takes_the_name_of_a_feature_that_is_dropped(source, root):
    export_dataset(source, root, rename={"wrist": "front"}, drop=["front"])
    assert [each[CAMERA] for each in contents(root)] == [each[WRIST] for each in contents(source)]
    assert list(Dataset(root).modality.video) == ["front"] and not complaints(root)


def test_a_depth_camera_is_dropped_for_groot(root):
    features = depth.FEATURES | {CAMERA: COLUMNS[CAMERA]}
    with create(root, features) as writer:
        for number in range(3):
            image = np.zeros(features[CAMERA]["shape"], np.uint8)
            writer.add_frame({depth.KEY: depth.depth_map(number), CAMERA: image, "action": [number]})
        writer.save_episode()
    out = exported(root, "out", "--format", "v2.1", "--drop", "range")
    assert Dataset(out).cameras == [CAMERA] and not complaints(out)


def test_a_camera_in_the_table_is_renamed_with_its_statistics(root):
    with_stills(root, "v3.0")
    (root / "meta/recorder/ledger.jsonl").unlink()
    out = exported(root, "out", "--rename", "front=top")
    assert np.array_equal(Dataset(out)[1].frame(TOP, 2), Dataset(root)[1].frame(CAMERA, 2))
    assert TOP in read_json(out / "meta/stats.json") and not complaints(out)


def test_a_rename_that_fits_one_source_mends_its_typo(source, root, tmp_path):
    typo = {key.replace("wrist", "wirst"): feature for key, feature in COLUMNS.items()}
    typo[STATE] = typo[STATE] | {"names": ["left_sholder", *NAMES[1:]]}
    other = recorded(tmp_path / "other", range(20, 23), features=typo)
    command(
        "merge", other, source, "--output", root, "--rename", "wirst=wrist", "--rename", "left_sholder=left_shoulder"
    )
    mended = [{key.replace("wirst", "wrist"): value for key, value in each.items()} for each in contents(other)]
    assert contents(root) == [*mended, *contents(source)]
    assert Dataset(root).features[STATE].names == NAMES and not complaints(root)


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"choose": {STATE: [4, 0]}}, {"add": {"action": lambda e: e["action"] + 1}}])
@pytest.mark.parametrize("is_ours", [True, False])
def test_a_merge_knows_a_reshaped_take_and_its_discard(tmp_path, change, is_ours):
    source, out = recorded(tmp_path / "source", range(4), range(10, 15), range(20, 23)), tmp_path / "out"
    if not is_ours:
        (source / "meta/recorder/ledger.jsonl").unlink()
    export_dataset(source, out, **change)
    command("discard", out, 1)
    shared = exported(out, "shared")  # has only the digest of the discarded take
    options = ["--choose", f"{STATE}={NAMES[4]},{NAMES[0]}"] * ("choose" in change)
    command("merge", source, shared, "--output", merged := tmp_path / "merged", *options)
    assert contents(merged) == contents(out)


def test_limbs_get_slices_where_the_names_show_them(real_data, tmp_path):
    export_dataset(real_data / "g1_real_v30", g1 := tmp_path / "g1", format="v2.1", episodes=[0])
    limbs = {"left_arm": (0, 7), "right_arm": (7, 14), "left_hand": (14, 20), "right_hand": (20, 26)}
    assert slices(g1) == slices(g1, "action") == limbs


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("shoulder_pan.pos elbow_flex.pos gripper.pos", {"arm": (0, 2), "gripper": (2, 3)}),
        ("x y gripper", {"arm": (0, 2), "gripper": (2, 3)}),
        ("left_waist left_forearm_roll left_gripper", {"left_arm": (0, 2), "left_gripper": (2, 3)}),
        ("left_knee waist_yaw left_wheel", {"left_leg": (0, 1), "waist": (1, 2), "base": (2, 3)}),
        ("left_elbow right_elbow left_wrist", {"state": (0, 3)}),
        ("a b c", {"state": (0, 3)}),
    ],
)
def test_the_slices_of_other_robots(root, names, expected):
    write(root, range(2), features={STATE: {"dtype": "float32", "shape": (3,), "names": names.split()}})
    assert slices(exported(root, "out", "--format", "v2.1")) == expected


def test_an_untidy_v20_dataset_keeps_its_annotations(real_data, root):
    source = foreign.writable_copy(real_data / "gr1_sim_v20", root)
    options = ["--choose", "action=right_arm,left_arm", "--rename", "ego_view=head", "--episodes", "1"]
    out = exported(source, "out", *options, "--rename", "annotation.human.validity=valid", "--drop", "next.*")
    old, new = Dataset(source)[1], Dataset(out)[0]
    assert np.array_equal(new["action"], old["action"][:, [*range(22, 29), *range(7)]])
    assert new.dataset.tasks[new["valid"][0]] == old.dataset.tasks[old["annotation.human.validity"][0]]
    assert slices(out, "action") == {"left_arm": (7, 14), "right_arm": (0, 7)} and not complaints(out)

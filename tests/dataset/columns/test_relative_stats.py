"""Statistics of the action relative to the state, against LeRobot's definition written out."""

import json

import numpy as np
import pytest

from recorder import Dataset, RecorderError, export_dataset
from tests.support.editing import command
from tests.support.exporting import exported
from tests.support.reading import read_json
from tests.support.reshaping import STATE, complaints, recorded


def expected(root, size, absolute):
    rows = []
    for episode in Dataset(root):
        state = episode[STATE][:, : episode["action"].shape[1]].copy()
        state[:, absolute] = 0
        for start in range(max(1, len(episode) - size + 1)):
            rows += list(episode["action"][start : start + size] - state[start])
    found = {name: getattr(np, name)(rows, axis=0).tolist() for name in ("min", "max", "mean", "std")}
    return found | {"count": [len(rows)]}


def assert_relative(root, size, absolute):
    stored = read_json(root / "meta/stats.json")["action"]
    for name, values in expected(root, size, absolute).items():
        assert stored[name] == pytest.approx(values, rel=1e-5), name
    assert not complaints(root)


@pytest.mark.slow
def test_they_stay_true_through_recording_edits_and_exports(root):
    command("reshape", recorded(root), "--relative-stats", 3)
    assert_relative(root, 3, [2])
    assert_relative(recorded(root, range(20, 26), range(30, 32)), 3, [2])
    command("discard", root, 1)
    assert_relative(root, 3, [2])
    options = ["--rename", "left_gripper=claw", "--choose", "action=2,0", "--choose", f"{STATE}=2,0,1"]
    assert_relative(exported(root, "out", *options), 3, [0])
    assert_relative(exported(root, "off", "--relative-stats", 0), 1, slice(None))
    assert "will be absolute" in command("export", root, "--output", v21 := root.with_name("v21"), "--format", "v2.1")
    assert Dataset(v21).features["action"].info is None and not complaints(v21)


@pytest.mark.slow
def test_those_that_lerobot_computed_are_recognised(root):
    stats = read_json(path := recorded(root, range(6), range(10, 17)) / "meta/stats.json")
    path.write_text(json.dumps(stats | {"action": stats["action"] | expected(root, 3, [1, 4])}))
    assert not complaints(root)
    assert_relative(exported(root, "out", "--episodes", 1), 3, [1, 4])
    assert_relative(recorded(root, range(20, 25)), 3, [1, 4])


def test_absolute_statistics_under_the_setting_are_a_fault(root):
    absolute = (recorded(root) / "meta/stats.json").read_bytes()
    command("reshape", root, "--relative-stats", 2, "--absolute", "")
    assert_relative(root, 2, [])
    (root / "meta/stats.json").write_bytes(absolute)
    assert complaints(root) == ["stats: is out of date for action"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relative_stats": 3, "absolute": ["grpper"]}, "no value of action"),
        ({"absolute": ["gripper"]}, "the policy's chunk size"),
        ({"relative_stats": 3, "choose": {STATE: [0]}}, "a state for each value"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(root, tmp_path, options, message):
    with pytest.raises(RecorderError, match=message):
        export_dataset(recorded(root), tmp_path / "out", **options)

"""Real LeRobot loads the result of each change of columns, and finds the source's rows and pictures in it."""

import json
import shutil

import numpy as np
import pytest

from recorder import Dataset, export_dataset
from tests.support.components import run_in
from tests.support.editing import command
from tests.support.reading import read_json
from tests.support.reshaping import STATE, complaints

pytestmark = pytest.mark.heavy

LEROBOT = {"v3.0": "lerobot-0.7.1", "v2.1": "lerobot-0.3.3"}
OLD, NEW = "observation.images.cam_high", "observation.images.head"


def without(row, *keys):
    return {key: value for key, value in row.items() if key not in keys}


def test_lerobot_reads_each_reshaped_dataset(real_data, tmp_path, version):
    export_dataset(real_data / "g1_small_40", source := tmp_path / "source", format=version, episodes=[0, 1])
    changes = {  # the options, and what they make of a row
        "rename": (
            {"rename": {"cam_high": "head", "kLeftElbow": "elbow"}, "rename_task": {Dataset(source)[0].task: "lift"}},
            lambda row: without(row, OLD) | {NEW: row[OLD], "task": "lift"},
        ),
        "drop": ({"drop": ["cam_high", STATE]}, lambda row: without(row, OLD, STATE)),
        "choose": (
            {"choose": {"action": ["right_hand", "0-6"], STATE: [3]}},
            lambda row: row | {"action": row["action"][20:] + row["action"][:7], STATE: row[STATE][3:4]},
        ),
        "join": (
            {"join": {STATE: [STATE, "action:left_arm"]}, "dtype": {"action": "float64"}},
            lambda row: row | {STATE: row[STATE] + row["action"][:7]},
        ),
        "add": (
            {"add": {"observation.twice": lambda episode: 2 * episode[STATE], "hand": lambda _: "left"}},
            lambda row: row | {"observation.twice": [2 * value for value in row[STATE]], "hand": "left"},
        ),
    }
    expected = {str(tmp_path / name): change for name, (_, change) in changes.items()}
    for name, (options, _) in changes.items():
        export_dataset(source, tmp_path / name, **options)
    command("reshape", edited := shutil.copytree(source, tmp_path / "edited"), "--rename", "cam_high=head")
    expected[str(edited)] = lambda row: without(row, OLD) | {NEW: row[OLD]}
    theirs = []
    if version == "v3.0":
        export_dataset(source, ours := tmp_path / "relative", relative_stats=20, absolute=["thumb"])
        expected[str(ours)] = lambda row: row
        export_dataset(source, tmp_path / "theirs")
        theirs = [tmp_path / "theirs"]
        info = read_json(path := theirs[0] / "meta/info.json")
        info["features"]["action"]["names"] = Dataset(source).features["action"].flat_names()  # as LeRobot needs
        path.write_text(json.dumps(info))

    found = run_in(LEROBOT[version], "lerobot_columns.py", json.dumps([str(source), *expected]), *theirs)

    for root, change in expected.items():
        assert found[root] == [change(row) for row in found[str(source)]], root
    for root in theirs:
        assert not [each for each in complaints(root) if each.startswith("stats")]
        export_dataset(root, kept := tmp_path / "kept")
        stats = [read_json(each / "meta/stats.json")["action"] for each in (root, ours, kept)]
        for name in ("min", "max", "mean", "std", "count"):
            assert np.allclose(stats[0][name], [stats[1][name], stats[2][name]], atol=2e-3), name

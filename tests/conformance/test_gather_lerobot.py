"""Real LeRobot loads a dataset that was gathered in several runs."""

import pytest

from tests.support.components import run_in
from tests.support.editing import command
from tests.support.takes import ROWS, record

pytestmark = pytest.mark.heavy


def test_lerobot_loads_a_gathered_set(tmp_path, version):
    a, b, root = record(tmp_path / "a", [0, 1], "v3.0"), record(tmp_path / "b", [2], "v2.1"), tmp_path / "all"
    gathering = "merge", a, b, "--into", root, "--format", version, "--rename", "front=top"
    command(*gathering)
    command("discard", record(a, [3]), 0)
    command("relabel", b, 0, "--task", "pour")
    command(*gathering)
    record(b, [4])
    command(*gathering)
    loaded = run_in({"v3.0": "lerobot-0.7.1", "v2.1": "lerobot-0.3.3"}[version], "lerobot_load.py", root)[str(root)]
    assert (loaded["episodes"], loaded["frames"]) == (4, 4 * ROWS)
    for row in loaded["rows"]:
        take = row["episode_index"] + 1
        number = 16 * take + row["frame_index"]
        assert (row["observation.images.top"]["number"], row["observation.state"][0]) == (number, 4 * number)
        assert row["task"] == ("pour" if take == 2 else "stack the blocks")

"""Real LeRobot reads windows and pads, and can carry on such a dataset."""

import numpy as np
import pytest

from recorder import Dataset
from recorder.dataset.check.run import check
from tests.support.components import run_in
from tests.support.signals import AUDIO, FORCE, PAD, TIMES, rig_of_all_kinds

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]
LEROBOT = {"v3.0": "lerobot-0.7.1", "v2.1": "lerobot-0.3.3"}


def test_lerobot_reads_each_value_and_appends(root, version):
    rig = rig_of_all_kinds(format=version)
    for seconds in (0.5, 0.7):
        rig.record(root, seconds)
    loaded, ours = run_in(LEROBOT[version], "lerobot_load.py", root, "--rows", 3)[str(root)], Dataset(root)
    assert loaded["episodes"] == 2 and {FORCE, AUDIO, PAD} <= set(loaded["stats"])
    for row in loaded["rows"]:
        for key in (FORCE, TIMES, AUDIO, PAD, "observation.pads"):
            assert np.array_equal(row[key], ours[row["episode_index"]][key][row["frame_index"]]), key

    assert run_in(LEROBOT[version], "lerobot_repeat.py", root) == 3
    outdated = {str(finding.file) for finding in check(root).findings if finding.code == "stats"}
    assert outdated <= ({"meta/stats.json"} if version == "v2.1" else set())  # LeRobot 0.3 ignores that file

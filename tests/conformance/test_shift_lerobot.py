"""Real LeRobot pairs the rows of a shifted export with exactly the intended images, and loads a dataset with raw/."""

import json

import pytest

from recorder import export_dataset
from tests.support.components import run_in
from tests.support.editing import command, record
from tests.support.raw import plant_raw

pytestmark = pytest.mark.heavy

LEROBOT = {"v3.0": "lerobot-0.7.1", "v2.1": "lerobot-0.3.3"}
ROWS = [0, 1, 2, 3, 7, 100, -3, -2, -1]


@pytest.mark.parametrize(("name", "frames"), [("g1_real_v30", 3), ("g1_small_40", 2), ("g1_small_40", -3)])
def test_lerobot_sees_the_shifted_images(real_data, tmp_path, version, name, frames):
    source, shifted, how = tmp_path / "source", tmp_path / "shifted", {"format": version, "episodes": [0, 1]}
    export_dataset(real_data / name, source, **how)
    export_dataset(real_data / name, shifted, shift={"cam_high": frames * 1000 / 30}, **how)
    first, last = max(0, -frames), max(0, frames)
    rows = [row + first if row >= 0 else row - last for row in ROWS]
    jobs = {str(shifted): ROWS, str(source): [*rows, *(row + frames for row in rows)]}
    after, before = run_in(LEROBOT[version], "lerobot_digests.py", json.dumps(jobs)).values()
    key = "observation.images.cam_high"
    assert after == [{"action": each["action"][: len(ROWS)], key: each[key][len(ROWS) :]} for each in before]


def test_lerobot_loads_a_dataset_with_raw_files(tmp_path, version):
    plant_raw(root := record(tmp_path / "data", range(3), version))
    command("discard", root, 1)
    assert run_in(LEROBOT[version], "lerobot_load.py", root)[str(root)]["episodes"] == 2

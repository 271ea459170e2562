"""Windows, blocks of samples, shapes and units, through the real receiver and builder."""

import numpy as np
import pytest

from recorder import Dataset
from tests.support.scripted import EPOCH, ScriptedRig, Sender, camera

FORCE, TIMES = "observation.force", "capture.observation.force.window_ns"


def rig_with(sender, dtype="float64", **part):
    feature = {"dtype": dtype, "parts": {"force": {"source": "sensor"} | part}}
    return ScriptedRig({"front": camera(), "arm": Sender(100), "sensor": sender}, {f"features.{FORCE}": feature})


def recorded(root, rig, **more):
    rig.record(root, **more)
    return Dataset(root)[0]


def seconds(times_ns):
    return (times_ns - EPOCH * 10**9) / 1e9


def test_each_row_has_the_latest_samples_up_to_its_moment(tmp_path):
    episode = recorded(tmp_path / "set", rig_with(Sender(500, jitter_s=0.004), field="n", size=1, window=35))
    numbers, times, moments = episode[FORCE][..., 0], episode[TIMES][..., 0], episode["capture.front.time_ns"]
    assert numbers.shape == (60, 35)
    assert (np.diff(numbers) == 1).all()
    assert seconds(times) == pytest.approx(numbers / 500, abs=1e-6)
    assert ((moments - times[:, -1] >= 0) & (moments - times[:, -1] < 2_001_000)).all()
    assert episode.record.problems == []


def test_named_keys_shapes_and_units(tmp_path):
    def edit(t, fields):
        return fields | {"position": {"z": 3, "x": 1.0, "y": 2.0}, "pad": np.arange(6).reshape(2, 3).tolist()}

    rig = rig_with(Sender(100, edit=edit), field="position.x,y,z", size=3, scale=[1, 10, 100], offset=0.5)
    rig.changes["features.observation.pad"] = {"parts": {"pad": {"source": "sensor", "field": "pad", "shape": [2, 3]}}}
    episode = recorded(tmp_path / "set", rig)
    assert episode[FORCE][0].tolist() == [1.5, 20.5, 300.5]
    assert episode["observation.pad"][0].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert list(episode.dataset.modality.state) == ["arm", "force"]

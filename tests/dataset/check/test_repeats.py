"""A camera that is slower than the rows, in a dataset with no capture times."""

import pytest

from recorder import DatasetWriter
from recorder.dataset.check.run import check
from tests.support import scene

pytestmark = pytest.mark.slow

RATES_HZ = {"front": 30, "wrist": 30, "front_2": 25, "wrist_2": 15, "wrist_3": 10}


def repeats(root):
    return {f.message.split()[0]: int(f.message.split()[4]) for f in check(root).findings if f.code == "repeats"}


def test_a_camera_whose_images_repeat_is_named_with_its_rate(tmp_path):
    with DatasetWriter.create(tmp_path / "set", 30, scene.features(RATES_HZ), "task") as writer:
        for take in range(2):
            for row in range(take * 144 + 20, take * 144 + 100):
                images = {
                    f"observation.images.{name}": scene.image_at(row * hz // 30 / hz, name.split("_")[0])
                    for name, hz in RATES_HZ.items()
                }
                joints = scene.state_at(row / 30)
                writer.add_frame(images | {"observation.state": joints, "action": joints})
            writer.save_episode()
    assert repeats(tmp_path / "set") == pytest.approx({"wrist_2": 15, "wrist_3": 10}, abs=2)


def test_real_datasets(real_data):
    assert repeats(real_data / "g1_small_40") == pytest.approx({"cam_high": 15}, abs=2)
    assert repeats(real_data / "gr1_sim_v20") == {}

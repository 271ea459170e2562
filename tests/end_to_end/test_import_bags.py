"""`recorder import` on files that other tools' libraries wrote, against their known truth."""

import json

import numpy as np
import pytest
from ruamel.yaml import YAML

from recorder import Dataset
from recorder.sources.recordings.search import reader_of
from tests.support.bags import (
    JOINTS,
    START_NS,
    WRITERS,
    BagRig,
    depth_map,
    is_ros,
    joints_at,
    seconds_of,
    write_with_rosbag,
)
from tests.support.command import TASK, run
from tests.support.depth import read_depth
from tests.support.pictures import has_true_colours
from tests.support.scripted import shown

COLOUR = ["jpeg", "png", "rgb8", "h264"]


def messages_of(kinds, number):
    """Each camera is named after its kind of image."""
    rigs = [BagRig(1.5, START_NS + number * 10**11, (kind,), kind) for kind in kinds]
    cameras = (message for rig in rigs[1:] for message in rig.messages() if "image" in message.topic)
    return sorted([*rigs[0].messages(), *cameras], key=lambda message: message.log_ns)


def imported(tmp_path, count):
    done = run("import", tmp_path / "bags", "--output", tmp_path / "dataset", "--task", TASK, "--workers", 1)
    assert done.returncode == 0, done.stdout + done.stderr
    episodes = list(Dataset(tmp_path / "dataset"))
    assert len(episodes) == count, done.stdout
    return episodes


def assert_true(episode, cameras):
    state, action = episode["observation.state"], episode["action"]
    assert len(state) > 40
    assert np.allclose(state, [joints_at(seconds) for seconds in state[:, 0]], atol=1e-4)
    for camera in cameras:
        seconds = seconds_of(np.array(shown(episode, camera)))
        assert np.abs(state[:, 0] - seconds).max() < 0.005
        assert np.abs(action[:, 0] - seconds).max() < 0.005
        assert has_true_colours(next(iter(episode.frames(camera))))


@pytest.mark.slow
@pytest.mark.parametrize("of_ros", [True, False])
def test_every_format_imports_in_step_and_rebuilds(tmp_path, of_ros):
    names = [name for name in WRITERS if is_ros(name) == of_ros]
    depth = "compressedDepth" if of_ros else "depth"
    (tmp_path / "bags").mkdir()
    for number, name in enumerate(names):
        WRITERS[name](tmp_path / "bags" / name, messages_of([*COLOUR, depth], number))
    episodes = imported(tmp_path, len(names))
    for episode in episodes:
        assert_true(episode, COLOUR)
        assert episode.raw.stat().st_size < 60_000  # so it has no images
        assert reader_of(episode.raw) is None
    truth = [depth_map(number) for number in shown(episodes[0], "jpeg")]
    measured = read_depth(tmp_path / "dataset", key=f"observation.images.{depth}")
    assert np.abs(measured[: len(truth)] - truth).max() < 1

    profile = YAML(typ="safe").load(tmp_path / "dataset.probe/rig.yaml")
    parts = profile["features"]["action"]["parts"]
    profile["features"]["action"]["parts"] = {"joints": next(iter(parts.values())) | {"names": JOINTS[::-1]}}
    (tmp_path / "new.yaml").write_text(json.dumps(profile))
    done = run("rebuild", tmp_path / "dataset", "--profile", tmp_path / "new.yaml", "--output", tmp_path / "rebuilt")
    assert done.returncode == 0, done.stderr
    for rebuilt, episode in zip(Dataset(tmp_path / "rebuilt"), episodes, strict=True):
        assert np.array_equal(rebuilt["action"], episode["action"][:, ::-1])


@pytest.mark.heavy
def test_bags_of_ros_itself_import_in_step(tmp_path):
    (tmp_path / "bags").mkdir()
    for number, compression in enumerate(["none", "bz2", "lz4"]):
        write_with_rosbag(tmp_path / f"bags/{compression}.bag", messages_of(COLOUR, number), compression)
    for episode in imported(tmp_path, 3):
        assert_true(episode, COLOUR)

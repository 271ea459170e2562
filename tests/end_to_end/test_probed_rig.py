"""From `recorder probe` to a dataset that LeRobot loads, for a rig of ten publishers, with no edit to the profile."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from recorder.meta.format.schema import window_times_column
from tests.scripts.bimanual_rig import JOINTS, RATES, phase_s
from tests.support.command import run, until
from tests.support.components import PROJECT, run_in
from tests.support.pictures import BITS
from tests.support.reading import read_episodes, read_json, read_lines
from tests.support.upstream import KeyedRecording


class Publishers:
    def __init__(self, folder):
        self.start, self.endpoints = time.time(), {name: f"ipc://{folder}/{n}" for n, name in enumerate(RATES)}
        self._running = {}

    def __enter__(self):
        for name in RATES:
            self.launch(name)
        return self

    def __exit__(self, *_):
        for name in list(self._running):
            self.kill(name)

    def launch(self, name):
        path = Path(self.endpoints[name].removeprefix("ipc://"))
        path.unlink(missing_ok=True)
        command = [sys.executable, "-m", "tests.scripts.bimanual_rig", name, self.endpoints[name], repr(self.start)]
        self._running[name] = subprocess.Popen(command, cwd=PROJECT)
        until(path.exists, name)

    def kill(self, name):
        process = self._running.pop(name)
        process.kill()
        process.wait()


def samples_of(episode, key):
    """Each sample once, in order."""
    times = episode[window_times_column(key)].ravel()
    values = episode[key].reshape(len(times), -1)
    return values[np.unique(times, return_index=True)[1]]


def check(episode, start):
    """Returns each arm's distances from the leading camera's true capture times, in seconds."""
    captured = {}
    for camera in ("top", "wrist", "side"):
        captured[camera] = episode[f"capture.{camera}.time_ns"] / 1e9 - start
        numbers = (captured[camera] - phase_s(camera)) * RATES[camera]
        assert np.abs(numbers - numbers.round()).max() < 0.001 * RATES[camera]
        assert np.array_equal(episode.shown(camera), numbers.round() % 2**BITS)
        assert np.abs(captured[camera] - captured["top"]).max() <= 0.5 / RATES[camera] + 0.001
    state, action = episode["observation.state"], episode["action"]
    assert (state[:, [1, 8]] == [1, 2]).all() and (action[:, [1, 8]] == [3, 4]).all()

    force = samples_of(episode, "observation.force")[:, 0]
    assert (np.diff(force) == 1).all() and len(force) >= (len(episode) - 1) * 500 / 30
    touch = samples_of(episode, "observation.tactile")
    assert (np.diff(touch[:, 0]) == 1).all() and (touch - touch[:, :1] == np.arange(256)).all()
    assert (np.diff(samples_of(episode, "observation.audio")[:, 0].astype(int)) % 2**15 == 1).all()
    latest_force = episode["observation.force"][:, -1, :1] / 500 + phase_s("ft")
    return np.abs(np.hstack([state[:, [0, 7]], action[:, [0, 7]], latest_force]) - captured["top"][:, None])


@pytest.mark.heavy
@pytest.mark.timeout(400)
def test_a_probed_rig_records_as_it_is_and_outlives_each_publisher(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    with Publishers(folder) as rig:
        probed = run("probe", *reversed(rig.endpoints.values()), "--output", folder)
        assert probed.returncode == 0, probed.stdout
        with KeyedRecording(root, folder / "rig.yaml") as recording:
            assert recording.take(6)["verdict"] == "kept", recording.events
            assert not recording.all("warning", "error")
            for name in RATES:
                recording.press()
                recording.next("started")
                time.sleep(0.5)
                rig.kill(name)
                recording.next("error", "has gone silent")
                recording.press()
                assert recording.next("committed")["reason"] == "outage", name
                rig.launch(name)
                recording.next("info", "is back")
            recording.press()
            time.sleep(4)
            recording.press()
            assert recording.next("committed")["verdict"] == "kept"
            assert recording.stop() == 0

    episodes, features = read_episodes(root), read_json(root / "meta/info.json")["features"]
    skews = np.vstack([check(episode, rig.start) for episode in episodes])
    print("p99 skew in ms:", np.percentile(skews, 99, axis=0) * 1e3, "over", len(skews), "rows")
    assert np.percentile(skews, 99, axis=0).max() <= 0.005
    names = [f"{side}_{name}" for side in ("left", "right") for name in [*JOINTS, "gripper"]]
    assert features["observation.state"]["names"] == features["action"]["names"] == names
    assert '"fx":80.0' in json.dumps(read_lines(root / "meta/recorder/ledger.jsonl"), separators=(",", ":"))

    loaded = run_in("lerobot-0.7.1", "lerobot_load.py", root)[str(root)]
    assert (loaded["episodes"], loaded["frames"], loaded["fps"]) == (2, len(skews), 30)
    shapes = {"observation.force": (35, 6), "observation.tactile": (9, 16, 16), "observation.audio": (1120, 1)}
    for row in loaded["rows"]:
        assert {key: np.shape(row[key]) for key in shapes} == shapes
        assert all(row[f"observation.images.{camera}"]["true_colours"] for camera in ("top", "wrist", "side"))

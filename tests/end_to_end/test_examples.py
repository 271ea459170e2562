"""The publishers in examples/, each recorded with no YAML."""

import subprocess
import sys
import tempfile

import numpy as np
import pytest

from tests.support.command import Recording
from tests.support.components import PROJECT
from tests.support.reading import read_episodes

pytestmark = pytest.mark.slow


def started(example, endpoint, *arguments):
    command = [sys.executable, "-m", "tests.scripts.stand_ins", f"examples/{example}.py", endpoint, *arguments]
    return subprocess.Popen(command, cwd=PROJECT, stderr=subprocess.PIPE, text=True)


def recorded(root, robot, example, *arguments):
    with tempfile.TemporaryDirectory() as folder, started(example, f"ipc://{folder}/s", *arguments) as process:
        places = ["--endpoint", f"robot=ipc://{folder}/s", "--endpoint", f"keys={robot.endpoints['keys']}"]
        try:
            with Recording(root, "publisher", *places) as recording:
                recording.next("ready")
                robot.take(0.4)
                recording.next("committed", verdict="kept")
        finally:
            process.kill()
    return read_episodes(root)[0]


def test_the_plain_loop(root, robot):
    episode = recorded(root, robot, "plain_loop")
    assert episode.frames["observation.images.front"][0].shape == (120, 160, 3)
    assert 0 < np.abs(episode["action"] - episode["observation.state"]).max() < 0.07


def test_the_gello_loop_pairs_each_action_with_the_state_before_it(root, robot):
    episode = recorded(root, robot, "gello_loop", "near")
    assert episode["action"].shape[1] == 7 and (episode["action"] - episode["observation.state"] == 0.125).all()


def test_the_gello_loop_does_not_start_from_another_pose():
    with started("gello_loop", "inproc://unused", "far") as process:
        assert "Match the robot's pose" in process.stderr.read() and process.wait() == 1

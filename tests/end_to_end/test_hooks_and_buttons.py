"""The two ways in which a lab's own rig plugs into a profile, besides its fields."""

import json

import numpy as np
import pytest

from tests.support.command import Recording, run, until
from tests.support.reading import ledger, read_episodes, read_json

pytestmark = pytest.mark.slow

HOOK = """
import os

class Travel:
    def __init__(self, scale):
        self.scale, self.first = scale, None

    def __call__(self, samples):
        if os.path.exists(__file__ + ".broken"):
            return 1 / 0
        arm = samples["arm"]
        self.first = arm.fields["q"][0] if self.first is None else self.first
        return {"observation.travel": [self.scale * (arm.fields["q"][0] - self.first), arm.age_s]}
"""


def with_hook(robot, folder, name="travel.py:Travel"):
    (folder / "travel.py").write_text(HOOK)
    profile = robot.profile(hook={"name": name, "sources": ["arm"], "options": {"scale": 2}})
    profile["features"]["observation.travel"] = {"dtype": "float64", "names": ["ticks", "age"]}
    return robot.write_profile(folder, profile)


def test_a_hook_is_new_for_each_take_and_sees_ages(tmp_path, root, robot):
    with Recording(root, with_hook(robot, tmp_path)) as recording:
        recording.next("ready")
        for _ in range(2):
            robot.take(0.4)
            recording.next("committed")
    for episode in read_episodes(root):
        ticks = episode["observation.state"][:, 0]
        assert np.array_equal(episode["observation.travel"][:, 0], 2 * (ticks - ticks[0]))
        age_s = (episode["capture.front.time_ns"] - episode["capture.arm.time_ns"]) / 1e9
        assert np.allclose(episode["observation.travel"][:, 1], age_s)
    assert read_json(root / "meta/modality.json")["state"]["travel"]["original_key"] == "observation.travel"


def test_a_hook_that_cannot_start_is_refused_before_a_take(tmp_path, root, robot):
    with Recording(root, with_hook(robot, tmp_path, "travel.py:Trvel")) as recording:
        assert recording.wait() == 1 and "Trvel" in recording.stderr() and not recording.all("ready")


def test_a_take_outlives_a_bug_in_the_hook_and_a_journal_alone_runs_no_code(tmp_path, root, robot):
    profile = with_hook(robot, tmp_path)
    (tmp_path / "travel.py.broken").touch()
    with Recording(root, profile) as recording:
        recording.next("ready")
        robot.take(0.4)
        recording.next("error", "ZeroDivisionError: division by zero (travel.py, line 10)")
        assert recording.stop() == 1
    (tmp_path / "travel.py.broken").unlink()
    refused = run("recover", root)
    assert refused.returncode == 1 and "needs `--profile`" in refused.stdout
    assert run("recover", root, "--profile", profile).returncode == 0 and len(read_episodes(root)) == 1


def test_buttons_act_on_their_rising_edge_and_a_shared_channel_is_filtered(tmp_path, root, robot):
    down = {"a": False, "b": False}
    robot.arm.edit = lambda _, message: message | {"pad": dict(down)}
    buttons = [
        {"source": "arm", "field": f"pad.{b}", "action": a} for b, a in (("b", "Discard"), ("a", "start_or_save"))
    ]
    controls = robot.profile()["controls"] | {"buttons": buttons, "zmq_only": ["C"]}

    def hold(**buttons):
        for state in (buttons, dict.fromkeys(buttons, False)):
            down.update(state)
            end = robot.tick() + 30
            until(lambda end=end: robot.tick() > end)

    with Recording(root, robot.write_profile(tmp_path, controls=controls, script_config_from="arm")) as recording:
        recording.next("ready")
        hold(a=True)
        robot.press("q"), robot.press("x")
        hold(a=True)
        hold(a=True)
        hold(a=True, b=True)
        assert [recording.next("committed")["reason"] for _ in range(2)] == [None, "operator"]
        assert recording.stop() == 0 and len(recording.all("started")) == 2
    assert ledger(root)[0]["script_config"]["hand"] == {"grip": 0.25}


def test_endpoints_can_be_changed_from_the_command_line(tmp_path, root, robot):
    profile = json.dumps(robot.profile())
    ports = {name: endpoint.rpartition(":")[2] for name, endpoint in robot.endpoints.items()}
    path = tmp_path / "rig.yaml"
    path.write_text(profile.replace(robot.endpoints["arm"], "tcp://127.0.0.2:1").replace(ports["keys"], "2"))
    flags = [
        "--host",
        "localhost",
        "--endpoint",
        f"arm={ports['arm']}",
        "--endpoint",
        f"keys=127.0.0.1:{ports['keys']}",
    ]
    with Recording(root, path, *flags) as recording:
        recording.next("ready")
        robot.press("c")
        recording.next("started")


READS_FILES = """
from pathlib import Path
from units import FACTOR

class Travel:
    def __init__(self, scale):
        self.scale = float(Path(scale).read_text())

    def __call__(self, samples):
        return {"observation.travel": FACTOR * self.scale + float(Path("offset.txt").read_text())}
"""


@pytest.mark.parametrize("name", ["code/travel.py:Travel", "travel:Travel"])
def test_a_hooks_relative_paths_start_from_the_profile_also_in_recovery(tmp_path, root, robot, name):
    (folder := tmp_path / "rig").joinpath("code").mkdir(parents=True)
    files = {"code/travel.py": READS_FILES, "travel.py": READS_FILES, "units.py": "FACTOR = 10", "scale.txt": "4"}
    for file, text in files.items():
        (folder / file).write_text(text)
    profile = robot.profile(hook={"name": name, "sources": ["arm"], "options": {"scale": "scale.txt"}})
    profile["features"]["observation.travel"] = {"size": 1}
    path = robot.write_profile(folder, profile)
    with Recording(root, path) as recording:
        recording.next("ready")
        robot.take(0.3)
        recording.next("error", "offset.txt")
        assert recording.stop() == 1
    (folder / "offset.txt").write_text("2")
    assert run("recover", root, "--profile", path.relative_to(tmp_path), cwd=tmp_path).returncode == 0
    assert set(read_episodes(root)[0]["observation.travel"].ravel()) == {42}

"""`recorder bridge`, under real LeRobot with a plugin robot and teleoperator."""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
import pytest

from recorder.meta.profile.profile import load_profile
from tests.support.command import run
from tests.support.components import PROJECT, python_of, run_in
from tests.support.depth import depth_map, read_depth
from tests.support.pictures import BITS, has_true_colours
from tests.support.reading import read_episodes, read_json
from tests.support.robot import PATIENT
from tests.support.upstream import KeyedRecording

LEROBOT = "lerobot-0.7.1"
RELEASED = {"bus": "off", "camera": "off", "leader": "off"}
NO_CAMERA = {"bus": "off", "leader": "off"}
ENDINGS = {  # how it ends; then its status, the last state of each part, and what it says
    "sigint": ({"signals": ["SIGINT"]}, 0, RELEASED, "Disconnected."),
    "sigterm": ({"signals": ["SIGTERM"]}, 0, RELEASED, "Disconnected."),
    "more signals": ({"signals": ["SIGINT", "SIGINT", "SIGTERM"]}, 0, RELEASED, "Disconnected."),
    "sighup, output closed": ({"signals": ["SIGHUP"], "closed": True}, 0, RELEASED, ""),
    "time is up": ({"flags": ["--teleop_time_s=0.2", "--jpeg"]}, 0, RELEASED, "Publishing on ipc://"),
    "hung read": ({"flags": ["--robot.fault=hangs"], "signals": ["SIGTERM"]}, 0, RELEASED, "Disconnected."),
    "at a prompt": ({"flags": ["--robot.fault=asks"], "signals": ["SIGINT"], "after": "bus on"}, 0, NO_CAMERA, "Move"),
    "camera lost": ({"flags": ["--robot.fault=unplugged"]}, 1, NO_CAMERA | {"camera": "on"}, "no picture"),
    "half connected": ({"flags": ["--robot.fault=camera_absent"]}, 1, NO_CAMERA, "ConnectionError: no camera"),
    "keeps torque": (
        {"flags": ["--robot.fault=camera_absent", "--robot.disable_torque_on_disconnect=false"]},
        *(1, NO_CAMERA | {"bus": "holding"}, "no camera"),
    ),
    "no leader": ({"flags": ["--teleop.fault=leader_absent"]}, 1, {}, "no leader"),
    "will not let go": (
        {"flags": ["--robot.fault=bus_clings"], "signals": ["SIGINT"]},
        *(1, RELEASED | {"bus": "leaving"}, "Check the robot"),
    ),
    "one bad step": ({"flags": ["--robot.fault=blinks"], "signals": ["SIGINT"]}, 0, RELEASED, "not published"),
    "stalled recorder": (
        {
            "flags": ["--robot.fault=large", "--dataset.fps=300"],
            "stalled_recorder": True,
            "after": "step 403",
            "signals": ["SIGINT"],
        },
        *(0, RELEASED, "Disconnected."),
    ),
    "dataset flag": ({"flags": ["--dataset.repo_id=a/b"]}, 1, {}, "Drop --dataset.repo_id"),
    "unknown robot": ({"flags": ["--robot.type=so_101"]}, 2, {}, "so101_follower"),
    "no rate": ({"flags": ["--fps=0"]}, 1, {}, "fps"),
    "bad address": ({"flags": ["--bind=ipc:///no/such/folder/bridge"]}, 1, {}, "Choose another address"),
}


def environment(home):
    path = os.pathsep.join([str(PROJECT), str(PROJECT / "tests/scripts/plugin")])
    return {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1", "HF_HOME": str(home), "HF_LEROBOT_HOME": str(home)}


@contextmanager
def running(folder, command, *flags, robot=()):
    notes = folder / "notes"
    robot = robot or ["--robot.type=bench_arm", f"--robot.port={notes}"]
    devices = [*robot, "--teleop.type=bench_leader", f"--teleop.port={notes}"]
    program, *subcommand = command.split()
    arguments = [python_of(LEROBOT).with_name(program), *subcommand, *devices, *flags]
    env = os.environ | environment(folder)
    with subprocess.Popen(arguments, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_without_lerobot_it_prints_the_line_that_installs_it():
    if find_spec("lerobot"):
        pytest.skip("LeRobot is installed here")
    done = run("bridge", "--robot.type=so101_follower")
    assert done.returncode == 1 and "pip install" in done.stderr and "[lerobot]" in done.stderr


@pytest.mark.heavy
def test_it_disconnects_however_it_ends(tmp_path):
    cases = json.dumps({case: how for case, (how, *_) in ENDINGS.items()})
    results = run_in(LEROBOT, "bridge_endings.py", cases, env=environment(tmp_path))
    for case, (how, status, parts, said) in ENDINGS.items():
        ended = results[case]
        assert (ended["status"], ended["parts"]) == (status, parts), (case, ended["output"])
        assert said in ended["output"] and "Traceback" not in ended["output"], (case, ended["output"])
        assert ended["heard"] == ("stalled_recorder" in how), case


@pytest.mark.heavy
def test_it_records_what_lerobot_record_would_and_resumes_its_dataset(root, tmp_path):
    theirs = tmp_path / "theirs"
    dataset = {"repo_id": "local/test", "root": theirs, "single_task": "theirs", "num_episodes": 1}
    dataset |= {"episode_time_s": 0.5, "push_to_hub": "false"}
    flags = [f"--dataset.{name}={value}" for name, value in dataset.items()]
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    patient = load_profile("lerobot").model_dump(mode="json", exclude_unset=True)
    patient["sources"]["robot"] |= PATIENT
    (profile := tmp_path / "rig.yaml").write_text(json.dumps(patient))
    with running(tmp_path, "recorder bridge", f"--bind={port}") as bridge:
        with running(tmp_path, "lerobot-record", *flags, "--play_sounds=false") as process:
            output, _ = process.communicate()
            assert process.returncode == 0, output
        assert any(f"Publishing on tcp://127.0.0.1:{port}." in line for line in bridge.stdout)
        for folder in (root, theirs):
            with KeyedRecording(folder, profile, "--endpoint", f"robot={port}") as recording:
                assert recording.take(0.7)["verdict"] == "kept"
        bridge.send_signal(signal.SIGINT)
        output, _ = bridge.communicate()
        assert bridge.returncode == 0, output

    our_info, their_info = (read_json(folder / "meta/info.json") for folder in (root, theirs))
    assert (our_info["fps"], our_info["robot_type"]) == (their_info["fps"], their_info["robot_type"])
    assert {key for key in our_info["features"] if not key.startswith("capture.")} == their_info["features"].keys()
    for key, feature in their_info["features"].items():
        assert our_info["features"][key] | {"info": None} == feature | {"info": None}

    [ours], [original, added] = read_episodes(root), read_episodes(theirs)
    for episode, folder, number, limit in ((ours, root, 0, 5), (original, theirs, 0, 9), (added, theirs, 1, 5)):
        steps = episode["observation.state"][:, 0]
        assert np.array_equal(episode.shown(), steps % 2**BITS)
        assert (episode["observation.state"][:, 1] == 0.25).all()
        # LeRobot stores what the leader asked for, and we store what the arm was sent.
        assert np.array_equal(episode["action"], np.transpose([steps + 0.5, np.minimum(steps % 10, limit)]))
        assert has_true_colours(episode.frames["observation.images.front"][0])
        depths = read_depth(folder, number, "observation.images.front_depth")
        assert np.abs(depths - [depth_map(int(step)) for step in steps])[:, 1:].max() < 2.3
    assert run_in(LEROBOT, "lerobot_frames.py", root, theirs) == [len(ours), len(original) + len(added)]


@pytest.mark.heavy
def test_a_simulated_robot_is_reset_when_its_episode_ends(root, tmp_path):
    endpoint, robot = f"ipc://{tmp_path}/bridge", ["--robot.type=sim", "--robot.env.type=bench"]
    with running(tmp_path, "recorder bridge", f"--bind={endpoint}", robot=robot) as bridge:
        assert any("Publishing on" in line for line in bridge.stdout)
        with KeyedRecording(root, "lerobot", "--endpoint", f"robot={endpoint}") as recording:
            assert recording.take(1)["verdict"] == "kept"
    [episode] = read_episodes(root)
    assert set(episode["observation.state"][:, 0]) == {0, 1, 2, 3, 4}

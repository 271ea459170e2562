"""Real rclpy publishers, and a recorder that runs beside them on NumPy 1.26."""

import json
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from mcap.reader import make_reader

from recorder import Dataset
from recorder.teleop.controls.remote import send
from tests.support.command import RECORDER, Recording, run
from tests.support.components import PROJECT, run_in
from tests.support.pictures import has_true_colours, number_on
from tests.support.ros import ros_network

pytestmark = pytest.mark.heavy
JOINTS = ["shoulder", "elbow", "wrist"]


@pytest.fixture
def ros(tmp_path):
    with ros_network(tmp_path / "ros") as network:
        epoch = int(time.time())
        network.publish = lambda *parts: network.start("tests.scripts.ros_rig", epoch, *parts)
        yield network


def written(folder, topics, **settings):
    """A profile. Outages are long, so that a busy machine makes none."""
    sources = {name: {"endpoint": f"ros2:{topic}", "outage_after_s": 1.5} for name, topic in topics.items()}
    (path := folder / "rig.yaml").write_text(json.dumps({"name": "ros", "fps": 30, "sources": sources} | settings))
    return path


def arm_and_camera(folder):
    state = {"parts": {"arm": {"source": "arm", "field": "position", "names": JOINTS}}}
    topics = {"arm": "/joint_states", "cam": "/front/image_raw/compressed"}
    return written(folder, topics, cameras={"front": {"source": "cam"}}, features={"observation.state": state})


def take(recording, root, seconds):
    send(["c"], root)
    recording.next("started")
    time.sleep(seconds)
    send(["c"], root)
    return recording.next("committed")


def skew_ms(episode, values, camera="front"):
    """The rig puts the capture time in each signal and each picture."""
    return 1000 * np.abs(values - np.array([number_on(frame) for frame in episode.frames(camera)]) / 30)


def test_every_installed_type_decodes_as_rclpy_wrote_it(ros):
    found = json.loads(ros.run("-m", "tests.scripts.ros_types").stdout)
    assert found["types"] > 100 and found["wrong"] == [] and found["numpy"] == "1.26.4"


def test_a_rig_is_recorded_by_one_node_that_only_listens(ros, root, tmp_path):
    ros.publish("front", "wrist", "depth", "info", "arm", "gripper", "command", "pose", "base", "tactile")
    topics = {
        "front_cam": "/front/image_raw/compressed",
        "wrist_cam": "/wrist/image_raw",
        "top_cam": "/top/depth/image_raw",
        "info": "/front/camera_info",
        "arm": "/joint_states",
        "gripper": "/joint_states",
        "command": "/arm_controller/joint_trajectory",
        "pose": "/tool_pose",
        "base": "/cmd_vel",
        "tactile": "/tactile",
    }
    cameras = {name: {"source": f"{name}_cam", "depth": name == "top"} for name in ("front", "wrist", "top")}
    cameras["front"]["calibration"] = {"source": "info"}
    parts = {
        "observation.state": {
            "arm": {"source": "arm", "field": "position", "names": JOINTS},
            "gripper": {"source": "gripper", "field": "position", "names": ["finger"]},
            "tool": {"source": "pose", "field": "pose.position.x,y,z", "names": ["x", "y", "z"]},
        },
        "action": {
            "arm": {"source": "command", "field": "points.0.positions", "names": JOINTS},
            "base": {"source": "base", "field": "linear.x", "size": 1},
        },
        "observation.tactile": {"pad": {"source": "tactile", "field": "data", "shape": [16, 16]}},
    }
    features = {key: {"parts": each} for key, each in parts.items()}
    profile = written(tmp_path, topics, cameras=cameras, features=features, align_to="front")
    with Recording(root, profile, prefix=ros.python) as recording:
        recording.next("ready")
        assert take(recording, root, 3)["verdict"] == "kept"
        [node] = json.loads(ros.run("-m", "tests.scripts.ros_node_info").stdout)
        assert recording.stop() == 0
    assert not [event for event in recording.all("warning") if "Skipped" in event["message"]]
    assert node["offers"] == [] and node["qos"].keys() == set(topics.values())
    assert node["qos"]["/joint_states"] == ["RELIABLE", "VOLATILE"]
    assert node["qos"]["/wrist/image_raw"] == ["BEST_EFFORT", "VOLATILE"]
    assert node["qos"]["/front/camera_info"] == ["RELIABLE", "TRANSIENT_LOCAL"]

    [episode] = Dataset(root)
    state, action = episode["observation.state"], episode["action"]
    assert (state[:, 1:3] == [2, 3]).all() and (action[:, 1:3] == [5, 6]).all()
    assert np.percentile(skew_ms(episode, state[:, 0]), 99) <= 5
    assert np.median(skew_ms(episode, state[:, 3])) <= 10 and np.median(skew_ms(episode, action[:, 3])) <= 34
    assert (episode["observation.tactile"][:, 1, 0] == 16).all()
    assert all(has_true_colours(next(iter(episode.frames(name)))) for name in ("front", "wrist"))
    assert {round(float(np.median(frame)), -1) for frame in episode.frames("top")} == {1500, 2500}
    with episode.raw.open("rb") as file:
        summary = make_reader(file).get_summary()
    kinds = {each.topic: summary.schemas[each.schema_id].name for each in summary.channels.values() if each.schema_id}
    assert kinds["arm"] == "sensor_msgs/msg/JointState" and kinds["info"] == "sensor_msgs/msg/CameraInfo"


def test_a_killed_publisher_or_node_is_an_outage_and_a_killed_recorder_recovers_without_ros(ros, root, tmp_path):
    ros.publish("front")
    arm = ros.publish("arm")
    with Recording(root, arm_and_camera(tmp_path), prefix=ros.python) as recording:
        recording.next("ready")
        send(["c"], root)
        recording.next("started")
        time.sleep(0.5)
        arm.kill()
        recording.next("error", "arm has gone silent")
        send(["c"], root)
        assert recording.next("committed")["reason"] == "outage"
        assert {event.get("stream") for event in recording.all("error")} == {"arm"}
        ros.publish("arm, best effort")  # while the graph still lists the dead, reliable one
        recording.next("info", "arm is back")
        assert take(recording, root, 1)["verdict"] == "kept"

        children = psutil.Process(recording.process.pid).children()
        [node] = [child for child in children if "_NodeDriver" in " ".join(child.cmdline())]
        node.send_signal(signal.SIGKILL)
        recording.next("warning", "its driver stopped")
        recording.next("info", "arm is back")
        recording.next("info", "front is back")
        send(["c"], root)
        recording.next("started")
        time.sleep(1.5)
    assert run("recover", root).returncode == 0
    recovered = list(Dataset(root / "discarded"))[-1]
    assert recovered.reason == "recovered" and (recovered["observation.state"][:, 1:] == [2, 3]).all()


def test_a_bag_that_is_recorded_beside_a_live_take_gives_the_same_rows(ros, root, tmp_path):
    ros.publish("front", "arm")
    topics = "/joint_states=JointState", "/front/image_raw/compressed=CompressedImage"
    bag_recorder = ros.start("tests.scripts.ros_bag_recorder", tmp_path / "bag", *topics)
    with Recording(root, profile := arm_and_camera(tmp_path), prefix=ros.python) as recording:
        recording.next("ready")
        time.sleep(1)
        assert take(recording, root, 3)["verdict"] == "kept"
    time.sleep(0.5)
    bag_recorder.send_signal(signal.SIGINT)
    bag_recorder.wait()
    [live] = Dataset(root)
    first, last = live["capture.front.time_ns"].ravel()[[0, -1]] / 1e9
    flags = "--profile", profile, "--task", live.task, "--cut-at", f"{first - 0.01:.3f}-{last + 0.01:.3f}"
    assert run("import", tmp_path / "bag", "--output", tmp_path / "imported", *flags).returncode == 0
    [imported] = Dataset(tmp_path / "imported")
    for key in ("observation.state", "capture.front.stale", "capture.arm.stale"):
        assert np.array_equal(imported[key], live[key])
    assert np.abs(imported["capture.arm.time_ns"] - live["capture.arm.time_ns"]).max() < 1e6
    assert all(map(np.array_equal, imported.frames("front"), live.frames("front")))


def test_a_topic_that_nothing_publishes_is_named(ros, root, tmp_path):
    ros.publish("front")
    with Recording(root, arm_and_camera(tmp_path), prefix=ros.python) as recording:
        assert recording.next("warning", "nothing publishes it")["stream"] == "arm"
        ros.publish("arm")
        recording.next("ready")


def test_a_type_that_is_not_installed_costs_only_its_topic(ros, root, tmp_path):
    ros.publish("front", "arm", "command")
    (tmp_path / "trajectory_msgs.py").touch()  # hides the real package from the recorder
    profile = json.loads((path := arm_and_camera(tmp_path)).read_text())
    profile["sources"]["command"] = {"endpoint": "ros2:/arm_controller/joint_trajectory"}
    path.write_text(json.dumps(profile))
    *inside, python = ros.python
    with Recording(root, path, prefix=[*inside, f"PYTHONPATH={tmp_path}:{PROJECT}", python]) as recording:
        assert recording.next("warning", "Source the workspace that has trajectory_msgs")["stream"] == "command"
        recording.next("ready")


def test_the_probe_writes_a_profile_whose_dataset_lerobot_loads(ros, root, tmp_path):
    ros.publish("front", "front raw", "wrist", "info", "joy", "tactile")
    ros.publish("arm", "gripper", "command", "force")
    probed = ros.run(RECORDER, "probe", "ros2:", "--output", tmp_path / "probe")
    assert probed.returncode == 0, probed.stdout
    for text in ("sensor_msgs/msg/JointState", "ros2:/rosout", "same images as /front/image_raw/compressed"):
        assert text in " ".join(probed.stdout.split())
    [profile] = Path(tmp_path / "probe").glob("*.yaml")
    with Recording(root, profile, prefix=ros.python) as recording:
        recording.next("ready")
        assert take(recording, root, 4)["verdict"] == "kept"
        assert recording.stop() == 0

    dataset = Dataset(root)
    [episode], features = dataset, json.loads((root / "meta/info.json").read_text())["features"]
    joints = features["action"]["names"]
    assert sorted(joints) == sorted(JOINTS) and sorted(features["observation.state"]["names"]) == sorted(
        [*JOINTS, "finger"]
    )
    assert [name for name in features["observation.state"]["names"] if name != "finger"] == joints
    forces = np.unique(episode["observation.force"][:, :, 1])
    assert len(forces) > 700 and (np.diff(forces) == 1).all()
    for key in ("observation.state", "action"):
        times = episode[key][:, features[key]["names"].index("shoulder")]
        assert np.percentile(skew_ms(episode, times), 99) <= 5
    loaded = run_in("lerobot-0.7.1", "lerobot_load.py", root)[str(root)]
    assert loaded["frames"] == len(episode) >= 120
    for row in loaded["rows"]:
        assert row["observation.images.front"]["true_colours"] and row["observation.images.wrist"]["true_colours"]
        assert np.shape(row["observation.tactile"])[-2:] == (16, 16)

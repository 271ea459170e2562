"""The probe with transports and protocols other than ZeroMQ's own."""

import cv2
import numpy as np
import pytest

from recorder.meta.profile.profile import Profile, load_profile
from recorder.probe.discover import discover
from recorder.probe.endpoints import ProbedEndpoint
from recorder.probe.files import save_snapshots
from recorder.probe.starter_profile import StarterProfile
from recorder.sources.discovery import FoundSource
from recorder.sources.reader import SourceReader
from tests.end_to_end.test_plugins import ENTRY_POINTS, Sensor, installed
from tests.probe.rigs import START, Sender, as_json, heard, moving, sends
from tests.probe.test_layout import names
from tests.support.command import run
from tests.support.pictures import number_on
from tests.support.ros_messages import frames, header
from tests.support.upstream import Playing, packb
from tests.support.video import Video


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["tcp", "udp"])
def test_a_labs_own_transport_and_protocol_are_probed(tmp_path, scheme):
    with Sensor(scheme) as sensor:
        env = installed(tmp_path, ENTRY_POINTS)
        done = run("probe", f"force={sensor.endpoint}", "--seconds", 1.5, "--output", tmp_path, env=env)
    assert done.returncode == 0 and "could not be read" in done.stdout, done.stdout
    text = (tmp_path / "rig.yaml").read_text()
    assert all(line in text for line in (sensor.endpoint, "protocol: csv", "time_field: time", "observation.force"))


@pytest.mark.slow
def test_a_name_says_which_arm_leads(tmp_path):
    arm = sends("", 30, lambda n, t: {"q": moving(t, 6)})
    with Playing(lambda *now: [arm.compose(*now)]) as one, Playing(lambda *now: [arm.compose(*now)]) as other:
        unnamed = run("probe", one.port, other.port, "--seconds", 1, "--output", tmp_path / "unnamed")
        run("probe", one.port, f"leader={other.port}", "--seconds", 1, "--output", tmp_path)
    assert "No action was found" in unnamed.stdout and "next-state" in unnamed.stdout
    profile = load_profile(tmp_path / "rig.yaml")
    assert [(key, profile.sources[part.source].endpoint) for key, _, part in profile.parts()] == [
        ("observation.state", one.endpoint),
        ("action", other.endpoint),
    ]


def test_a_host_may_have_a_transports_name():
    assert discover(["camera:5555"]) == [[FoundSource("tcp://camera:5555")]]


def test_ros_joints_are_split_by_limb_and_commands_follow_their_order():
    arms = {side: [f"{side}_{joint}" for joint in ("pan", "lift", "elbow")] for side in ("left", "right")}
    mixed = [name for pair in zip(arms["right"], arms["left"], strict=True) for name in pair]

    def joint_state(joints):
        return lambda t: frames(
            "sensor_msgs/JointState", header=header(t - START), name=joints, position=moving(t, len(joints))
        )

    def trajectory(joints):
        return lambda t: frames(
            "trajectory_msgs/JointTrajectory", joint_names=joints, points=[{"positions": [1, 2, 3]}]
        )

    topics = {
        "joint_states": [joint_state(mixed), joint_state(["left_finger_joint"])],  # from two nodes
        "arm_b/joint_trajectory": [trajectory(arms["right"][::-1])],
        "arm_a/joint_trajectory": [trajectory(arms["left"][::-1])],
    }
    probed = [ProbedEndpoint(FoundSource(f"ros2:/{topic}", name=topic)) for topic in topics]
    for each, nodes in zip(probed, topics.values(), strict=True):
        for t in START + np.arange(50) / 50:
            for node in nodes:
                each.add(node(float(t)), t + 0.002)
    profile = Profile.model_validate(StarterProfile(probed).profile())
    assert names(profile, "observation.state") == [*arms["left"], "left_finger_joint", *arms["right"]]
    assert names(profile, "action") == [*arms["left"], *arms["right"]]
    reader = SourceReader(profile, profile.features["action"].parts["left_joints"].source)
    assert reader.check(reader.unpack(topics["arm_a/joint_trajectory"][0](0))).values == [[3, 2, 1]]


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("form", ["bare", "multipart", "field"])
def test_a_video_camera_is_found_though_the_probe_joins_between_keyframes(codec, form, tmp_path):
    packets = [data for _, data in Video(codec, frames=70).packets[5:]]
    forms = {
        "bare": lambda n, t: [b"head", packets[n]],
        "multipart": lambda n, t: [b"head", as_json({"t": t}), packets[n]],
        "field": lambda n, t: [b"head", packb({"t": t, "data": packets[n]})],
    }
    starter = StarterProfile(heard([Sender(30, forms[form])]))
    profile = Profile.model_validate(starter.profile())
    assert (list(profile.cameras), profile.fps, profile.features) == (["head"], 30, {})
    assert profile.sources["head_source"].time_field == (None if form == "bare" else "t")
    [path] = save_snapshots(starter.snapshots, tmp_path)
    assert number_on(cv2.imread(path)[..., ::-1]) == 65

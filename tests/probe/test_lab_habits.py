"""Layouts for the habits of ros2_control, RealSense's ROS driver and publishers that use no topics."""

import numpy as np
import pytest

from recorder.meta.profile.profile import Profile
from recorder.probe.endpoints import ProbedEndpoint
from recorder.probe.starter_profile import StarterProfile
from recorder.sources.discovery import FoundSource
from recorder.sources.fields import MalformedError
from recorder.sources.reader import SourceReader
from recorder.sources.windows import sample_rate_hz
from tests.probe.rigs import START, VIPER, camera, moving, named, sends
from tests.probe.test_layout import names, proposed
from tests.support.ros_messages import frames, header
from tests.support.upstream import packb

POSE = {"pan": 0.3, "lift": -1.57, "elbow": 1.2, "wrist_1": -1.57, "wrist_2": -0.7, "wrist_3": 2.5}


def probed_ros(topics):
    probed = [ProbedEndpoint(FoundSource(f"ros2:/{topic}", name=topic)) for topic in topics]
    for each, message in zip(probed, topics.values(), strict=True):
        for t in np.arange(50) / 50:
            each.add(message(float(t)), START + t + 0.002)
    return StarterProfile(probed)


def joint_states(pose, **more):
    listed = sorted(pose)
    position = [pose[name] for name in listed]
    return lambda t: frames("sensor_msgs/JointState", header=header(t), name=listed, position=position, **more)


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        ([0.31, -1.56, 1.21, -1.58, -0.69, 2.5], [1.21, -1.56, 0.31, -1.58, -0.69, 2.5]),
        ([1.2, -1.57, 0.3, -1.57, -0.7, 2.5], None),
        ([0.3, -1.57, 1.2, -1.57, -0.7, 9.0], None),  # no order explains it
        ([0.0] * 6, None),
    ],
)
def test_a_command_without_names_gets_the_order_that_its_values_show(sent, stored):
    def command(_):
        return frames("std_msgs/Float64MultiArray", data=sent)

    starter = probed_ros({"joint_states": joint_states(POSE), "forward_position_controller/commands": command})
    profile = Profile.model_validate(starter.profile())
    (part,) = profile.features["action"].parts.values()
    reader = SourceReader(profile, part.source)
    assert reader.check(reader.unpack(command(0))).values == [stored or sent]
    assert part.names == (sorted(POSE) if stored else None)


def test_an_effort_that_is_always_nan_is_named_and_left_out():
    starter = probed_ros({"joint_states": joint_states(POSE, velocity=[0.0] * 6, effort=[float("nan")] * 6)})
    assert list(starter.features) == ["observation.state", "observation.velocity"]
    assert [(entry.path, entry.why) for entry in starter.left_out] == [("effort", "it is always NaN")]


def test_colour_and_depth_each_get_their_own_calibration():
    def info(fx):
        return lambda n, t: {"k": [fx, 0, 48, 0, fx, 32, 0, 0, 1]}

    senders = [camera("camera/color/image_raw", 30), camera("camera/depth/image_raw", 30), camera("wrist", 30)]
    senders += [sends("camera/color/camera_info", 30, info(90)), sends("camera/depth/camera_info", 30, info(60))]
    profile = proposed([sender._replace(endpoint="tcp://127.0.0.1:5000") for sender in senders])
    topics = {name: source.topic for name, source in profile.sources.items()}
    assert {topics[c.source]: c.calibration and topics[c.calibration.source] for c in profile.cameras.values()} == {
        "camera/color/image_raw": "camera/color/camera_info",
        "camera/depth/image_raw": "camera/depth/camera_info",
        "wrist": None,
    }


def test_state_and_action_name_their_joints_alike_beside_poses():
    def leader(n, t):
        return {"joint_names": VIPER, "qpos": moving(t, 7)}

    def follower(n, t):
        return leader(n, t) | {"ee_pose": {"position": named(t, "xyz")}}

    arms = {"puppet": follower, "master": leader}
    profile = proposed([sends(f"{arm}_{side}", 50, arms[arm]) for arm in arms for side in ("left", "right")])
    assert names(profile, "observation.state")[:14] == names(profile, "action")


def test_a_source_without_a_topic_is_named_after_what_it_sends():
    fields = {"q": 6, "wrench": 6, "pcm": 160, "pedal": 1}
    senders = [sends("", 50, lambda n, t, key=key: {key: moving(t, fields[key])}) for key in fields]
    assert list(proposed(senders).sources) == ["state", "force", "audio", "buttons"]


@pytest.mark.parametrize("name", ["rate_hz", "sample_rate", "samplerate", "sampling_rate"])
def test_a_blocks_rate_has_several_usual_names(name):
    assert sample_rate_hz({"mic": {"pcm": [0, 1], name: 44_100}}, "mic.pcm") == 44_100


@pytest.mark.parametrize("nested", [False, True])
def test_a_sender_that_later_reorders_its_named_joints_is_rejected(nested):
    def message(t, **names):
        arm = {"qpos": moving(t, 7)} | names
        return {"arm": arm} if nested else arm

    profile = proposed([sends("", 50, lambda n, t: message(t, joint_names=VIPER))])
    reader = SourceReader(profile, "state")
    for same in (message(0, joint_names=VIPER), message(0)):
        assert reader.is_for_us(reader.unpack([packb(same)]))
    with pytest.raises(MalformedError, match="may be in another order"):
        reader.is_for_us(reader.unpack([packb(message(0, joint_names=sorted(VIPER)))]))

"""The layout that the probe proposes for rigs of different naming habits."""

import pickle
import random
import re

import numpy as np
import pytest

from recorder.meta.profile.profile import Profile
from recorder.meta.profile.setup import RecordingSetup
from recorder.probe.report import layout_report, report
from recorder.probe.starter_profile import StarterProfile
from recorder.sources.reader import SourceReader
from tests.probe import rigs
from tests.probe.rigs import Sender, camera, heard, moving, sends


def proposed(senders):
    return Profile.model_validate(StarterProfile(heard(senders)).profile())


def fields_of(profile, feature):
    return [f"{profile.sources[p.source].topic} {p.field}".strip() for p in profile.features[feature].parts.values()]


def shapes(profile):
    return {key: vector.shape for key, vector in profile.features.items()}


def names(profile, feature):
    setup = RecordingSetup(profile=profile, sizes=dict.fromkeys(profile.cameras, (96, 64)))
    return setup.dataset_schema().features[feature].names


def told(senders):
    probed = heard(senders)
    starter = StarterProfile(probed)
    return "\n".join([*(line for each in probed for line in report(each)), *layout_report(starter)])


def test_lerobots_habits():
    profile = proposed(rigs.LEROBOT)
    assert shapes(profile) == {"observation.state": (15,), "action": (15,)}
    assert names(profile, "observation.state") == names(profile, "action") == rigs.BOTH_SO101 + rigs.WHEELS


def test_alohas_habits():
    profile = proposed(rigs.ALOHA)
    sides = ("left", "right")
    state, action = ([f"/{arm}_{side}/joint_states position" for side in sides] for arm in ("puppet", "master"))
    assert fields_of(profile, "observation.state") == [*state, "/base base_vel"]
    assert fields_of(profile, "action") == [*action, "/base base_action"]
    assert names(profile, "action")[:14] == [f"{side}_{joint}" for side in sides for joint in rigs.VIPER]
    assert shapes(profile)["observation.velocity"] == shapes(profile)["observation.effort"] == (14,)
    assert (profile.fps, next(iter(profile.cameras))) == (30, "cam_high")
    assert {name: c.rate_hz for name, c in profile.cameras.items() if c.rate_hz} == {"cam_low": 15}


def test_gellos_habits():
    profile = proposed(rigs.GELLO)
    assert fields_of(profile, "observation.state") == ["joint_positions", "gripper_position", "ee_pos_quat"]
    assert fields_of(profile, "action") == ["gello joints", "gello gripper"]
    assert fields_of(profile, "teleop.buttons") == ["gello pedal"]
    assert {source.time_field for source in profile.sources.values()} == {"wall", "time_ms", None}
    assert re.search(r"protocol gr00t-camera.*clock offset -0.002 s", told(rigs.GELLO))


def test_unitrees_habits():
    profile = proposed(rigs.UNITREE)
    hands = [f"hands {{}}.{side}_ee.qpos" for side in ("left", "right")]
    state, action = ([hand.format(group) for hand in hands] for group in ("states", "actions"))
    assert fields_of(profile, "observation.state") == [*state, "rt/lowstate motor_state.0:29.q"]
    assert fields_of(profile, "action") == [*action, "rt/lowcmd motor_cmd.0:29.q"]
    assert shapes(profile)["observation.imu"] == (14, 10)


def test_frankas_habits():
    profile = proposed(rigs.FRANKA)
    assert fields_of(profile, "observation.state") == ["franka q", "franka_gripper width", "franka O_T_EE"]
    assert fields_of(profile, "action") == ["franka q_d", "gripper_cmd width"]
    assert fields_of(profile, "observation.force") == ["franka O_F_ext_hat_K"]
    sources = profile.sources
    assert (profile.fps, sources["franka"].time_field, sources["franka_gripper"].rate_hz) == (30, "time", 10)
    assert sources["gripper_cmd"].latched and sources["gripper_cmd"].required


def test_universal_robots_habits():
    profile = proposed(rigs.UR)
    assert fields_of(profile, "observation.state") == ["rtde actual_q", "robotiq position", "rtde actual_TCP_pose"]
    assert fields_of(profile, "action") == ["rtde target_q", "robotiq position_request"]
    assert shapes(profile)["observation.signal"] == (28, 6) and not profile.sources["battery"].required
    assert profile.cameras["head_depth"].depth.unit_m == 1e-4 and all(c.calibration for c in profile.cameras.values())


def test_two_arms_that_share_a_topic_and_send_poses():
    profile = proposed(rigs.CARTESIAN)
    for feature, pose, gripper in (
        ("observation.state", "currentPose", "gripperOpen"),
        ("action", "targetPose", "gripperCommand"),
    ):
        arm = [f"arms {pose}.position.x,y,z", f"arms {pose}.orientation.x,y,z,w", f"arms {gripper}"]
        assert fields_of(profile, feature) == arm * 2
        sources = [profile.sources[part.source] for part in profile.features[feature].parts.values()]
        assert [source.skip_if for source in sources] == [{"arm": "right"}] * 3 + [{"arm": "left"}] * 3
        assert {source.time_field for source in sources} == {"captureTimeUs"}
    assert shapes(profile)["observation.force"] == (28, 6)
    assert fields_of(profile, "teleop.leader") == ["vr right.pose"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_rig_of_everything_in_any_order(seed):
    profile = proposed(random.Random(seed).sample(rigs.BIMANUAL, len(rigs.BIMANUAL)))
    for feature, arm in (("observation.state", "follower"), ("action", "leader")):
        assert fields_of(profile, feature) == [f"{arm}_{s} {f}" for s in ("left", "right") for f in ("q", "gripper")]
    assert names(profile, "action") == names(profile, "observation.state")
    assert shapes(profile) == {
        "observation.state": (14,),
        "action": (14,),
        "observation.force_left": (35, 6),
        "observation.force_right": (35, 6),
        "observation.tactile": (16, 16),
        "observation.audio": (1120, 1),
        "teleop.buttons": (1,),
    }
    cameras = profile.cameras
    assert (profile.fps, [*cameras], cameras["side"].rate_hz) == (30, ["top", "wrist", "side"], 15)
    assert cameras["top"].calibration.field == "intrinsics" and cameras["side"].calibration.source == "side_info"
    assert not cameras["wrist"].calibration and profile.sources[cameras["wrist"].source].time_field == "stamp_ns"


@pytest.mark.parametrize("rig", ["LEROBOT", "ALOHA", "GELLO", "UNITREE", "FRANKA", "CARTESIAN", "BIMANUAL", "UR"])
def test_the_recorder_reads_each_part_and_no_field_goes_unmentioned(rig):
    probed = heard(senders := getattr(rigs, rig))
    starter = StarterProfile(probed)
    profile, read = Profile.model_validate(starter.profile()), set()
    for number, sender in enumerate(senders):
        message = sender.compose(0, rigs.START)
        for name, source in profile.sources.items():
            if source.endpoint == (sender.endpoint or f"tcp://127.0.0.1:{5000 + number}"):
                reader = SourceReader(profile, name)
                fields = reader.unpack(message if isinstance(message, list) else [message])
                if reader.is_for_us(fields):
                    reader.check(fields)
                    assert all(reader.image(fields, camera)[0].measure() == (96, 64) for camera in reader.cameras)
                    read.add(name)
    assert read == set(profile.sources)
    stored = {(part.topic, path) for f in starter.features.values() for part in f.parts for path in part.paths}
    mentioned = stored | {(entry.topic, entry.path) for entry in starter.left_out}
    intrinsics = [camera.intrinsics for camera in starter.cameras if camera.intrinsics]
    for topic in (topic for each in probed for topic in each.topics.values()):
        for path in topic.fields.keys() - {topic.time_field(), topic.counter_field()}:
            assert (topic, path) in mentioned or any(t is topic and path.startswith(at) for t, at in intrinsics)


@pytest.mark.parametrize(
    ("rates", "fps", "slower"),
    [([60, 30, 15], 30, [15]), ([10, 15], 15, [10]), ([60, 60, 30], 60, [30]), ([25, 29.97, 30], 30, [25])],
)
def test_fps_suits_the_cameras(rates, fps, slower):
    profile = proposed([camera(f"cam{n}", hz) for n, hz in enumerate(rates)])
    stated = [camera.rate_hz for camera in profile.cameras.values()]
    assert (profile.fps, stated[0], [hz for hz in stated if hz]) == (fps, None, slower)


@pytest.mark.slow
def test_near_clocks_are_shown_and_not_guessed():
    arm = sends("arm", 100, lambda n, t: {"t": t - 0.8, "q": moving(t, 6)}, endpoint="tcp://192.0.2.1:5000")
    senders = [camera("top", 30), arm]
    assert "0.80 s behind" in told(senders) and "`clock: shared`" in told(senders) and "`clock: arm`" in told(senders)
    assert not any(source.clock for source in proposed(senders).sources.values())
    assert "clock:" not in told(rigs.BIMANUAL)


@pytest.mark.parametrize("stamp", [lambda t: int(t), lambda t: round(t, 1), lambda t: t / 2])
def test_stamps_that_the_recorder_would_refuse_are_not_used(stamp):
    senders = [sends("arm", 100, lambda n, t: {"time": stamp(t), "q": moving(t, 6)})]
    profile = proposed(senders)
    assert profile.sources["arm"].time_field is None and fields_of(profile, "observation.state") == ["arm q"]
    assert "dated by arrival" in told(senders)


def test_cameras_that_share_a_socket_are_told_apart():
    def imagezmq(name):
        def compose(n, t):
            return [rigs.as_json({"msg": name, "t": t, "dtype": "uint8", "shape": [64, 96, 3]}), pixels + np.uint8(n)]

        return Sender(30, lambda n, t: list(map(bytes, compose(n, t))), endpoint="ipc://hub")

    pixels = np.zeros((64, 96, 3), np.uint8)
    profile = proposed([imagezmq("door"), imagezmq("bench")])
    assert {name: camera.colors for name, camera in profile.cameras.items()} == dict.fromkeys(
        ["door", "bench"], "swapped"
    )
    assert (profile.fps, profile.features, [s.time_field for s in profile.sources.values()]) == (30, {}, ["t"])


def test_kinds_of_message_that_share_a_topic_are_not_mixed():
    limbs = ("left", "right", "head")
    senders = [
        sends("", 50, lambda n, t, limb=limb: {"name": limb, "q": moving(t, 6)}, endpoint="ipc://r") for limb in limbs
    ]
    assert [source.match for source in proposed(senders).sources.values()] == [{"name": limb} for limb in limbs]


def test_a_leaders_joints_are_put_in_the_followers_order():
    follower = sends("follower", 50, lambda n, t: {"names": ["a", "b", "c"], "pos": moving(t, 3)})
    leader = sends("leader", 50, lambda n, t: {"names": ["c", "a", "b"], "pos": moving(t, 3)})
    profile = proposed([follower, leader])
    assert fields_of(profile, "action") == ["leader pos.1,2,0"] and names(profile, "action") == ["a", "b", "c"]


def test_a_leader_with_no_names_is_taken_as_it_is():
    follower = sends("follower", 50, lambda n, t: {"names": rigs.JOINTS, "pos": moving(t, 6)})
    senders = [follower, sends("leader", 50, lambda n, t: {"pos": moving(t, 6)})]
    assert fields_of(proposed(senders), "action") == ["leader pos"] and "in the state's order" in told(senders)


def test_force_that_comes_in_blocks_keeps_every_sample():
    blocks = sends("ft", 50, lambda n, t: {"t": t, "wrench": np.full((19 + n % 3, 6), 0.5, np.float32)})
    assert shapes(proposed([camera("top", 30), blocks]))["observation.force"] == (70, 6)


def test_the_report_marks_guesses_and_says_what_is_missing():
    text = told([*rigs.BIMANUAL[1:], Sender(30, lambda n, t: pickle.dumps({"q": n}))])
    assert re.search(r"left_joints +6 +leader_left q +\? .*leader", text)
    assert re.search(r"A time: epoch .*leader_left", text) and "msgpack.packb(obj)" in text
    assert "No action was found for right_joints" in text

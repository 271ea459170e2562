"""Decoding ROS 2 messages, on a machine with no ROS."""

import json
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from recorder import Dataset
from recorder.builder.decoded import DecodedMessage
from recorder.capture.streams.receiver import Receiver
from recorder.journal.archive.reader import ArchiveReader
from recorder.journal.file import JournalFile
from recorder.journal.reader import JournalReader
from recorder.journal.records import TakeHeader
from recorder.meta.profile.setup import RecordingSetup
from recorder.probe.endpoints import ProbedEndpoint
from recorder.probe.starter_profile import StarterProfile
from recorder.sources.discovery import FoundSource
from recorder.sources.fields import MalformedError
from recorder.sources.protocols.ros2.topics import sources_in
from recorder.sources.reader import SourceReader
from recorder.sources.schemas import schema_frame
from tests.support.command import run
from tests.support.pictures import SIZE, has_true_colours, jpeg, number_on, numbered
from tests.support.ros_messages import ScriptedRosRig, frames, header, image, ros_profile
from tests.support.scripted import changed, ns, picture, shown
from tests.support.video import Video, untouched

RGB = numbered(1234)
JOINTS = ["pan", "lift", "elbow"]


def state(**part):
    return {"observation.state": {"dtype": "float64", "parts": {"arm": {"source": "arm", **part}}}}


def values(message, **part):
    reader = SourceReader(ros_profile(["arm"], features=state(**part)), "arm")
    reader.check(fields := reader.unpack(message))
    return reader.parts(fields)["observation.state", "arm"]


def decoded_image(message, **camera):
    reader = SourceReader(ros_profile(["cam"], cameras={"front": {"source": "cam", **camera}}), "cam")
    assert reader.image(reader.unpack(message), "front")[0].measure() == SIZE
    return DecodedMessage(reader, message, 0).image("front")


def joint_state(t=0, **positions):
    return frames("sensor_msgs/JointState", header=header(t), name=list(positions), position=list(positions.values()))


def bayer(pattern):
    mosaic = np.empty(RGB.shape[:2], np.uint8)
    for place, colour in enumerate(pattern):
        mosaic[place // 2 :: 2, place % 2 :: 2] = RGB[place // 2 :: 2, place % 2 :: 2, "rgb".index(colour)]
    return mosaic


def yuv(order):
    """By BT.601."""
    red, green, blue = np.moveaxis(RGB / 255, 2, 0)
    y = 16 + 65.481 * red + 128.553 * green + 24.966 * blue
    planes = {
        "u": 128 - 37.797 * red - 74.203 * green + 112 * blue,
        "v": 128 + 112 * red - 93.786 * green - 18.214 * blue,
    }
    if len(order) == 2:
        colour = np.dstack([planes[name][::2, ::2] for name in order]).reshape(-1, SIZE[0])
        return np.vstack([y, colour]).round().astype(np.uint8)
    packed = np.dstack([planes[name][:, ::2] if name in planes else y[:, n // 2 :: 2] for n, name in enumerate(order)])
    return packed.reshape(*y.shape, 2).round().astype(np.uint8)


COLOUR = {
    "rgb8": RGB,
    "bgr8": RGB[..., ::-1],
    "8UC3": RGB[..., ::-1],
    "rgba8": RGB[..., [0, 1, 2, 0]],
    "bgra8": RGB[..., [2, 1, 0, 0]],
    "yuv422_yuy2": yuv("yuyv"),
    "yuv422": yuv("uyvy"),
    "nv12": yuv("uv"),
    "nv21": yuv("vu"),
} | {f"bayer_{pattern}8": bayer(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")}


@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize("encoding", COLOUR)
def test_each_colour_encoding_keeps_its_colours(encoding, padding):
    lines = np.pad(COLOUR[encoding].reshape(len(COLOUR[encoding]), -1), [(0, 0), (0, padding)])
    rgb = decoded_image(frames("sensor_msgs/Image", **image(lines, encoding, SIZE[1], width=SIZE[0]))).rgb()
    assert rgb.shape == RGB.shape and has_true_colours(rgb) and number_on(rgb) == 1234


def test_mono_and_compressed_images():
    assert number_on(decoded_image(frames("sensor_msgs/Image", **image(RGB[..., 0], "mono8"))).rgb()) == 1234
    for form, data in {
        "jpeg": jpeg(RGB),
        "rgb8; jpeg compressed bgr8": jpeg(RGB),
        "rgb8; jpeg compressed rgb8": jpeg(RGB, swapped=True),
        "bgr8; png compressed bgr8": cv2.imencode(".png", RGB[..., ::-1])[1].tobytes(),
    }.items():
        assert has_true_colours(decoded_image(frames("sensor_msgs/CompressedImage", format=form, data=data)).rgb()), (
            form
        )


def test_every_form_of_depth_gives_the_same_metres():
    metres = np.linspace(0.3, 4, SIZE[0] * SIZE[1]).reshape(SIZE[::-1])
    metres[0, :3] = 0
    floats = metres.copy()
    floats[0, :3] = np.nan, np.inf, -np.inf
    millimetres = (metres * 1000).round().astype("u2")
    inverse = np.where(metres > 0, 10100 / metres.clip(0.1) - 1009, 0).round().astype("u2")

    def packed(form, codes):
        data = struct.pack("<iff", 0, 10100, -1009) + cv2.imencode(".png", codes)[1].tobytes()
        return frames("sensor_msgs/CompressedImage", format=f"{form}; compressedDepth png", data=data)

    for message in (
        frames("sensor_msgs/Image", **image(millimetres, "16UC1")),
        frames("sensor_msgs/Image", **image(millimetres.astype(">u2"), "mono16", is_bigendian=1)),
        frames("sensor_msgs/Image", **image(floats.astype("f4"), "32FC1")),
        packed("16UC1", millimetres),
        packed("32FC1", inverse),
    ):
        depths, unit_m = decoded_image(message, depth=True).depths()
        assert np.abs(depths * unit_m - metres).max() < 1e-3
        depths, unit_m = decoded_image(message, depth=True, resize=(48, 32)).depths()
        assert depths.shape == (32, 48) and abs(depths.max() * unit_m - 4) < 0.1


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        (frames("sensor_msgs/Image", **image(RGB, "rgb16")), "encoding 'rgb16' cannot be recorded"),
        (frames("sensor_msgs/Image", **image(RGB, "rgba8")), "bytes are no 96x64 image in rgba8"),
        (frames("sensor_msgs/Image", **image(RGB[..., 0].astype("f4"), "32FC1")), "`depth: true`"),
        (frames("sensor_msgs/CompressedImage", format="16UC1; compressedDepth rvl", data=bytes(40)), "as RVL"),
        (joint_state(pan=1), "no field 'data'"),
        ([b"plain"], "not from a ROS 2 topic"),
        ([schema_frame("a/msg/B", "ros2msg", "cdr", b"wstring text"), bytes(8)], "a/msg/B has a wstring"),
        ([schema_frame("a/msg/B", "ros2msg", "cdr", b"a/B again"), bytes(8)], "definition of a/msg/B is not valid"),
    ],
)
def test_a_message_that_cannot_be_recorded_says_why(message, problem):
    with pytest.raises(MalformedError, match=problem):
        decoded_image(message)


@given(st.data())
def test_a_message_that_is_cut_short_is_rejected(data):
    schema, payload = joint_state(pan=1, lift=2, elbow=3)
    with pytest.raises(MalformedError, match="not a valid sensor_msgs/msg/JointState"):
        values([schema, payload[: data.draw(st.integers(0, len(payload) - 1))]], field="position", names=JOINTS)


@given(st.permutations([*JOINTS, "wheel"]), st.permutations(JOINTS), st.booleans())
def test_names_choose_joints_in_any_order(sent, wanted, little_endian):
    numbers, expected = [len(name) + ord(name[0]) for name in sent], [len(name) + ord(name[0]) for name in wanted]
    message = frames("sensor_msgs/JointState", little_endian, name=sent, velocity=numbers)
    assert values(message, field="velocity", names=wanted) == expected
    message = frames(
        "trajectory_msgs/JointTrajectory", little_endian, joint_names=sent, points=[{"positions": numbers}]
    )
    assert values(message, field="points.0.positions", names=wanted) == expected


def test_joints_that_do_not_fit_are_rejected_by_name():
    with pytest.raises(MalformedError, match=r"no joint 'elbow'\. Did you mean 'elbow_1'"):
        values(joint_state(pan=1, lift=2, elbow_1=3), field="position", names=JOINTS)
    with pytest.raises(MalformedError, match="'effort' has 0 values for 3 joints"):
        values(joint_state(pan=1, lift=2, elbow=3), field="effort", names=JOINTS)
    with pytest.raises(MalformedError, match="joint 'pan' twice"):
        values(frames("sensor_msgs/JointState", name=["pan"] * 2, position=[1, 2]), field="position", names=["pan"])
    assert values(frames("sensor_msgs/JointState", position=[1, 2, 3]), field="position", names=JOINTS) == [1, 2, 3]


@pytest.mark.parametrize("part", [{"field": "position", "size": 2}, {"field": "position.0", "names": ["first"]}])
def test_a_part_that_goes_by_place_refuses_another_order(part):
    troubles = []
    receiver = Receiver(ros_profile(["arm"], features=state(**part)), troubles.append)
    assert receiver.receive("arm", joint_state(0, pan=1, lift=2), ns(0)).samples
    assert not receiver.receive("arm", joint_state(0.01, lift=2, pan=1), ns(0.01)).samples
    assert "Use `field: position` with `names`" in troubles[0].message


def test_another_publishers_joints_are_no_fault_but_explain_a_wait():
    troubles = []
    receiver = Receiver(ros_profile(["arm"], features=state(field="position", names=JOINTS)), troubles.append)
    receiver.receive("arm", joint_state(finger=1), ns(0))
    assert "no joint 'pan'" in receiver.health["arm"].problem and not troubles


def test_a_multi_array_has_its_shape():
    def array(data, offset=0, *dims):
        layout = {"dim": [{"size": size, "stride": stride} for size, stride in dims], "data_offset": offset}
        return frames("std_msgs/Float64MultiArray", layout=layout, data=data)

    assert values(array(range(6), 0, (2, 0), (3, 0)), field="data.1", size=3) == [3, 4, 5]
    assert values(array(range(9), 1, (2, 8), (3, 4)), field="data", shape=[2, 3]) == [1, 2, 3, 5, 6, 7]
    assert values(array(range(4), 0, (9, 9)), field="data", size=4) == [0, 1, 2, 3]
    with pytest.raises(MalformedError, match=r"shape \[3, 2\], and the profile says \[2, 3\]"):
        values(array(range(6), 0, (3, 6), (2, 2)), field="data", shape=[2, 3])


def test_stamps_are_capture_times_unless_zero_or_switched_off():
    profile = ros_profile(["arm"], features=state(field="position", size=1))
    reader, by_arrival = (
        SourceReader(p, "arm") for p in (profile, changed(profile, {"sources.arm.time_field": "none"}))
    )
    assert reader.stamp(fields := reader.unpack(joint_state(1.25, pan=0))) == ns(1.25)
    assert by_arrival.stamp(fields) is None
    for kind in ("sensor_msgs/JointState", "geometry_msgs/Twist"):
        assert reader.stamp(reader.unpack(frames(kind))) is None


def test_joy_buttons_are_controls():
    button = {"source": "joy", "field": "buttons.2", "action": "start_or_save"}
    profile = ros_profile(["arm", "joy"], features=state(field="position", size=1), controls={"buttons": [button]})
    receiver = Receiver(profile, pytest.fail)
    for step, down in enumerate([0, 1, 1, 0, 1]):
        receiver.receive("joy", frames("sensor_msgs/Joy", header=header(step), buttons=[1, 0, down]), ns(step))
    assert receiver.pressed == ["start_or_save"] * 2


def rig():
    def arm(number, t):
        return joint_state(t, **dict([("pan", t), ("lift", 2), ("elbow", 3)][:: 1 if number % 2 else -1]))

    def camera(number, t):
        return frames("sensor_msgs/CompressedImage", header=header(t), format="jpeg", data=picture(number))

    def custom(number, t):
        joints = {"name": ["b", "a"], "position": [t, 7]}
        return frames(
            "lab_msgs/Observation", header=header(t), rgb=image(numbered(number), "rgb8"), arm=joints, mode=-56
        )

    senders = {
        "arm": [(200, 0.001, arm), (50, 0.001, lambda _, t: joint_state(t, finger=1))],
        "cam": [(30, 0.03, camera)],
        "custom": [(30, 0.01, custom)],
    }
    cameras = {"front": {"source": "cam"}, "side": {"source": "custom", "key": "rgb"}}
    features = state(field="position", names=JOINTS)
    return ScriptedRosRig(senders, base=ros_profile(senders, cameras=cameras, features=features, align_to="front"))


@pytest.mark.slow
def test_a_compressed_image_may_be_video(root):
    video, ros = Video(), rig()

    def camera(number, t):
        return frames("sensor_msgs/CompressedImage", header=header(t), format="h264", data=video.packets[number][1])

    ros.senders["cam"] = [(30, 0.03, camera)]
    assert ros.record(root).health == {}
    [episode] = Dataset(root)
    assert shown(episode) == shown(episode, "side") and sum(untouched(episode, video, shown(episode))) > 40
    assert video.packets[100][1] not in b"".join(map(bytes, raw_frames(episode, "cam")))


def raw_frames(episode, source):
    return [frame for message in ArchiveReader(episode.raw).messages([source]) for frame in message.frames]


@pytest.mark.slow
def test_raw_files_are_standard_and_rebuild_without_ros(root, tmp_path):
    assert rig().record(root).health == {}
    [episode] = Dataset(root)
    assert np.abs(episode["observation.state"][:, 0] - np.divide(shown(episode), 30)).max() < 0.003
    assert shown(episode, "side") == shown(episode)

    with episode.raw.open("rb") as file:
        reader = make_reader(file)
        schema, channel, message = next(reader.iter_messages(["arm"]))
        assert max(len(each.data) for *_, each in reader.iter_messages(["cam", "custom"])) < 500
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(schema.data.decode(), schema.name))
    assert (schema.encoding, channel.message_encoding) == ("ros2msg", "cdr")
    assert store.deserialize_cdr(message.data, schema.name).name[0] in ("pan", "elbow", "finger")

    more = {
        "joints": {"source": "custom", "field": "arm.position", "names": ["a"]},
        "mode": {"source": "custom", "field": "mode", "size": 1},
    }
    source = root
    for turn, names in enumerate([["elbow", "lift"], ["lift", "elbow"]]):
        changes = {"features.observation.state.parts.arm.names": names, "features.action": {"parts": more}}
        (path := tmp_path / "new.yaml").write_text(
            changed(rig().profile, changes).model_dump_json(exclude_defaults=True)
        )
        done = run("rebuild", source, "--profile", path, "--output", source := tmp_path / f"rebuilt {turn}")
        assert done.returncode == 0, done.stderr
        [rebuilt] = Dataset(source)
        assert (rebuilt["observation.state"] == [[3, 2], [2, 3]][turn]).all() and (rebuilt["action"] == [7, 200]).all()


def test_a_wrench_is_one_part():
    wrench = {"force": {"x": 1, "y": 2, "z": 3}, "torque": {"x": 4, "y": 5, "z": 6}}
    message = frames("geometry_msgs/WrenchStamped", wrench=wrench)
    assert values(message, field="wrench.force,torque.x,y,z", size=6) == [1, 2, 3, 4, 5, 6]


def test_a_journal_holds_each_definition_once(tmp_path):
    profile, heard = rig().profile, rig().listen(1).heard
    setup = RecordingSetup(profile=profile, sizes={"front": SIZE, "side": SIZE})
    file = JournalFile(path := tmp_path / "journal", lambda: False)
    file.add([TakeHeader(take="t", task="t", start_ns=ns(0), setup=setup, periods_ns={}), *heard[:3]])
    file.add(heard[3:])
    file.close()
    read = [item for chunk in JournalReader(path, pytest.fail).chunks() for item in chunk][1:]
    assert read == heard and [each.frames[0].name for each in read] == [each.frames[0].name for each in heard]
    assert path.read_bytes().count(b"byte mode") == 1


def test_the_graph_listing_takes_one_form_of_each_image():
    raw, packed = ["sensor_msgs/msg/Image"], ["sensor_msgs/msg/CompressedImage"]
    topics = {"/rosout": ["rcl_interfaces/msg/Log"], "/left/joint_states": ["sensor_msgs/msg/JointState"]}
    for base in ("/top/color/image_raw", "/top/depth/image_rect_raw"):
        topics |= {base: raw, f"{base}/compressed": packed, f"{base}/compressedDepth": packed}
    assert {each.name: each.endpoint for each in sources_in(topics, "/") if not each.left_out} == {
        "left_joint_states": "ros2:/left/joint_states",
        "top_color": "ros2:/top/color/image_raw/compressed",
        "top_depth": "ros2:/top/depth/image_rect_raw",
    }
    assert len(sources_in(topics, "/top")) == 6
    assert [each.left_out for each in sources_in(topics, "/top/color/image_raw")] == [""]


def test_the_probe_gives_each_publisher_of_a_joint_topic_a_source():
    probed = ProbedEndpoint(FoundSource("ros2:/joint_states", "joint_states"))
    for number in range(200):
        t = number / 100
        probed.add(joint_state(t, left_pan=t, left_lift=1), ns(t) / 1e9)
        probed.add(joint_state(t, right_lift=t, right_pan=1), ns(t) / 1e9)
    parts = StarterProfile([probed]).profile()["features"]["observation.state"]["parts"].values()
    assert {part["source"]: sorted(part["names"]) for part in parts} == {
        "left_joint_states": ["left_lift", "left_pan"],
        "right_joint_states": ["right_lift", "right_pan"],
    }


@pytest.mark.slow
def test_without_rclpy_each_command_gives_a_remedy(root, tmp_path):
    (path := tmp_path / "rig.yaml").write_text(json.dumps(rig().profile.model_dump(mode="json", exclude_defaults=True)))
    for arguments in (["probe", "ros2:", "--output", tmp_path], ["record", root, "--profile", path, "--task", "t"]):
        done = run(*arguments, env={"PATH": "", "RECORDER_SOCKETS": str(tmp_path / "s"), "RECORDER_SPEAK": "0"})
        assert done.returncode == 1 and "source /opt/ros/DISTRO/setup.bash" in " ".join(done.stderr.split())
    assert "simulator cannot send ros2" in run("sim", "--profile", path).stderr

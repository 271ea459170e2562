"""Bags with known truth, written by other tools' libraries.

Every value tells when it was captured: see `joints_at` and `seconds_of`, and `number_on` for an image.
"""

import base64
import json
import struct
import subprocess
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from recorder.meta.profile.profile import Profile

from .components import PROJECT
from .pictures import SIZE, jpeg, numbered
from .ros_messages import STORE, build, frames, image
from .video import Video

START_NS = 1_700_000_000 * 10**9
JOINTS = ["pan", "lift", "grip"]
FPS = 30


def joints_at(seconds):
    """The first is the time since the start of the bag. A command is `joints_at` of its own time too."""
    return [seconds, float(np.sin(seconds)), float(np.cos(3 * seconds))]


def seconds_of(image_number):
    return image_number / FPS


def depth_map(number, size=SIZE):
    """In millimetres."""
    return np.full(size[::-1], 500 + 20 * number, np.uint16)


class Logged(NamedTuple):
    log_ns: int
    topic: str
    type_name: str  # such as sensor_msgs/Image
    values: dict


@dataclass
class BagRig:
    """An arm at 200 Hz, its commands at 100 Hz, and cameras at 30 Hz. Each arrives after a delay of its own."""

    seconds: float = 2
    start_ns: int = START_NS
    cameras: tuple = ("front",)
    images: str = "jpeg"  # or png, rgb8, h264, depth or compressedDepth
    size: tuple = SIZE
    joints: tuple = tuple(JOINTS)
    extra: tuple = ()  # more messages: (seconds, topic, type, values)

    def header(self, seconds):
        return {"stamp": dict(zip(("sec", "nanosec"), divmod(self.ns(seconds), 10**9), strict=True))}

    def ns(self, seconds):
        return self.start_ns + round(seconds * 1e9)

    def camera_topic(self, camera):
        ending = {"rgb8": "", "depth": "", "compressedDepth": "/compressedDepth"}.get(self.images, "/compressed")
        return f"/{camera}/image_raw{ending}"

    def messages(self):
        """In order of arrival."""
        made = [Logged(self.ns(seconds), *rest) for seconds, *rest in self.extra]
        for topic, hz, delay in (("/joint_states", 200, 0.002), ("/leader/joint_states", 100, 0.004)):
            for t in np.arange(int(self.seconds * hz)) / hz:
                values = {"header": self.header(t), "name": list(self.joints), "position": joints_at(t)}
                made.append(Logged(self.ns(t + delay), topic, "sensor_msgs/JointState", values))
        for camera in self.cameras:
            for number in range(int(self.seconds * FPS)):
                t, (kind, values) = seconds_of(number), self.picture(number)
                log_ns = self.ns(t + 0.04 + 0.005 * (number % 3))
                made.append(Logged(log_ns, self.camera_topic(camera), kind, values | {"header": self.header(t)}))
        return sorted(made, key=lambda message: message.log_ns)

    def picture(self, number):
        rgb = numbered(number, self.size)
        if self.images == "rgb8":
            return "sensor_msgs/Image", image(rgb, "rgb8")
        if self.images == "depth":
            return "sensor_msgs/Image", image(depth_map(number, self.size), "16UC1")
        form = self.images
        if form == "compressedDepth":
            png = cv2.imencode(".png", depth_map(number, self.size))[1].tobytes()
            form, data = "16UC1; compressedDepth png", struct.pack("<iff", 0, 0, 0) + png
        elif form == "h264":
            data = Video(frames=int(self.seconds * FPS)).packets[number][1]
        else:
            data = jpeg(rgb) if form == "jpeg" else cv2.imencode(".png", rgb[..., ::-1])[1].tobytes()
        return "sensor_msgs/CompressedImage", {"format": form, "data": data}

    def settings(self, is_ros=True):
        """Its profile, as it would be typed."""
        scheme, protocol = ("ros2", {}) if is_ros else ("file", {"protocol": "mcap"})
        depth = {"depth": True} if "depth" in self.images.lower() else {}
        topics = {"arm": "/joint_states", "leader": "/leader/joint_states"}
        topics |= {f"{camera}_source": self.camera_topic(camera) for camera in self.cameras}
        return {
            "name": "bag_rig",
            "fps": FPS,
            "sources": {name: {"endpoint": f"{scheme}:{topic}"} | protocol for name, topic in topics.items()},
            "cameras": {camera: {"source": f"{camera}_source"} | depth for camera in self.cameras},
            "features": {
                key: {"parts": {"joints": {"source": source, "field": "position", "names": list(self.joints)}}}
                for key, source in (("observation.state", "arm"), ("action", "leader"))
            },
        }

    def profile(self, is_ros=True):
        return Profile.model_validate(self.settings(is_ros))


def write_rosbag2(folder, messages, storage="mcap", compression=None, **custom_data):
    """With `rosbags`. `storage` is mcap or sqlite3, and `compression` is file, message or storage."""
    writer = rosbag2.Writer(folder, version=9, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression.upper()], rosbag2.CompressionFormat.ZSTD)
    for key, value in custom_data.items():
        writer.set_custom_data(key, value)
    connections = {}
    with writer:
        for log_ns, topic, type_name, values in messages:
            schema, data = frames(type_name, **values)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, schema.name, typestore=STORE)
            writer.write(connections[topic], log_ns, data)
    return folder


def write_ros2_mcap(path, messages, **options):
    """With `mcap-ros2-support`, which has its own encoder."""
    from mcap_ros2.writer import Writer

    schemas = {}
    with path.open("wb") as file, Writer(file, **options) as writer:
        for log_ns, topic, type_name, values in messages:
            if type_name not in schemas:
                schema, _ = frames(type_name)
                schemas[type_name] = writer.register_msgdef(schema.name, schema.decode())
            writer.write_message(topic, schemas[type_name], values, log_ns, log_ns)
    return path


@cache
def _noetic():
    return get_typestore(Stores.ROS1_NOETIC)


def write_ros1(path, messages, compression=None, chunk_bytes=20_000):
    """With `rosbags`. `compression` is bz2 or lz4."""
    writer, store, connections = rosbag1.Writer(path), _noetic(), {}
    writer.chunk_threshold = chunk_bytes
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression.upper()])
    with writer:
        for log_ns, topic, type_name, values in messages:
            name = type_name.replace("/", "/msg/")
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=store)
            writer.write(connections[topic], log_ns, store.serialize_ros1(build(name, values, store), name))
    return path


def write_with_rosbag(path, messages, compression="none", ending="closed"):
    """With Debian's python3-rosbag, so only for heavy tests."""
    command = ["/usr/bin/python3", "-I", PROJECT / "tests/scripts/write_rosbag.py", path, compression, ending]
    subprocess.run(command, input=_as_json(messages), check=True)
    return path


def _as_json(content):
    return json.dumps(content, default=lambda data: base64.b64encode(data).decode()).encode()


def write_foxglove(path, messages, encoding="protobuf", metadata=None, **options):
    """With `foxglove-sdk`, in Foxglove's schemas. `encoding` is protobuf or json."""
    import foxglove
    from foxglove.mcap import MCAPWriteOptions

    context, channels = foxglove.Context(), {}
    with foxglove.open_mcap(path, context=context, writer_options=MCAPWriteOptions(**options)) as writer:
        if metadata:
            writer.write_metadata("episode", metadata)
        for log_ns, topic, type_name, values in messages:
            kind, fields = _in_foxglove_terms(type_name, values)
            schema, data = (_protobuf if encoding == "protobuf" else _json)(foxglove, kind, fields)
            if topic not in channels:
                channels[topic] = foxglove.Channel(topic, schema=schema, message_encoding=encoding, context=context)
            channels[topic].log(data, log_time=log_ns)
    return path


def _in_foxglove_terms(type_name, values):
    stamp = values["header"]["stamp"]
    fields = {key: value for key, value in values.items() if key != "header"}
    if type_name == "sensor_msgs/JointState":
        joints = zip(values["name"], values["position"], strict=True)
        kind, fields = "JointStates", {"joints": [{"name": name, "position": value} for name, value in joints]}
    elif type_name == "sensor_msgs/Image":
        kind = "RawImage"
    else:
        kind = "CompressedVideo" if values["format"] == "h264" else "CompressedImage"
    return kind, {"timestamp": {"sec": stamp["sec"], "nsec": stamp["nanosec"]}} | fields


def _protobuf(foxglove, kind, fields):
    fields = fields | {"timestamp": foxglove.messages.Timestamp(**fields["timestamp"])}
    if "joints" in fields:
        fields["joints"] = [foxglove.messages.JointState(**joint) for joint in fields["joints"]]
    message = getattr(foxglove.messages, kind)(**fields)
    return message.get_schema(), message.encode()


def _json(foxglove, kind, fields):
    schema = foxglove.Schema(name=f"foxglove.{kind}", encoding="jsonschema", data=b'{"type": "object"}')
    return schema, _as_json(fields)


WRITERS = {  # by the name of the file or folder that each makes
    "rosbag2_mcap": write_rosbag2,
    "rosbag2_sqlite": lambda path, messages: write_rosbag2(path, messages, "sqlite3"),
    "ros2.mcap": write_ros2_mcap,
    "ros1.bag": lambda path, messages: write_ros1(path, messages, "lz4"),
    "protobuf.mcap": write_foxglove,
    "json.mcap": lambda path, messages: write_foxglove(path, messages, "json"),
}


def is_ros(name):
    return name.startswith("ros")

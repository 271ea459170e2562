"""Bags with known truth, written by other tools' libraries.

Every value tells when it was captured: see `joints_at` and `seconds_of`, and `number_on` for an image.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from rosbags import rosbag2

from recorder.meta.profile.profile import Profile

from .pictures import SIZE, jpeg, numbered
from .ros_messages import frames, image

START_NS = 1_700_000_000 * 10**9
JOINTS = ["pan", "lift", "grip"]
FPS = 30


def joints_at(seconds):
    """The first is the time since the start of the bag. A command is `joints_at` of its own time too."""
    return [seconds, float(np.sin(seconds)), float(np.cos(3 * seconds))]


def seconds_of(image_number):
    return image_number / FPS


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
    images: str = "jpeg"  # or "rgb8"
    size: tuple = SIZE
    joints: tuple = tuple(JOINTS)
    extra: tuple = ()  # more messages: (seconds, topic, type, values)

    def header(self, seconds):
        return {"stamp": dict(zip(("sec", "nanosec"), divmod(self.ns(seconds), 10**9), strict=True))}

    def ns(self, seconds):
        return self.start_ns + round(seconds * 1e9)

    def camera_topic(self, camera):
        return f"/{camera}/image_raw" + "/compressed" * (self.images != "rgb8")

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
        return "sensor_msgs/CompressedImage", {"format": "jpeg", "data": jpeg(rgb)}

    def settings(self):
        """Its profile, as it would be typed."""
        topics = {"arm": "/joint_states", "leader": "/leader/joint_states"}
        topics |= {f"{camera}_source": self.camera_topic(camera) for camera in self.cameras}
        return {
            "name": "bag_rig",
            "fps": FPS,
            "sources": {name: {"endpoint": f"ros2:{topic}"} for name, topic in topics.items()},
            "cameras": {camera: {"source": f"{camera}_source"} for camera in self.cameras},
            "features": {
                key: {"parts": {"joints": {"source": source, "field": "position", "names": list(self.joints)}}}
                for key, source in (("observation.state", "arm"), ("action", "leader"))
            },
        }

    def profile(self):
        return Profile.model_validate(self.settings())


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
                connections[topic] = writer.add_connection(topic, schema.name, msgdef=schema.decode(), rihs01="RIHS01_")
            writer.write(connections[topic], log_ns, data)
    return folder

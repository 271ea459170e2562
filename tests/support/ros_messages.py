"""ROS 2 messages as frames, made without ROS. tests/end_to_end/test_ros2.py checks the decoder against rclpy."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from recorder.meta.profile.profile import Profile
from recorder.sources.schemas import schema_frame

from .scripted import ScriptedRig, changed, ns

STORE = get_typestore(Stores.ROS2_HUMBLE)
STORE.register(
    get_types_from_msg(
        "std_msgs/Header header\nsensor_msgs/Image rgb\nsensor_msgs/JointState arm\nbyte mode\nfloat32[2] grip",
        "lab_msgs/msg/Observation",
    )
)


def build(type_name, values, store=STORE):
    """Fields that `values` lacks are zero or empty."""
    return store.types[type_name](
        *(_value(kind, values.get(name), store) for name, kind in store.fielddefs[type_name][1])
    )


def _value(kind, given, store):
    form, inner = kind[0].name, kind[1]
    if form == "NAME":
        return build(inner, given or {}, store)
    if form == "BASE":
        return given or ("" if inner[0] == "string" else 0)
    given = [0] * inner[1] * (form == "ARRAY") if given is None else given
    if inner[0][0].name == "NAME" or inner[0][1][0] == "string":
        return [_value(inner[0], each, store) for each in given]
    return np.frombuffer(given, np.uint8) if isinstance(given, bytes) else np.array(given, inner[0][1][0])


def frames(short_name, little_endian=True, **values):
    name = short_name.replace("/", "/msg/")
    return [_schema(name), bytes(STORE.serialize_cdr(build(name, values), name, little_endian=little_endian))]


@cache
def _schema(name):
    return schema_frame(name, "ros2msg", "cdr", STORE.generate_msgdef(name, ros_version=2)[0].encode())


def header(t):
    return {"stamp": dict(zip(("sec", "nanosec"), divmod(ns(t), 10**9), strict=True))}


def image(pixels, encoding, height=None, **more):
    """The values of an Image."""
    sides = {"height": height or len(pixels), "width": pixels.shape[1], "step": pixels[0].nbytes}
    return sides | {"encoding": encoding, "data": pixels.tobytes()} | more


def ros_profile(sources, **settings):
    sources = {name: {"endpoint": f"ros2:/{name}"} for name in sources}
    return Profile.model_validate({"name": "ros", "fps": 30, "sources": sources} | settings)


@dataclass
class ScriptedRosRig(ScriptedRig):
    """`senders` maps each topic to a list of publishers: (rate, delay, a function from number and time to frames)."""

    base: Profile | None = None

    @property
    def profile(self):
        return changed(self.base, self.changes)

    def arrivals(self, until_s):
        each = ((topic, *publisher) for topic, publishers in self.senders.items() for publisher in publishers)
        made = [
            (ns(number / hz + delay), topic, make(number, number / hz))
            for topic, hz, delay, make in each
            for number in range(int((until_s - delay) * hz) + 1)
        ]
        return sorted(made, key=lambda arrival: arrival[0])

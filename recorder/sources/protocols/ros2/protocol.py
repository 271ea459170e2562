"""The `ros2` protocol. A message's frames are its type's definition and its bytes, as ROS 2 or ROS 1 sends them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from recorder.meta.profile.rig import Camera
from recorder.sources.clocks import SECOND
from recorder.sources.discovery import Hints
from recorder.sources.fields import Fields, MalformedError, find
from recorder.sources.images import WireImage
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.protocols.payloads import Payload
from recorder.sources.protocols.ros2.decoding import decode_message
from recorder.sources.protocols.ros2.hints import hints_for
from recorder.sources.protocols.ros2.images import is_image, ros_image
from recorder.sources.protocols.ros2.joints import joint_names
from recorder.sources.schemas import schema_of
from recorder.sources.stamps import is_pair, stamp_ns

TYPE_FIELD = "$type"
_TIME = {"sec", "nanosec"}
BY_ARRIVAL = "none"  # a `time_field`


class Ros2Messages(WireProtocol):
    NAMES_VALUES = True

    def unpack(self, frames: Sequence[Payload]) -> Fields:
        if (schema := schema_of(frames)) is None:
            raise MalformedError("it is not from a ROS 2 topic. Give its source an endpoint such as ros2:/topic")
        fields = decode_message(schema, frames[1])
        fields[TYPE_FIELD] = schema.name
        return fields

    def stamp(self, fields: Fields) -> int | None:
        if path := self.source.time_field:
            return None if path.lower() == BY_ARRIVAL else super().stamp(fields)
        for stamp in _stamps(fields):
            if type(stamp) is dict and stamp.keys() == _TIME:
                return int(stamp["sec"] * SECOND + stamp["nanosec"]) or None
            if is_pair(stamp):
                return stamp_ns(stamp)
        return None

    def default_key(self, name: str, camera: Camera) -> str:
        return "data"

    def image(self, fields: Fields, key: str, swapped: bool | None) -> tuple[WireImage, int | None]:
        parent, _, last = key.rpartition(".")
        holder = find(fields, parent) if parent else fields
        value = holder if last == "data" and is_image(holder) else find(fields, key)
        return ros_image(value, swapped), self.stamp(fields)

    def value_names(self, fields: Fields, path: str) -> Sequence[str] | None:
        return joint_names(fields, path)

    def hints(self, fields: Fields) -> Hints:
        return hints_for(fields[TYPE_FIELD], fields)


def _stamps(fields: Fields) -> Iterator[Any]:
    """The places where a type may have its capture time, best first."""
    if isinstance(header := fields.get("header"), dict):
        yield header.get("stamp")
    yield fields.get("stamp")
    yield fields.get("timestamp")
    for inner in fields.values():
        if isinstance(inner, dict) and isinstance(header := inner.get("header"), dict):
            yield header.get("stamp")

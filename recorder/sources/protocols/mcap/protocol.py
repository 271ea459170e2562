"""The `mcap` protocol. A message's frames are its schema and its bytes. Its fields are then read as ROS's are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from recorder.sources.discovery import Hints
from recorder.sources.fields import Fields, MalformedError
from recorder.sources.protocols.mcap.foxglove import shape
from recorder.sources.protocols.payloads import Payload, unpack_json
from recorder.sources.protocols.ros2.protocol import TYPE_FIELD, Ros2Messages
from recorder.sources.schemas import schema_of


class McapMessages(Ros2Messages):
    def unpack(self, frames: Sequence[Payload]) -> Fields:
        if (schema := schema_of(frames)) is None:
            raise MalformedError("it is not from an MCAP file. Give its source another protocol")
        fields: dict[str, Any]
        if schema.message_encoding == "json":
            fields = dict(unpack_json(frames[1]))
            shape(schema.name, fields)
        elif schema.message_encoding == "protobuf":
            from recorder.sources.protocols.mcap.protobuf import decode_protobuf

            fields = decode_protobuf(schema, frames[1])
        else:
            return super().unpack(frames)
        fields[TYPE_FIELD] = schema.name
        return fields

    def hints(self, fields: Fields) -> Hints:
        """A stamp that is one number has no known unit, so the probe must judge it like any other field."""
        hints = super().hints(fields)
        if self.stamp(fields) is not None:
            return hints
        return replace(hints, skipped=[path for path in hints.skipped if not path.endswith(("stamp", "header"))])

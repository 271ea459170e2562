"""A message type's definition, for encodings that cannot be decoded without one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache


class SchemaFrame(bytes):
    """The first of a message's two frames. Messages share the object, and files store it once, as an MCAP schema."""

    name: str
    encoding: str  # of the definition, such as `ros2msg`
    message_encoding: str  # of the second frame, such as `cdr`

    @property
    def key(self) -> tuple[str, bytes]:
        """Two types may have the same text."""
        return self.name, self


@lru_cache(256)
def schema_frame(name: str, encoding: str, message_encoding: str, definition: bytes) -> SchemaFrame:
    schema = SchemaFrame(definition)
    schema.name, schema.encoding, schema.message_encoding = name, encoding, message_encoding
    return schema


def schema_of(frames: Sequence[bytes | memoryview]) -> SchemaFrame | None:
    return frames[0] if len(frames) == 2 and type(frames[0]) is SchemaFrame else None

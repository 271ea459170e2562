"""Decodes a Protobuf message into nested maps, by the descriptors in its schema."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from recorder.sources.fields import MalformedError
from recorder.sources.protocols.mcap.foxglove import shape
from recorder.sources.protocols.payloads import MAX_VALUES, Payload
from recorder.sources.schemas import SchemaFrame

_DTYPES = {
    FieldDescriptor.CPPTYPE_DOUBLE: "f8",
    FieldDescriptor.CPPTYPE_FLOAT: "f4",
    FieldDescriptor.CPPTYPE_INT32: "i4",
    FieldDescriptor.CPPTYPE_INT64: "i8",
    FieldDescriptor.CPPTYPE_UINT32: "u4",
    FieldDescriptor.CPPTYPE_UINT64: "u8",
    FieldDescriptor.CPPTYPE_ENUM: "i4",
    FieldDescriptor.CPPTYPE_BOOL: "?",
}


def decode_protobuf(schema: SchemaFrame, payload: Payload) -> dict[str, Any]:
    """Lists of numbers become arrays. A field that can be told to be unset is left out."""
    kind = _message_class(*schema.key)
    if kind is None:
        raise MalformedError(f"the file's schema does not define {schema.name}")
    try:
        return _Unpacker().fields(kind.FromString(payload))  # type: ignore[arg-type]
    except (DecodeError, UnicodeDecodeError):
        raise MalformedError(f"it is not a valid {schema.name}") from None


@lru_cache(256)
def _message_class(name: str, descriptors: bytes) -> type[Message] | None:
    pool = DescriptorPool()
    try:
        waiting = {file.name: file for file in FileDescriptorSet.FromString(bytes(descriptors)).file}
        while ready := [file for file in waiting.values() if waiting.keys().isdisjoint(file.dependency)]:
            for file in ready:
                pool.Add(waiting.pop(file.name))
        return GetMessageClass(pool.FindMessageTypeByName(name))
    except (DecodeError, KeyError, TypeError):
        return None


class _Unpacker:
    def __init__(self) -> None:
        self._left = MAX_VALUES

    def fields(self, message: Any) -> dict[str, Any]:
        descriptor = message.DESCRIPTOR
        present = (field for field in descriptor.fields if not field.has_presence or message.HasField(field.name))
        fields = {field.name: self._value(field, getattr(message, field.name)) for field in present}
        shape(descriptor.full_name, fields)
        return fields

    def _value(self, field: Any, value: Any) -> Any:
        self._left -= 1
        if self._left < 0:
            raise MalformedError(f"it holds over {MAX_VALUES} values")
        if isinstance(value, int | float | str | bytes):
            return value
        if isinstance(value, Message):
            return self.fields(value)
        if field.message_type and field.message_type.GetOptions().map_entry:
            return {key: self._value(field, value[key]) for key in sorted(value)}
        if dtype := _DTYPES.get(field.cpp_type):
            return np.fromiter(value, dtype, len(value))
        return [self._value(field, each) for each in value]

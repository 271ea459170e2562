"""Decodes the bytes of a ROS 2 or ROS 1 message into nested maps, by its type's definition."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any, cast

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import TypesysError, get_types_from_idl, get_types_from_msg
from rosbags.typesys.store import Typestore

from recorder.sources.fields import MalformedError
from recorder.sources.protocols.payloads import Payload
from recorder.sources.protocols.ros2.images import SHAPERS
from recorder.sources.schemas import SchemaFrame

_MAX_DEFINITION_BYTES = 2**18
_PADDING: Any = ("structure_needs_at_least_one_member", (Nodetype.BASE, ("uint8", 0)))  # one byte, in ROS 2 only
_ROS1_TIMES: dict[str, Any] = {
    f"builtin_interfaces/msg/{name}": ([], [(field, (Nodetype.BASE, (kind, 0))) for field in ("sec", "nanosec")])
    for name, kind in (("Time", "uint32"), ("Duration", "int32"))
}


def decode_message(schema: SchemaFrame, payload: Payload) -> dict[str, Any]:
    """Lists of numbers become arrays, which are views of the payload. Images and multi-arrays have their shapes."""
    decode = _decoder(*schema.key, schema.encoding)
    if isinstance(decode, str):
        raise MalformedError(decode)
    try:
        return cast("dict[str, Any]", decode(memoryview(payload)))
    except (SerdeError, ValueError, IndexError, struct.error):
        raise MalformedError(
            f"it is not a valid {schema.name}. Check that its publisher was built with the same version of that type"
        ) from None


@lru_cache(256)
def _decoder(type_name: str, definition: bytes, encoding: str) -> Callable[[memoryview], object] | str:
    """Returns a fault rather than raising it, so that it is cached too."""
    store = Typestore()
    try:
        if len(definition) > _MAX_DEFINITION_BYTES:
            return f"the definition of {type_name} is too long"
        types = _types(type_name, definition.decode(errors="replace"), encoding)
        for name, (_, fields) in types.items():
            kinds = fields if encoding == "ros1msg" else [(field, _unsigned(kind)) for field, kind in fields]
            store.fielddefs[name] = [], kinds or [_PADDING]
            store.types[name] = _map_maker(name, [field for field, _ in fields])
        root = store.get_msgdef(next(iter(types)))
    except KeyError as error:
        lacking = str(error.args[0])
        problem = "a wstring, which cannot be read" if lacking.endswith("/wstring") else f"an undefined {lacking}"
        return f"its type {type_name} has {problem}"
    except (TypesysError, ValueError, RecursionError):
        return f"the definition of {type_name} is not valid"

    # Not `store.deserialize_cdr`, which refuses the spare bytes that Fast DDS leaves for each empty list of doubles.
    def decode(payload: memoryview) -> object:
        if payload[0] or payload[1] > 1:
            raise ValueError("not plain CDR")
        read = root.deserialize_cdr_le if payload[1] else root.deserialize_cdr_be
        return read(payload[4:], 0, root.cls, store)[0]

    def decode_ros1(payload: memoryview) -> object:
        fields, end = root.deserialize_ros1(payload, 0, root.cls, store)
        if end != len(payload):
            raise ValueError("not its length")
        return fields

    return decode_ros1 if encoding == "ros1msg" else decode


def _types(type_name: str, text: str, encoding: str) -> dict[str, Any]:
    """The type itself comes first."""
    if encoding == "ros1msg":
        return get_types_from_msg(text, type_name) | _ROS1_TIMES
    if encoding != "ros2idl":
        return get_types_from_msg(text, type_name)
    types: dict[str, Any] = {}
    for part in re.split(r"^=+\nIDL: .*\n", re.sub(r"(?m)^#include.*", "", text), flags=re.MULTILINE):
        types |= get_types_from_idl(part) if part.strip() else {}
    return {type_name: types[type_name]} | types


def _unsigned(kind: Any) -> Any:
    """ROS 2's `byte` is unsigned, and rosbags reads it as signed."""
    if isinstance(kind, tuple):
        return ("uint8", 0) if kind == ("byte", 0) else tuple(map(_unsigned, kind))
    return kind


def _map_maker(type_name: str, names: list[str]) -> Any:
    """Takes the place of the type's class, so that rosbags makes maps directly."""
    shaper = _shape_array if names == ["layout", "data"] else SHAPERS.get(type_name)

    def make(*values: object) -> dict[str, Any]:
        fields = dict(zip(names, values, strict=False))
        if shaper:
            shaper(fields)
        return fields

    return make


def _shape_array(fields: dict[str, Any]) -> None:
    """Many publishers leave a multi-array's layout empty or wrong. Its data then stays flat."""
    layout, data = fields["layout"], fields["data"]
    if not (isinstance(data, np.ndarray) and isinstance(layout, dict) and layout.keys() == {"dim", "data_offset"}):
        return
    data, sizes = data[layout["data_offset"] :], [dim["size"] for dim in layout["dim"]]
    strides = [dim["stride"] for dim in layout["dim"]]
    if not sizes or not all(sizes) or len(sizes) > 8:
        return
    if prod(sizes) == len(data):
        fields["data"] = data.reshape(sizes)
    elif all(strides):  # lines may be padded
        padded = [sizes[0], *(outer // inner for outer, inner in zip(strides[1:], [*strides[2:], 1], strict=False))]
        if prod(padded) == len(data) and all(room >= size for room, size in zip(padded, sizes, strict=True)):
            fields["data"] = data.reshape(padded)[tuple(map(slice, sizes))]

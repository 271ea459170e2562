"""Encoders for each protocol. They share no code with the decoders, so that each side tests the other."""

import json
import re
import struct
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np
import pybase64

from recorder.errors import InputError
from recorder.sources.protocols.payloads import pack_array

_HEADER_BYTES = 1280
_PACKED_TYPES = {"float32": "f32", "float64": "f64", "int32": "i32", "int64": "i64", "uint8": "u8", "bool": "bool"}


def _msgpack(message: dict[str, Any]) -> bytes:
    return bytes(msgpack.packb(message, default=pack_array))


def _json(message: dict[str, Any]) -> bytes:
    return json.dumps(message, default=pybase64.b64encode_as_string).encode()


def _jpeg(message: dict[str, Any]) -> bytes:
    if not isinstance(image := message.get("image"), bytes):
        raise InputError("A `jpeg` source sends one colour image per message. Give the source a colour camera.")
    stamped = "time" in message or "count" in message
    return (struct.pack("=dI", message.get("time", 0), int(message.get("count", 0))) if stamped else b"") + image


def _sonic_packed(message: dict[str, Any]) -> bytes:
    arrays = {name: np.atleast_1d(value) for name, value in message.items() if name != "v"}
    if odd := [name for name, array in arrays.items() if array.dtype.name not in _PACKED_TYPES]:
        raise InputError(f"A `sonic-packed` message holds only arrays of numbers, and {odd[0]!r} is not one.")
    fields = [{"name": name, "dtype": _PACKED_TYPES[a.dtype.name], "shape": a.shape} for name, a in arrays.items()]
    header = json.dumps({"v": message.get("v", 1), "endian": "le", "count": 1, "fields": fields}, separators=(",", ":"))
    if len(header) > _HEADER_BYTES:
        raise InputError(f"The header of a `sonic-packed` message cannot list {len(fields)} fields. Use fewer.")
    return b"".join([header.encode().ljust(_HEADER_BYTES, b"\0"), *(array.tobytes() for array in arrays.values())])


def multipart(message: dict[str, Any]) -> list[list[bytes]]:
    """The frames after the topic. Each camera that the profile names by its `key` gets a message of its own."""
    named = {key: value for key, value in message.items() if isinstance(value, bytes) and not key.startswith("payload")}
    header = {key: value for key, value in message.items() if key not in named and not key.startswith("payload")}
    count = max((int(key[8:]) for key in message if re.fullmatch(r"payload_\d", key)), default=1)
    later = [message.get(f"payload_{number}", b"") for number in range(2, count + 1)]
    if not all(isinstance(frame, bytes) for frame in later):
        raise InputError("Only the first payload of a `multipart` message can hold numbers.")
    if named:
        return [[_msgpack(header | {"camera": key}), image, *later] for key, image in named.items()]
    payload = message.get("payload", b"")
    if isinstance(payload, dict):
        payload = _msgpack(payload)
    elif not isinstance(payload, bytes):
        array = np.asarray(payload)
        header, payload = header | {"dtype": str(array.dtype), "shape": array.shape}, array.tobytes()
    return [[_msgpack(header), payload, *later]]


PACKERS: dict[str, Callable[[dict[str, Any]], bytes]] = {
    "msgpack": _msgpack,
    "device": _msgpack,
    "json": _json,
    "jpeg": _jpeg,
    "gr00t-camera": _msgpack,
    "lerobot-camera": _json,
    "sonic-packed": _sonic_packed,
}

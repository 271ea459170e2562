"""Messages of several frames: an optional topic, a JSON or msgpack header, and a payload."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np

from recorder.sources.fields import AbsentError, Fields, MalformedError, offer
from recorder.sources.images import is_encoded_image
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.protocols.payloads import Payload, array_of, unpack_json, unpack_msgpack
from recorder.sources.protocols.pickles import pickle_remedy

PAYLOAD = "payload"  # the field of the first payload. Later ones are `payload_2` and so on
_MAP_START = re.compile(rb"\s{0,8}(\{)|[\x80-\x8f\xde\xdf]")  # of JSON, or of msgpack
_TOPIC = re.compile(rb"[^{\x00-\x1f\x80-\x8f\xde\xdf]{0,200}")
_NAME_FIELDS = ("msg", "camera", "camera_name", "camera_id", "cam", "name")
_FORMAT_FIELDS = ("encoding", "format", "pixel_format", "color", "colorspace")
_DTYPE = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|[<>|=]?(b1|[iu][1248]|f[248])")


class Multipart(WireProtocol):
    """The header's fields, and the payload as one more. pyzmq's `send_array` and imagezmq send this."""

    def unpack(self, frames: Sequence[Payload]) -> Fields | None:
        first = frames[0]
        if first == self._topic or not (self._topic or _MAP_START.match(first)):
            return _fields(frames[1:])
        header = memoryview(first)[len(self._topic) :]
        return _fields([header, *frames[1:]]) if _MAP_START.match(header) else None

    def find_image(self, fields: Fields, key: str) -> Any:
        """Where the header names its camera, several cameras can share one socket."""
        if key.startswith(PAYLOAD) or is_encoded_image(fields.get(key)):
            return super().find_image(fields, key)
        if (name := camera_name(fields)) not in (None, key):
            anyone = f"`key: {PAYLOAD}` takes every image"
            raise AbsentError(f"it has no camera {key!r}. {offer(key, {name: None})} {anyone}")
        return super().find_image(fields, PAYLOAD)

    def is_swapped(self, fields: Fields) -> bool:
        """imagezmq, whose header has `msg`, sends OpenCV's arrays. A JPEG or PNG has its own colour order."""
        if isinstance(fields.get(PAYLOAD), bytes):
            return False
        stated = (re.match("bgr|rgb", text.lower()) for f in _FORMAT_FIELDS if isinstance(text := fields.get(f), str))
        return next((order[0] == "bgr" for order in stated if order), "msg" in fields)


def camera_name(fields: Fields) -> str | None:
    """What the header calls its camera, which can be a camera's `key`."""
    return next((str(name) for f in _NAME_FIELDS if type(name := fields.get(f)) in (str, int)), None)


def recognise_multipart(frames: Sequence[Payload]) -> tuple[str, Fields] | None:
    """The topic and the fields, or None if no header precedes a payload. Raises MalformedError if they disagree."""
    if len(frames) < 2 or not (topic := _TOPIC.match(frames[0])):
        return None
    rest = [frame for frame in [memoryview(frames[0])[topic.end() :]] if frame] + list(frames[1:])
    try:
        _map(rest[0])
        name = bytes(topic[0]).decode()
    except ValueError:
        return None
    return (name, _fields(rest)) if len(rest) > 1 else None


def _fields(frames: Sequence[Payload]) -> Fields:
    if len(frames) < 2:
        raise MalformedError("it does not have a header and then a payload, each in a frame of its own")
    header = _map(frames[0])
    later = {f"{PAYLOAD}_{number}": bytes(frame) for number, frame in enumerate(frames[2:], 2)}
    return {**header, PAYLOAD: _payload(header, frames[1]), **later}


def _map(frame: Payload) -> Fields:
    if not (start := _MAP_START.match(frame)):
        raise MalformedError("its header is neither a JSON object nor a msgpack map")
    return unpack_json(frame) if start[1] else unpack_msgpack(frame)


def _payload(header: Fields, frame: Payload) -> Any:
    """A header may also give the shape of an image that is compressed."""
    try:
        if (array := _array(header, frame)) is not None:
            return array
    except MalformedError:
        if not is_encoded_image(frame):
            raise
    if remedy := pickle_remedy([frame]):
        raise MalformedError(remedy)
    with suppress(MalformedError):
        return _map(frame)
    return bytes(frame)


def _array(header: Fields, frame: Payload) -> Any:
    """None if the header describes no array."""
    dtype, shape = header.get("dtype"), header.get("shape")
    if dtype is not None and not (isinstance(dtype, str) and _DTYPE.fullmatch(dtype)):
        raise MalformedError("its `dtype` is not a type of plain numbers, such as float32")
    kind = np.dtype(dtype or "uint8")
    if shape is None:
        sides = [header.get("height", 0), header.get("width", 0)]
        if all(type(side) is int and side > 0 for side in sides):
            depth = len(frame) // prod(sides)  # bytes in a pixel
            kind = np.dtype("<u2") if dtype is None and depth == 2 and _says_16_bits(header) else kind
            shape = sides if depth == kind.itemsize else [*sides, depth // kind.itemsize]
        elif dtype is None:
            return None
        else:
            shape = [len(frame) // kind.itemsize]
    return array_of(frame, kind, shape)


def _says_16_bits(header: Fields) -> bool:
    return any(isinstance(text := header.get(field), str) and "16" in text for field in _FORMAT_FIELDS)

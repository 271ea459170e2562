"""Decodes bytes into a map of fields, with limits on size. Nothing here can run a sender's code."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from functools import lru_cache
from math import prod
from typing import Any

import msgpack
import numpy as np

from recorder.sources.fields import Fields, MalformedError

Payload = bytes | memoryview
MAX_MESSAGE_BYTES = 64 * 2**20
MAX_VALUES = 65_536  # in one message, arrays aside; unpacking a hostile one could otherwise take gigabytes
PACKED_HEADER_BYTES = 1280
_NUMBER_TYPE = re.compile(r"[<>|=]?(b1|[iu][1248]|f[248])")
_PACKED_TYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "bool": "b1", "u8": "u1"}
_PACKED_TYPES |= {f"i{8 * size}": f"i{size}" for size in (1, 2, 4, 8)}
_ARRAY_DATA = re.compile(rb"\xc4\x04data(\xc6(.{4}))", re.DOTALL)  # msgpack-numpy's key, and a length from 64 KiB on
_SEARCHED_BYTES = 4096  # before each large array
_TOKEN = os.urandom(16)
_INVALID_MSGPACK = (ValueError, TypeError, RecursionError, msgpack.UnpackException)


def unpack_msgpack(payload: Payload) -> Fields:
    try:
        if len(payload) <= MAX_VALUES:  # then there is no need to count, as each value takes a byte
            fields = msgpack.unpackb(payload, object_hook=_map_or_array, strict_map_key=False)
        else:
            fields = _unpack_uncopied(memoryview(payload)) or _unpack_counting(payload)
    except MalformedError:
        raise
    except _INVALID_MSGPACK:
        raise MalformedError("it is not valid msgpack, or is too large or deep") from None
    if not isinstance(fields, dict):
        raise MalformedError("it is not a msgpack map")
    return fields


def _unpack_uncopied(payload: memoryview) -> Any:
    """msgpack would copy each raw image. So it gets tokens in place of large arrays, which stay views of `payload`.

    Returns None if there is no such array, or if what looked like one was part of another value.
    """
    rest, arrays, end = bytearray(), dict[bytes, memoryview](), 0
    while len(rest) < MAX_VALUES and (found := _ARRAY_DATA.search(payload, end, end + _SEARCHED_BYTES)):
        token = _TOKEN + b"%d" % end
        rest += payload[end : found.start(1)]
        rest += msgpack.packb(token)
        end = found.end() + int.from_bytes(found[2], "big")
        arrays[token] = payload[found.end() : end].toreadonly()
    if not arrays or not 0 <= len(payload) - end <= MAX_VALUES - len(rest):
        return None

    def map_or_array(entries: dict[Any, Any]) -> Any:
        if b"nd" not in entries or (data := arrays.pop(entries.get(b"data", b""), None)) is None:
            return _map_or_array(entries)
        return np.require(_numpy_array(entries | {b"data": data}), requirements="A")  # aligned, as a copy would be

    with suppress(*_INVALID_MSGPACK):
        fields = msgpack.unpackb(rest + payload[end:], object_hook=map_or_array, strict_map_key=False)
        return None if arrays else fields
    return None


def _unpack_counting(payload: Payload) -> Any:
    left = MAX_VALUES

    def count(container: Any) -> Any:
        nonlocal left
        left -= len(container) + 1
        if left < 0:
            raise MalformedError(f"it holds over {MAX_VALUES} values")
        return container

    return msgpack.unpackb(
        payload,
        list_hook=count,
        object_hook=lambda entries: _map_or_array(count(entries)),
        strict_map_key=False,
        max_array_len=MAX_VALUES,
        max_map_len=MAX_VALUES,
    )


def pack_array(array: Any) -> dict[bytes, Any]:
    """msgpack-numpy's form, for `default` in `msgpack.packb`."""
    array = np.asarray(array, order="C")
    return {b"nd": True, b"type": array.dtype.str, b"kind": b"", b"shape": array.shape, b"data": array.data}


def _map_or_array(entries: dict[Any, Any]) -> Any:
    return _numpy_array(entries) if b"nd" in entries else entries


def _numpy_array(entries: dict[Any, Any]) -> Any:
    """An array in msgpack-numpy's form. That library would unpickle an array of objects, so it is not used."""
    dtype, data, shape = entries.get(b"type"), entries.get(b"data"), entries.get(b"shape", [])
    dtype = dtype.decode() if isinstance(dtype, bytes) else dtype
    is_plain = (kind := entries.get(b"kind")) is None or (isinstance(kind, bytes | str) and not kind)
    if not is_plain or not isinstance(dtype, str) or not _NUMBER_TYPE.fullmatch(dtype):
        raise MalformedError("it holds an array that is not of plain numbers")
    return array_of(data, np.dtype(dtype), shape)


def array_of(data: Any, dtype: np.dtype[Any], shape: Any) -> Any:
    """A view of `data`, or a number if the shape is empty."""
    if not isinstance(data, bytes | memoryview) or len(data) != _count(shape) * dtype.itemsize:
        raise MalformedError("it holds an array whose bytes do not match its shape")
    values = np.frombuffer(data, dtype).reshape(shape)
    return values if shape else values.item()


def _count(shape: Any) -> int:
    if not isinstance(shape, list) or len(shape) > 8 or not all(type(n) is int and 0 <= n < 2**24 for n in shape):
        raise MalformedError("it holds an array with no valid shape")
    if 0 in shape and prod(filter(None, shape)) > MAX_VALUES:
        raise MalformedError("it holds an empty array whose shape is too large")
    return prod(shape)


def unpack_json(payload: Payload) -> Fields:
    text = bytes(payload)
    if len(text) > MAX_VALUES and text.count(b",") + text.count(b"[") > MAX_VALUES:
        raise MalformedError(f"it holds over {MAX_VALUES} values")
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        raise MalformedError("it is not valid JSON, or is too deep") from None
    if not isinstance(fields, dict):
        raise MalformedError("it is not a JSON object")
    return fields


def unpack_packed(payload: Payload) -> Fields:
    """SONIC's form: a padded JSON header, then its arrays back to back. The header's version becomes the field `v`."""
    version, arrays, size = _packed_header(bytes(payload[:PACKED_HEADER_BYTES]))
    if len(payload) != size:
        raise MalformedError(f"it has {len(payload)} bytes, and its header describes {size}")
    return {"v": version} | {name: np.ndarray(shape, dtype, payload, start) for name, dtype, shape, start in arrays}


@lru_cache(32)  # a sender repeats its header in every message
def _packed_header(padded: bytes) -> tuple[Any, list[tuple[str, np.dtype[Any], list[int], int]], int]:
    header, arrays, end = unpack_json(padded.partition(b"\0")[0]), [], PACKED_HEADER_BYTES
    try:
        order = {"le": "<", "be": ">"}[header.get("endian", "le")]
        for field in header["fields"]:
            dtype = np.dtype(order + _PACKED_TYPES[field["dtype"]])
            arrays.append((str(field["name"]), dtype, field["shape"], end))
            end += _count(field["shape"]) * dtype.itemsize
    except (KeyError, TypeError):
        raise MalformedError("its header does not list fields of known types") from None
    return header.get("v"), arrays, end

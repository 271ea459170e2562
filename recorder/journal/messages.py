"""A message's bytes in a journal: the msgpack of `[samples, frames]`. Large frames are not copied."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgpack

from recorder.journal.records import Dated
from recorder.sources.protocols.payloads import Payload

LARGE_BYTES = 2**18
_BINARY_32 = struct.Struct(">BI")
_LENGTH_BYTES = {0xC4: 1, 0xC5: 2, 0xC6: 4}  # by the first byte of msgpack's three kinds of binary
_SAMPLES_BYTES = 4096  # enough for a hundred streams


def pack_message(samples: dict[str, Dated], frames: Sequence[Payload], packer: msgpack.Packer) -> list[Payload]:
    """The bytes, in pieces."""
    if sum(map(len, frames)) < LARGE_BYTES:
        return [packer.pack((samples, frames))]
    pieces: list[Payload] = [packer.pack_array_header(2), packer.pack(samples), packer.pack_array_header(len(frames))]
    for frame in frames:
        view = memoryview(frame).cast("B")
        pieces += (_BINARY_32.pack(0xC6, len(view)), view)
    return pieces


def unpack_message(data: Payload) -> tuple[dict[str, Any], Sequence[Payload]]:
    """A large frame is a view of `data`. In a journal of version 1, each sample is only a time."""
    if len(data) >= LARGE_BYTES:
        with suppress(msgpack.OutOfData):
            return _unpack_uncopied(memoryview(data))
    samples, frames = msgpack.unpackb(data, use_list=False)
    return samples, frames


def _unpack_uncopied(data: memoryview) -> tuple[dict[str, Dated], list[Payload]]:
    unpacker = msgpack.Unpacker(use_list=False, read_size=_SAMPLES_BYTES)
    unpacker.feed(data[:_SAMPLES_BYTES])
    unpacker.read_array_header()
    samples, count = unpacker.unpack(), unpacker.read_array_header()
    frames: list[Payload] = []
    end = unpacker.tell()
    for _ in range(count):
        start = end + 1 + _LENGTH_BYTES[data[end]]
        end = start + int.from_bytes(data[end + 1 : start], "big")
        frames.append(data[start:end] if end - start >= LARGE_BYTES else bytes(data[start:end]))
    return samples, frames

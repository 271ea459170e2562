"""Recognises a pickle by its first and last bytes. It is never loaded, as that can run the sender's code."""

from __future__ import annotations

import re
from collections.abc import Sequence

from recorder.sources.protocols.payloads import Payload

# A topic, the protocol's number, the length of a frame, and the opcode that starts a dict.
_START = re.compile(rb"([ -~]{0,200})\x80[\x02-\x05](?:\x95.{8})?(\})?", re.DOTALL)
_NUMPY = re.compile(rb"numpy")


def pickle_remedy(frames: Sequence[Payload]) -> str | None:
    """If a frame is a pickle, as `send_pyobj` sends: says so, and ends with the line to use instead."""
    for frame in frames:
        if frame[-1:] == b"." and (start := _START.match(frame)):
            topic = f"{bytes(start[1])!r} + " if start[1] else ""
            value = "obj" if start[2] else '{"value": obj}'
            arrays = ", default=msgpack_numpy.encode" if _NUMPY.search(frame) else ""
            return (
                "it is a Python pickle, which is never loaded. Use `protocol: msgpack`, and in place of "
                f"`socket.send_pyobj(obj)` write `socket.send({topic}msgpack.packb({value}{arrays}))`"
            )
    return None

"""Detects a message's topic and protocol from its bytes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from recorder.meta.profile.rig import Source
from recorder.plugins import PROTOCOLS
from recorder.sources.fields import Fields, MalformedError
from recorder.sources.images import JPEG_START
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.protocols.cameras import CameraMaps
from recorder.sources.protocols.payloads import PACKED_HEADER_BYTES
from recorder.sources.reader import MAX_MESSAGE_BYTES

MAX_TOPIC_BYTES = 200
_PAYLOAD_START = re.compile(rb"[{\x80-\x8f\xde\xdf\xff]")  # first byte of a JSON object, a msgpack map or a JPEG
_PICKLE = re.compile(rb"[ -~]*\x80[\x02-\x05]")
_WITH_CAMERA_MAPS = {"msgpack": "gr00t-camera", "json": "lerobot-camera"}


@lru_cache
def decoder(protocol: str) -> WireProtocol:
    kind: type[WireProtocol] = PROTOCOLS.load(protocol, WireProtocol)
    return kind(Source.model_validate({"endpoint": "ipc://unused", "protocol": protocol}))


def recognise(frames: Sequence[bytes]) -> tuple[str, str, Fields]:
    """Returns (topic, protocol, fields). Otherwise raises MalformedError, saying what the message looks like."""
    if sum(map(len, frames)) > MAX_MESSAGE_BYTES:
        raise MalformedError(f"it is over {MAX_MESSAGE_BYTES // 2**20} MiB")
    problem = None
    for topic, payload in _splits(frames):
        for protocol in _candidates(payload):
            try:
                fields = decoder(protocol).decode(payload)
            except MalformedError as error:
                problem = problem or f"it starts like {protocol}, but {error}"
                continue
            if protocol in _WITH_CAMERA_MAPS and _has_camera_maps(fields):
                protocol = _WITH_CAMERA_MAPS[protocol]
            return topic, protocol, fields
    if _PICKLE.match(frames[-1][:MAX_TOPIC_BYTES]):
        problem = "it is a Python pickle, which is never loaded. Send it with recorder.Publisher instead"
    elif len(frames) == 1 and re.fullmatch(rb"[ -z]{1,40}\s*", frames[0]):
        problem = "it is plain text. If these are keys, name this endpoint as `controls.zmq_keys`"
    raise MalformedError(problem or "the recorder does not know its protocol")


def _splits(frames: Sequence[bytes]) -> Iterator[tuple[str, memoryview]]:
    """Yields each possible split of the message into a topic and a payload."""
    if len(frames) > 1:
        with suppress(UnicodeDecodeError):
            if len(frames[0]) <= MAX_TOPIC_BYTES:
                yield frames[0].decode(), memoryview(frames[1])
        return
    frame = frames[0]
    for start in _PAYLOAD_START.finditer(frame[: MAX_TOPIC_BYTES + 1]):
        with suppress(UnicodeDecodeError):
            topic = frame[: start.start()].decode()
            if topic.isprintable() and "{" not in topic:
                yield topic, memoryview(frame)[start.start() :]
    yield "", memoryview(frame)  # xr_teleoperate puts a time and a counter before the JPEG


def _candidates(payload: memoryview) -> list[str]:
    head = bytes(payload[:16])
    found = ["jpeg"] if JPEG_START in (head[:3], head[12:15]) else []
    if head.lstrip().startswith(b"{"):
        header = bytes(payload[:PACKED_HEADER_BYTES])
        return ["sonic-packed", "json"] if len(header) == PACKED_HEADER_BYTES and b'"fields"' in header else ["json"]
    return ["msgpack", *found] if head[:1] != b"\xff" and _PAYLOAD_START.match(head) else found


def _has_camera_maps(fields: Fields) -> bool:
    try:
        images, stamps = CameraMaps.maps(fields)
    except MalformedError:
        return False
    return bool(stamps) or (not images and "timestamps" in fields)

"""Detects a message's topic and protocol from its bytes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice, product
from typing import NamedTuple

from recorder.errors import RecorderError
from recorder.media.bitstream.units import is_annex_b
from recorder.meta.profile.rig import Source
from recorder.plugins import PROTOCOLS
from recorder.sources.fields import Fields, MalformedError
from recorder.sources.images import JPEG_START
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.protocols.cameras import CameraMaps
from recorder.sources.protocols.multipart import recognise_multipart
from recorder.sources.protocols.payloads import MAX_MESSAGE_BYTES, PACKED_HEADER_BYTES, Payload
from recorder.sources.protocols.pickles import pickle_remedy
from recorder.sources.reader import call_protocol

MAX_TOPIC_BYTES = 200
_PAYLOAD_START = re.compile(rb"[{\x80-\x8f\xde\xdf\xff\0]")  # first byte of JSON, a msgpack map, a JPEG or video
_WITH_CAMERA_MAPS = {"msgpack": "gr00t-camera", "json": "lerobot-camera"}


@lru_cache
def decoder(protocol: str, topic: str = "") -> WireProtocol:
    kind: type[WireProtocol] = PROTOCOLS.load(protocol, WireProtocol)
    return kind(Source.model_validate({"endpoint": "ipc://unused", "protocol": protocol, "topic": topic}))


class Recognised(NamedTuple):
    topic: str
    protocol: WireProtocol
    fields: Fields


class Recogniser:
    """Reads the messages of one endpoint. `source` is given if its protocol is known."""

    def __init__(self, source: Source | None) -> None:
        self._source = source

    @cached_property
    def _known(self) -> WireProtocol | None:
        return PROTOCOLS.load(self._source.protocol, WireProtocol)(self._source) if self._source else None

    def read(self, frames: Sequence[Payload]) -> Recognised | None:
        """Raises MalformedError, saying what the message looks like. None is a message that its protocol ignores."""
        if sum(map(len, frames)) > MAX_MESSAGE_BYTES:
            raise MalformedError(f"it is over {MAX_MESSAGE_BYTES // 2**20} MiB")
        if self._known:
            return _unpacked(self._known, frames)
        try:
            return _built_in([bytes(frame) for frame in frames])
        except MalformedError:
            topics = [*(topic for topic, _ in islice(_splits(frames), len(frames) > 1)), ""]
            for name, topic in product(PROTOCOLS.added(), topics):
                with suppress(MalformedError, RecorderError):
                    if message := _unpacked(decoder(name, topic), frames):
                        return message
            raise


def _unpacked(protocol: WireProtocol, frames: Sequence[Payload]) -> Recognised | None:
    fields = call_protocol(protocol, protocol.unpack, frames)
    return Recognised(protocol.source.topic, protocol, fields) if isinstance(fields, dict) else None


def _built_in(frames: Sequence[bytes]) -> Recognised:
    if multipart := recognise_multipart(frames):
        return Recognised(multipart[0], decoder("multipart"), multipart[1])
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
            return Recognised(topic, decoder(protocol), fields)
    if remedy := pickle_remedy(frames):
        problem = remedy
    elif len(frames) == 1 and re.fullmatch(rb"[ -z]{1,40}\s*", frames[0]):
        problem = "it is plain text. If these are keys, name this endpoint as `controls.zmq_keys`"
    raise MalformedError(problem or "the recorder does not know its protocol")


def _splits(frames: Sequence[Payload]) -> Iterator[tuple[str, memoryview]]:
    """Yields each possible split of the message into a topic and a payload."""
    if len(frames) > 1:
        with suppress(UnicodeDecodeError):
            if len(frames[0]) <= MAX_TOPIC_BYTES:
                yield bytes(frames[0]).decode(), memoryview(frames[1])
        return
    frame = frames[0]
    for start in _PAYLOAD_START.finditer(frame[: MAX_TOPIC_BYTES + 1]):
        with suppress(UnicodeDecodeError):
            topic = bytes(frame[: start.start()]).decode()
            if topic.isprintable() and "{" not in topic:
                yield topic, memoryview(frame)[start.start() :]
    yield "", memoryview(frame)  # xr_teleoperate puts a time and a counter before the JPEG


def _candidates(payload: memoryview) -> list[str]:
    head = bytes(payload[:16])
    if is_annex_b(head):
        return ["video"]
    found = ["jpeg"] if JPEG_START in (head[:3], head[12:15]) else []
    if head.lstrip().startswith(b"{"):
        header = bytes(payload[:PACKED_HEADER_BYTES])
        return ["sonic-packed", "json"] if len(header) == PACKED_HEADER_BYTES and b'"fields"' in header else ["json"]
    return ["msgpack", *found] if head[:1] not in b"\xff\0" and _PAYLOAD_START.match(head) else found


def _has_camera_maps(fields: Fields) -> bool:
    try:
        images, stamps = CameraMaps.maps(fields)
    except MalformedError:
        return False
    return bool(stamps) or (not images and "timestamps" in fields)

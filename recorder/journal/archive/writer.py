"""Writes a take's archive: an indexed MCAP file, compressed with Zstandard."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgpack
from mcap.writer import CompressionType, Writer

from recorder.journal.archive.records import (
    ROWS_ATTACHMENT,
    TAKE_TOPIC,
    TIMING_TOPIC,
    ArchivedTake,
    Form,
    StoredRows,
    StreamTiming,
)
from recorder.journal.archive.stripping import Stripper
from recorder.journal.records import Mark, RawMessage, TakeHeader
from recorder.sources.fields import Fields, MalformedError
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.reader import SourceReader
from recorder.sources.schemas import schema_of

_LEAST_IMAGE_BYTES = 2000  # a smaller message is searched for images only if its source has a camera
_ENCODINGS = {
    "msgpack": "msgpack",
    "gr00t-camera": "msgpack",
    "device": "msgpack",
    "json": "json",
    "lerobot-camera": "json",
}


class _SourceChannels:
    """Chooses the form of each of one source's messages."""

    def __init__(self, reader: SourceReader, strips: bool) -> None:
        self.source, self.ids = reader.source, dict[object, int]()  # by form and schema
        self._topic, self._has_cameras = reader.source.topic.encode(), bool(reader.cameras)
        self._has_payload = type(reader.protocol).unpack is WireProtocol.unpack
        keys = [reader.origin(camera)[0] for camera in reader.cameras]
        self._stripper = Stripper(keys, reader.used_fields) if strips else None

    def encode(self, message: RawMessage, fields: Callable[[], Fields]) -> tuple[Form, bytes]:
        frames, topic = message.frames, self._topic
        if self._stripper and (self._has_cameras or sum(map(len, frames)) >= _LEAST_IMAGE_BYTES):
            try:
                with suppress(RecursionError):
                    if stripped := self._stripper.packed(fields()):
                        return "stripped", stripped
            except MalformedError:
                if self._has_cameras:  # it is most likely a broken image
                    return "stripped", msgpack.packb({})
        if schema_of(frames) is not None:
            return "payload", bytes(frames[1])
        if self._has_payload and len(frames) == 1 and frames[0][: len(topic)] == topic:
            return "payload", bytes(frames[0][len(topic) :])
        if self._has_payload and len(frames) == 2 and topic and frames[0] == topic:
            return "payload", bytes(frames[1])
        return "frames", msgpack.packb(frames)


class ArchiveWriter:
    def __init__(self, path: Path, header: TakeHeader, readers: dict[str, SourceReader]) -> None:
        self.path, self._header = path, header
        strips = header.setup.profile.raw != "all"
        self._sources = {name: _SourceChannels(reader, strips) for name, reader in readers.items()}
        self._timing: dict[str, array[int]] = defaultdict(lambda: array("q"))  # StreamTiming's columns, interleaved
        self._last_ns = header.start_ns
        self._file = path.open("wb")
        self._mcap = Writer(self._file, compression=CompressionType.ZSTD)
        self._mcap.start(library="teleop-recorder")

    def add(self, message: RawMessage, number: int, fields: Callable[[], Fields]) -> None:
        channels, received, published = self._sources[message.source], message.received_ns, 0
        form, data = channels.encode(message, fields)
        schema = schema_of(message.frames) if form == "payload" else None
        if (key := form if schema is None else schema.key) not in channels.ids:
            source = channels.source
            encoding = _ENCODINGS.get(source.protocol, source.protocol) if form == "payload" else "msgpack"
            about = {"form": form, "endpoint": source.endpoint, "topic": source.topic, "protocol": source.protocol}
            schema_id = 0
            if schema is not None:
                schema_id = self._mcap.register_schema(schema.name, schema.encoding, schema)
                encoding = schema.message_encoding
            channels.ids[key] = self._mcap.register_channel(message.source, encoding, schema_id, about)
        for stream, (stamp, offset) in message.samples.items():
            self._timing[stream].extend((number, received, stamp, offset))
            published = published or stamp
        self._mcap.add_message(channels.ids[key], received, data, published if published > 0 else received, number)
        self._last_ns = received

    def finish(self, marks: list[Mark], rows: StoredRows) -> None:
        columns = list(StreamTiming.model_fields)
        timing = {
            stream: {column: values[n :: len(columns)].tolist() for n, column in enumerate(columns)}
            for stream, values in self._timing.items()
        }
        take = ArchivedTake(header=self._header, marks=marks).model_dump_json().encode()
        for topic, encoding, data in ((TAKE_TOPIC, "json", take), (TIMING_TOPIC, "msgpack", msgpack.packb(timing))):
            self._mcap.flush()  # a chunk to itself, so that it can be read alone
            self._mcap.add_message(self._mcap.register_channel(topic, encoding, 0), self._last_ns, data, self._last_ns)
        self._mcap.flush()  # the attachment comes last, so that a rebuild can copy all that is before it
        self._mcap.add_attachment(
            0, self._last_ns, ROWS_ATTACHMENT, "application/json", rows.model_dump_json().encode()
        )
        self._mcap.finish()
        self.close()

    def close(self) -> None:
        with suppress(OSError):  # `finish` has flushed the file, unless it is being given up
            self._file.close()

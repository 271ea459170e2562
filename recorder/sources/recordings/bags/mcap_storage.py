"""An MCAP file: https://mcap.dev/spec. The `mcap` library copies each message, and stops at the first damage."""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from recorder.sources.protocols.payloads import MAX_MESSAGE_BYTES
from recorder.sources.recordings.bags.compression import decompress_chunk
from recorder.sources.recordings.bags.record_file import BAD_RECORD, INCOMPLETE, RecordFile, limited
from recorder.sources.recordings.bags.storage import (
    CUT,
    RUN_BYTES,
    RUN_MESSAGES,
    TOO_LARGE,
    BagChannel,
    Entry,
    StoredChunk,
    UnreadableError,
)

MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _CHUNK_INDEX = 2, 3, 4, 5, 6, 8
_STATISTICS, _METADATA, _METADATA_INDEX, _DATA_END = 11, 12, 13, 15
_RECORD = struct.Struct("<BQ")  # its kind and length
_MESSAGE_START = struct.Struct("<H4xQ8x")  # its channel and log time
_END = struct.Struct("<BQQQI8s")  # the footer, with the summary's place and checksum, and the magic


class _RecordFields:
    """Takes a record's fields in turn."""

    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def take(self, count: int) -> memoryview:
        if count > len(self.rest):
            raise UnreadableError(BAD_RECORD)
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}")))

    def sized(self) -> memoryview:
        return self.take(*self.numbers("I"))

    def text(self) -> str:
        return str(self.sized(), "utf-8", "replace")


def writing_library(path: Path) -> str:
    """From the file's header. Empty if it cannot be read."""
    with suppress(OSError, UnreadableError), path.open("rb") as file:
        header = _RecordFields(memoryview(file.read(512))[len(MAGIC) + _RECORD.size :])
        header.text()
        return header.text()
    return ""


class McapStorage(RecordFile):
    def _find_chunks(self) -> None:
        if self._bytes(0, len(MAGIC)) != MAGIC:
            raise UnreadableError("it is not an MCAP file")
        self._forget()
        if not self._read_summary():
            self._forget()
            self._scan()

    def _forget(self) -> None:
        self.channels, self.chunks, self._schemas = {}, [], {0: ("", "", b"")}
        self._metadata: list[tuple[int, int]] = []  # the place and length of each record

    def read(self, chunk: StoredChunk, wanted: Collection[int]) -> Iterator[Entry]:
        for kind, body in limited(_records(self._plain(chunk.place, chunk.length))):
            if kind == _MESSAGE:
                channel, log_ns = _message_start(body)
                if channel in wanted:
                    yield log_ns, channel, body[_MESSAGE_START.size :]
                elif channel not in self.channels:
                    self.note("a message has no channel")

    def metadata(self) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = {}
        for place, length in self._metadata:
            with suppress(UnreadableError):
                record = _RecordFields(self._bytes(place, min(length, RUN_BYTES))[_RECORD.size :])
                entries, pairs = found.setdefault(record.text(), {}), _RecordFields(record.sized())
                while pairs.rest:
                    entries.update([(pairs.text(), pairs.text())])
        return found

    def _plain(self, place: int, length: int) -> memoryview:
        """The records in a chunk, or in a run of messages."""
        data = self._bytes(place, length)
        if data[:1] == bytes([_MESSAGE]):
            return data
        chunk = _RecordFields(data)
        kind, _, _, _, size, checksum = chunk.numbers("BQQQQI")
        if kind != _CHUNK:
            raise UnreadableError(BAD_RECORD)
        compression, (stored,) = chunk.text(), chunk.numbers("Q")
        if len(data) < length:
            return decompress_chunk(chunk.rest, compression, None)
        plain = decompress_chunk(chunk.take(stored), compression, size)
        if checksum and crc32(plain) != checksum:
            raise UnreadableError("a chunk fails its checksum")
        return plain

    def _read_summary(self) -> bool:
        """Whether the file has an index that is whole."""
        end = self._size - _END.size
        if end < len(MAGIC):
            return False
        kind, _, start, _, checksum, magic = _END.unpack(self._bytes(end, _END.size))
        if (kind, magic) != (_FOOTER, MAGIC) or not 0 < start < end:
            return False
        counts = None
        try:
            summary = self._bytes(start, self._size - start - len(MAGIC) - 4)
            if checksum and crc32(summary) != checksum:
                return False
            for kind, body in _records(summary[: end - start]):
                record = _RecordFields(body)
                if kind == _CHUNK_INDEX:
                    start_ns, end_ns, place, length = record.numbers("QQQQ")
                    channels = frozenset(channel for channel, _ in struct.iter_unpack("<HQ", record.sized()))
                    self.chunks.append(StoredChunk(start_ns, end_ns, channels, place, length))
                elif kind == _METADATA_INDEX:
                    place, length = record.numbers("QQ")
                    self._metadata.append((place, length))
                elif kind == _STATISTICS:
                    counts = record.numbers("10xI4xII")
                else:
                    self._define(kind, body)
        except (UnreadableError, struct.error):
            return False
        found = len(self.channels), len(self._metadata), len(self.chunks)
        is_whole = counts is not None and all(have >= stated for have, stated in zip(found, counts, strict=True))
        return is_whole and bool(self.chunks) and self.used_channels() <= self.channels.keys()

    def _scan(self) -> None:
        """Makes an index from the records themselves."""
        place = run_start = len(MAGIC)
        run: list[tuple[int, int]] = []
        while True:
            head = self._bytes(place, _RECORD.size + _MESSAGE_START.size)
            kind, length = _RECORD.unpack_from(head) if len(head) >= _RECORD.size else (0, 0)
            end = place + _RECORD.size + length
            joins = kind == _MESSAGE and end <= self._size and _MESSAGE_START.size <= length <= MAX_MESSAGE_BYTES
            if not joins or place - run_start > RUN_BYTES or len(run) == RUN_MESSAGES:
                self.add_chunk(run_start, place - run_start, run)
                run, run_start = [], place if joins else end
            try:
                if joins:
                    run.append(_message_start(head[_RECORD.size :])[::-1])
                elif kind == _CHUNK:
                    self._scan_chunk(place, end - place)
                elif kind in (_SCHEMA, _CHANNEL) and end <= self._size:
                    self._define(kind, self._bytes(place + _RECORD.size, length))
                elif kind == _METADATA:
                    self._metadata.append((place, end - place))
                elif kind == _MESSAGE and end <= self._size:
                    raise UnreadableError(TOO_LARGE if length > MAX_MESSAGE_BYTES else BAD_RECORD)
            except UnreadableError as error:
                self.note(CUT if end > self._size else str(error))
            if not kind or end > self._size:
                return self.note(CUT)
            if kind in (_DATA_END, _FOOTER):
                return None if length == (4 if kind == _DATA_END else 20) else self.note(BAD_RECORD)
            place = end

    def _scan_chunk(self, place: int, length: int) -> None:
        messages = []
        try:
            for kind, body in limited(_records(self._plain(place, length))):
                if kind == _MESSAGE:
                    messages.append(_message_start(body)[::-1])
                else:
                    self._define(kind, body)
        finally:
            self.add_chunk(place, length, messages)

    def _define(self, kind: int, body: memoryview) -> None:
        record = _RecordFields(body)
        if kind == _SCHEMA:
            (number,) = record.numbers("H")
            self._schemas[number] = record.text(), record.text(), bytes(record.sized())
        elif kind == _CHANNEL:
            number, schema = record.numbers("HH")
            if schema not in self._schemas:
                raise UnreadableError("a channel has no schema")
            self.channels[number] = BagChannel(record.text(), record.text(), *self._schemas[schema])


def _records(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    place, size = 0, len(data)
    while place < size:
        start = place + _RECORD.size
        kind, length = _RECORD.unpack_from(data, place) if start <= size else (0, 0)
        if not kind or (place := start + length) > size:
            raise UnreadableError(INCOMPLETE)
        yield kind, data[start:place]


def _message_start(body: memoryview) -> tuple[int, int]:
    if len(body) < _MESSAGE_START.size:
        raise UnreadableError(BAD_RECORD)
    channel, log_ns = _MESSAGE_START.unpack_from(body)
    return channel, log_ns

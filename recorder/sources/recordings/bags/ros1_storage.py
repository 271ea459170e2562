"""A ROS 1 bag, in format 2.0. `rosbags` reads none that lacks its index, and sets no limit on a chunk."""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterator
from contextlib import suppress

from recorder.sources.clocks import SECOND
from recorder.sources.recordings.bags.compression import decompress_chunk
from recorder.sources.recordings.bags.record_file import BAD_RECORD, INCOMPLETE, RecordFile, limited
from recorder.sources.recordings.bags.storage import CUT, BagChannel, Entry, StoredChunk, UnreadableError

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = 2, 5, 6, 7
_LENGTH = struct.Struct("<I")
_MOST_HEADER_BYTES = 2**16


class _RecordHeader(dict[bytes, bytes]):
    def __init__(self, data: memoryview) -> None:
        place = 0
        while place < len(data):
            field, place = _sized(data, place)
            name, equals, value = bytes(field).partition(b"=")
            if not equals:
                raise UnreadableError(BAD_RECORD)
            self[name] = value

    def __missing__(self, name: bytes) -> bytes:
        raise UnreadableError(BAD_RECORD)

    def number(self, name: bytes) -> int:
        return int.from_bytes(self[name][:8], "little")

    def time_ns(self, name: bytes) -> int:
        nanoseconds, seconds = divmod(self.number(name), 2**32)
        return seconds * SECOND + nanoseconds

    def text(self, name: bytes) -> str:
        return self[name].decode(errors="replace")


class Ros1Storage(RecordFile):
    def _find_chunks(self) -> None:
        if self._bytes(0, len(_MAGIC)) != _MAGIC:
            raise UnreadableError("it is not a ROS bag of format 2.0")
        header, start, length = self._record_at(len(_MAGIC))
        if b"NoEncryptor" not in (header.get(b"encryptor") or b"NoEncryptor"):
            raise UnreadableError("it is encrypted")
        if not self._read_index(header):
            self.chunks = []
            self._scan(start + length, header.number(b"index_pos"))

    def read(self, chunk: StoredChunk, wanted: Collection[int]) -> Iterator[Entry]:
        for header, data in limited(_records(self._plain(chunk.place))):
            if header.number(b"op") == _MESSAGE:
                if (channel := header.number(b"conn")) in wanted:
                    yield header.time_ns(b"time"), channel, data
                elif channel not in self.channels:
                    self.note("a message has no topic")

    def _record_at(self, place: int) -> tuple[_RecordHeader, int, int]:
        """Its header, and the place and length of its data."""
        length = int.from_bytes(self._bytes(place, 4), "little")
        if length > _MOST_HEADER_BYTES:
            raise UnreadableError(BAD_RECORD)
        if len(head := self._bytes(place + 4, length + 4)) < length + 4:
            raise UnreadableError(CUT)
        return _RecordHeader(head[:length]), place + length + 8, int.from_bytes(head[length:], "little")

    def _plain(self, place: int) -> memoryview:
        """A chunk's sizes are 0 until its writer has finished it."""
        header, start, length = self._record_at(place)
        size = header.number(b"size") if 0 < length <= self._size - start else None
        return decompress_chunk(self._bytes(start, length or self._size), header.text(b"compression"), size)

    def _read_index(self, bag: _RecordHeader) -> bool:
        """Whether the file has an index that is whole."""
        if not 0 < (place := bag.number(b"index_pos")) <= self._size:
            return False
        with suppress(UnreadableError, struct.error):
            for header, data in _records(self._bytes(place, self._size)):
                if header.number(b"op") == _CHUNK_INFO:
                    channels = frozenset(channel for channel, _ in struct.iter_unpack("<II", data))
                    times = header.time_ns(b"start_time"), header.time_ns(b"end_time")
                    self.chunks.append(StoredChunk(*times, channels, header.number(b"chunk_pos"), 0))
                else:
                    self._define(header, data)
            is_whole = (len(self.channels), len(self.chunks)) == (bag.number(b"conn_count"), bag.number(b"chunk_count"))
            return is_whole and self.used_channels() <= self.channels.keys()
        return False

    def _scan(self, place: int, index_place: int) -> None:
        """Makes an index from the chunks themselves. If they end where the index should be, no message is lost."""
        while place != index_place:
            try:
                header, start, length = self._record_at(place)
                is_chunk = header.number(b"op") == _CHUNK
            except UnreadableError as error:
                return self.note(str(error))
            is_cut = start + length > self._size or (is_chunk and not length)
            try:
                if is_chunk:
                    self._scan_chunk(place)
            except UnreadableError as error:
                self.note(CUT if is_cut else str(error))
            if is_cut:
                return self.note(CUT)
            place = start + length
        return None

    def _scan_chunk(self, place: int) -> None:
        messages = []
        try:
            for header, data in limited(_records(self._plain(place))):
                if header.number(b"op") == _MESSAGE:
                    messages.append((header.time_ns(b"time"), header.number(b"conn")))
                else:
                    self._define(header, data)
        finally:
            self.add_chunk(place, 0, messages)

    def _define(self, header: _RecordHeader, data: memoryview) -> None:
        if header.number(b"op") == _CONNECTION:
            about = _RecordHeader(data)
            schema = about.text(b"type"), "ros1msg", about[b"message_definition"]
            self.channels[header.number(b"conn")] = BagChannel(header.text(b"topic"), "ros1", *schema)


def _sized(data: memoryview, place: int) -> tuple[memoryview, int]:
    """The bytes that a length announces, and the place after them."""
    start = place + _LENGTH.size
    if start > len(data) or (end := start + _LENGTH.unpack_from(data, place)[0]) > len(data):
        raise UnreadableError(INCOMPLETE)
    return data[start:end], end


def _records(data: memoryview) -> Iterator[tuple[_RecordHeader, memoryview]]:
    place = 0
    while place < len(data):
        header, place = _sized(data, place)
        content, place = _sized(data, place)
        yield _RecordHeader(header), content

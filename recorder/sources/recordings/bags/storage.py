"""What the three kinds of file have in common: channels, and chunks of messages that are read one at a time."""

from __future__ import annotations

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import NamedTuple

from recorder.sources.protocols.payloads import MAX_MESSAGE_BYTES, Payload

MAX_CHUNK_BYTES = 256 * 2**20
RUN_BYTES, RUN_MESSAGES = 2**20, 4096  # messages that lie in no chunk are read in runs of this size
_MOST_HELD_BYTES = 64 * 2**20  # of chunks that overlap in time; the others are read again when they are due
_LEAST_VIEWED_BYTES = 4096
_ENTRY_BYTES = 150
TOO_LARGE = f"a message is over the limit of {MAX_MESSAGE_BYTES // 2**20} MiB"
CHUNK_TOO_LARGE = f"a chunk is over the limit of {MAX_CHUNK_BYTES // 2**20} MiB"
CUT = "it ends early"

Entry = tuple[int, int, Payload]  # a message's log time, channel and bytes


class UnreadableError(Exception):
    """A part of a file cannot be read. The text says why, in a few words."""


class BagChannel(NamedTuple):
    topic: str
    message_encoding: str
    type_name: str
    schema_encoding: str
    definition: bytes  # empty if the file has none


class StoredChunk(NamedTuple):
    start_ns: int
    end_ns: int
    channels: frozenset[int]  # empty if they are not known
    place: int  # where it is, in the storage's own terms
    length: int


class Storage(ABC):
    """One open file. Making one reads its index, or makes one, and raises UnreadableError if it is of another kind."""

    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        self.path, self.note = path, note  # `note` is told of damage
        self.channels: dict[int, BagChannel] = {}
        self.chunks: list[StoredChunk] = []

    @abstractmethod
    def read(self, chunk: StoredChunk, wanted: Collection[int]) -> Iterator[Entry]:
        """The chunk's messages on these channels, as stored. It may raise UnreadableError after some."""

    @abstractmethod
    def close(self) -> None: ...

    def metadata(self) -> dict[str, dict[str, str]]:
        """Named maps of text."""
        return {}

    def used_channels(self) -> set[int]:
        return {number for chunk in self.chunks for number in chunk.channels or self.channels}

    def add_chunk(self, place: int, length: int, messages: Collection[tuple[int, int]]) -> None:
        """`messages` are the log time and channel of each."""
        if messages:
            times, channels = zip(*messages, strict=True)
            self.chunks.append(StoredChunk(min(times), max(times), frozenset(channels), place, length))

    def in_order(self, wanted: Collection[int]) -> Iterator[Entry]:
        """By log time, though chunks may overlap or lie in any order."""
        needed = (chunk for chunk in self.chunks if not chunk.channels or not chunk.channels.isdisjoint(wanted))
        chunks = sorted(needed, key=attrgetter("start_ns")) if wanted else []
        due = [(chunk.start_ns, number, 0) for number, chunk in enumerate(chunks)]  # a heap of each one's next message
        held: dict[int, tuple[list[Entry], int]] = {}
        while due:
            _, number, position = heapq.heappop(due)
            if number not in held:
                while sum(size for _, size in held.values()) > _MOST_HELD_BYTES:
                    del held[max(held)]
                held[number] = self._sorted(chunks[number], wanted)
            entries, limit = held[number][0], due[0][:2] if due else None
            while position < len(entries) and (limit is None or (entries[position][0], number) < limit):
                yield entries[position]
                position += 1
            if position < len(entries):
                heapq.heappush(due, (entries[position][0], number, position))
            else:
                del held[number]

    def _sorted(self, chunk: StoredChunk, wanted: Collection[int]) -> tuple[list[Entry], int]:
        """Also returns the memory that they take."""
        entries: list[Entry] = []
        size = viewed = 0
        try:
            for log_ns, channel, data in self.read(chunk, wanted):
                if len(data) > MAX_MESSAGE_BYTES:
                    self.note(TOO_LARGE)
                    continue
                if len(data) < _LEAST_VIEWED_BYTES:
                    data = bytes(data)  # a view would keep its whole chunk in memory
                elif isinstance(data, memoryview):
                    viewed = memoryview(data.obj).nbytes
                entries.append((log_ns, channel, data))
                size += len(data) + _ENTRY_BYTES
        except UnreadableError as error:
            self.note(str(error))
        entries.sort(key=itemgetter(0))
        return entries, max(size, viewed)

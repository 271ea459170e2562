"""Records that stay in the ledger's file until they are used. A parsed one takes 10 kB of memory, or more."""

from __future__ import annotations

import io
import os
import weakref
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

from recorder.errors import BusyError
from recorder.meta.ledger.records import LEDGER, Record, checked_lines

_HELD = ("id", "episode_index", "length", "reason", "edited")  # what is read of every episode, again and again
_PARSED = 300  # so many recently used records are not parsed again
_SMALL_BYTES = 1 << 20  # a smaller ledger is kept in memory, and not open

_Place = tuple[int, int, int]  # a line's size, offset and CRC


class _LazyRecord:
    """Acts as its Record. Replace a field to change it: a change inside a field's value may be lost."""

    __slots__ = (*_HELD, "_changed", "_parse", "_place")

    def __init__(self, record: Record, parse: Callable[[_Place], Record], place: _Place) -> None:
        own = {"_parse": parse, "_place": place, "_changed": None}
        for name, value in ({name: getattr(record, name) for name in _HELD} | own).items():
            object.__setattr__(self, name, value)

    def _whole(self) -> Record:
        return cast(Record, self._changed or self._parse(self._place))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole(), name)

    def __setattr__(self, name: str, value: object) -> None:
        object.__setattr__(self, "_changed", self._whole().model_copy(update={name: value}))
        if name in _HELD:
            object.__setattr__(self, name, value)

    def __eq__(self, other: object) -> bool:
        return self._whole() == (other._whole() if isinstance(other, _LazyRecord) else other)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(self._whole())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Record.model_copy, (self._whole(),)

    def __repr__(self) -> str:
        return repr(self._whole())

    __hash__ = None  # type: ignore[assignment]


def read_ledger_lazily(root: Path) -> dict[int, Record]:
    """Like `read_ledger`. The records stay readable after a commit has replaced the ledger."""
    if not (path := root / LEDGER).exists():
        return {}
    with path.open("rb") as stored:
        if os.fstat(stored.fileno()).st_size < _SMALL_BYTES:
            content = stored.read()
            return _records(io.BytesIO(content), path, lambda size, start: content[start : start + size])
        read = partial(os.pread, descriptor := os.dup(stored.fileno()))
        weakref.finalize(read, os.close, descriptor)
        return _records(stored, path, read)


def _records(file: Any, path: Path, read: Callable[[int, int], bytes]) -> dict[int, Record]:
    @lru_cache(_PARSED)
    def parse(place: _Place) -> Record:
        size, start, crc = place
        if zlib.crc32(line := read(size, start)) != crc:
            raise BusyError(f"{path} was changed while it was being read. Run the command again.")
        return Record.model_validate_json(line)

    records = {}
    for line, record in checked_lines(file, path):
        kept = line.rstrip()  # an append may replace the line's end
        place = len(kept), file.tell() - len(line), zlib.crc32(kept)
        records[record.episode_index] = cast(Record, _LazyRecord(record, parse, place))
    return records

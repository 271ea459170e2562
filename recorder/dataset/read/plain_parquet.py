"""Reads numbers from many small Parquet files like ours. Arrow takes several times as long, mostly to set up.

It reads only a file that has one page for each column, with the values in the PLAIN encoding and none missing. The
patterns are the Thrift compact encoding of `PageHeader` and `FileMetaData`, in parquet-format's parquet.thrift.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recorder.meta.format.arrays import Array

MOST_BYTES = 1 << 20  # Arrow reads a larger file as fast
_MAGIC = b"PAR1"
# Both versions of a data page's header, without statistics or a checksum. Each `#` is a number.
_HEADER = rb"""
    \x15[\x00\x06] \x15(?P<size>#) \x15(?P<stored>#)
    (?: \x2c \x15(?P<count1>#) \x15(?P<encoding1>#) \x15\x06 \x15\x06
      | \x5c \x15(?P<count2>#) \x15# \x15# \x15(?P<encoding2>#) \x15(?P<definitions>#) \x15(?P<repetitions>#)
        (?:\x11 | (?P<is_raw>\x12))? )
    (?:\x1c\x00)? \x00\x00
"""
_NUMBER = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_PAGE = re.compile(_HEADER.replace(b"#", _NUMBER), re.VERBOSE)
_PLAIN = b"\x00"
_ROWS = re.compile(rb"\x00\x16(%b)\x19\x1c" % _NUMBER)  # the schema's end, `num_rows`, and a list of one row group
_DTYPES = {"FLOAT": "<f4", "DOUBLE": "<f8", "INT32": "<i4", "INT64": "<i8"}


class _Column(NamedTuple):
    page: int
    levels: int  # how many runs of repetition and definition levels come before the values
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]  # of a row
    width: int


class PlainParquet:
    """Reads files that have the schema of a first one, which Arrow has read."""

    def __init__(self, schema: bytes, pages: int, columns: Mapping[str, _Column]) -> None:
        self._schema, self._pages, self._columns = schema, pages, columns
        self._snappy = pa.Codec("snappy")

    @classmethod
    def like(cls, data: bytes, expected: Mapping[str, Array]) -> PlainParquet | None:
        """`expected` is what Arrow read from the file. None unless this reader gets the same."""
        try:
            columns = dict[str, _Column]()
            if not (end := _ROWS.search(data, footer := _footer_start(data))):
                return None
            leaves = list(pq.read_metadata(pa.BufferReader(data)).schema)
            for name, values in expected.items():
                (page,) = (n for n, leaf in enumerate(leaves) if re.fullmatch(_leaf_of(name), leaf.path))
                levels = bool(leaves[page].max_repetition_level) + bool(leaves[page].max_definition_level)
                if values.dtype != _DTYPES[leaves[page].physical_type]:
                    return None
                columns[name] = _Column(page, levels, values.dtype, values.shape[1:], values[0].size)
        except (OSError, ValueError, LookupError, pa.ArrowException):
            return None
        reader = cls(data[footer : end.start()], len(leaves), columns)
        found = reader.read(data, _number(end[1]))
        return reader if found and all(found[name].tobytes() == expected[name].tobytes() for name in found) else None

    def read(self, data: bytes, rows: int) -> dict[str, Array] | None:
        """None if the file is of another kind, is damaged, or has another number of rows."""
        try:
            footer, start, pages = _footer_start(data), len(_MAGIC), []
            listed = data.startswith(self._schema, footer) and _ROWS.match(data, footer + len(self._schema))
            if not listed or _number(listed[1]) != rows:
                return None
            while start < footer and (page := _PAGE.match(data, start)):
                pages.append(page)
                start = page.end() + _number(page["stored"])
            if start != footer or len(pages) != self._pages:
                return None
            return {name: self._values(pages[column.page], column, rows) for name, column in self._columns.items()}
        except (OSError, ValueError, pa.ArrowException):
            return None

    def _values(self, page: re.Match[bytes], column: _Column, rows: int) -> Array:
        size, count = _number(page["size"]), rows * column.width
        encoding, listed = page["encoding1"] or page["encoding2"], _number(page["count1"] or page["count2"])
        if encoding != _PLAIN or listed != count or size > 16 * count + 1024:
            raise ValueError("another kind of page")
        # The levels are compressed with the values in version 1, and come before them in version 2.
        before = _number(page["definitions"]) + _number(page["repetitions"]) if page["count2"] else 0
        content, start = page.string[page.end() + before : page.end() + _number(page["stored"])], 0
        if not page["is_raw"]:
            if not content.startswith(_varint(size - before)):  # as Snappy's own header does
                raise ValueError("another compression")
            content = self._snappy.decompress(content, size - before, asbytes=True)
        for _ in range(column.levels if page["count1"] else 0):
            start += 4 + int.from_bytes(content[start : start + 4], "little")
        return np.frombuffer(content, column.dtype, offset=start).reshape(rows, *column.shape)  # raises after a null


def _leaf_of(name: str) -> str:
    return re.escape(name) + r"(\.list\.(element|item))*"


def _footer_start(data: bytes) -> int:
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    if start < len(_MAGIC) or not data.startswith(_MAGIC) or not data.endswith(_MAGIC):
        raise ValueError("no footer")
    return start


@lru_cache(4096)
def _number(encoded: bytes) -> int:
    """Thrift doubles a number that is not negative, and stores seven bits in each byte, the lowest first."""
    number = 0
    for byte in reversed(encoded):
        number = number << 7 | byte & 0x7F
    return number >> 1


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)

"""Reads an mp4's sample table (ISO/IEC 14496-12), and checks all frames at once by it. Demuxing is much slower."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recorder.meta.format.arrays import Array

_PARENTS = (b"moov", b"trak", b"edts", b"mdia", b"minf", b"stbl")
_TABLES = (b"mvhd", b"mdhd", b"elst", b"stts", b"ctts", b"stsc", b"stsz", b"stco", b"co64", b"stss", b"stsd")
_BIT_RATES = re.compile(rb"\0\0\0\x14btrt.{12}", re.DOTALL)
_UNUSUAL = (ValueError, LookupError, ArithmeticError, OSError, struct.error)
_BLOCK_BYTES = 1 << 21
_LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}  # the byte of `avcC` or `hvcC` that gives the size of a unit's length
_OBU_TYPES = np.isin(np.arange(16), (1, 2, 3, 4, 5, 6, 7, 15))

UnitEnds = Callable[[Array, Array], Array]  # of the bytes, and where units start. Raises ValueError for a bad header


class SampleTable(NamedTuple):
    starts: Array
    ends: Array
    seconds: Array  # when each is shown
    keyframes: Array  # their numbers, in order
    encoding: bytes  # equal in files that one decoder can read


def read_sample_table(path: Path) -> SampleTable | None:
    """None if the file is damaged or unusual."""
    try:
        with path.open("rb") as file:
            return _samples(file, path.stat().st_size)
    except _UNUSUAL:
        return None


def intact_frame_times(path: Path, codec: str, extradata: bytes) -> Array | None:
    """The sorted times of the frames, in seconds. None if the file is damaged or unusual: then FFmpeg must judge it."""
    try:
        if codec != "av1" and (extradata[0], extradata[_LENGTH_SIZE_AT[codec]] & 3) != (1, 3):
            return None
        with path.open("rb") as file:
            samples = _samples(file, path.stat().st_size)
            for data, starts, ends in _blocks(file, samples):
                _walk(data, starts, ends, _obu_ends if codec == "av1" else _nal_ends)
                if codec != "av1" and not data[: len(data) // 8 * 8].view(np.uint64).all():  # they escape zeros
                    return None
    except _UNUSUAL:
        return None
    return np.sort(samples.seconds)


def _tables(file: BufferedReader, size: int) -> dict[bytes, bytes]:
    """The boxes that describe the samples of a file with one track, in version 0."""
    found, start = dict[bytes, bytes](), 0
    while start < size:
        file.seek(start)
        length, name = struct.unpack(">I4s", file.read(8))
        if not 8 <= length <= size - start or name in found or name == b"moof":
            raise ValueError(name)
        if name in _TABLES:
            found[name] = file.read(length - 8)
            if found[name][0]:
                raise ValueError(name)
        start += 8 if name in _PARENTS else length
    return found


def _samples(file: BufferedReader, size: int) -> SampleTable:
    tables = _tables(file, size)

    def rows(name: bytes, width: int, dtype: str = ">u4", count_at: int = 4) -> Array:
        (count,) = struct.unpack_from(">I", tables[name], count_at)
        return np.frombuffer(tables[name], dtype, count * width, count_at + 4).astype(np.int64).reshape(-1, width).T

    def for_each_sample(counts: Array, values: Array) -> Array:
        if counts.sum() != len(sizes):
            raise ValueError("the tables disagree")
        return np.repeat(values, counts)

    (sizes,) = rows(b"stsz", 1, count_at=8)
    (chunks,) = rows(b"stco", 1) if b"stco" in tables else rows(b"co64", 1, ">u8")
    first_chunks, per_chunk, descriptions = rows(b"stsc", 3)
    if any(tables[b"stsz"][4:8]) or first_chunks[0] != 1 or (descriptions != 1).any() or not sizes.all():
        raise ValueError("the samples are of one size, empty, or of several kinds")
    in_chunk = per_chunk[np.searchsorted(first_chunks, np.arange(len(chunks)) + 1, "right") - 1]
    before = sizes.cumsum() - sizes
    starts = before + for_each_sample(in_chunk, chunks - before[in_chunk.cumsum() - in_chunk])
    if starts[0] < 0 or (np.diff(starts) != sizes[:-1]).any() or starts[-1] + sizes[-1] > size:
        raise ValueError("the samples do not follow one another")
    durations = for_each_sample(*rows(b"stts", 2, ">i4"))
    ticks = durations.cumsum() - durations + (for_each_sample(*rows(b"ctts", 2, ">i4")) if b"ctts" in tables else 0)
    movie_rate, track_rate = (struct.unpack_from(">I", tables[name], 12)[0] for name in (b"mvhd", b"mdhd"))
    seconds = (ticks - ticks.min()) * (1 / track_rate)
    if b"elst" in tables:
        ((shown, first_tick, _),) = rows(b"elst", 3, ">i4").T.tolist()
        if first_tick != ticks.min() or seconds.max() + 1 / track_rate > shown / movie_rate:
            raise ValueError("the edit list hides frames")
    if durations.min() <= 0:
        raise ValueError("time does not advance")
    keyframes = rows(b"stss", 1)[0] - 1 if b"stss" in tables else np.arange(len(sizes))
    if keyframes[0] < 0 or (keyframes[1:] <= keyframes[:-1]).any():
        raise ValueError("the keyframes are out of order")
    return SampleTable(starts, starts + sizes, seconds, keyframes, _BIT_RATES.sub(b"", tables[b"stsd"]))


def _blocks(file: BufferedReader, samples: SampleTable) -> Iterator[tuple[Array, Array, Array]]:
    """Some whole samples at a time. A file that is mapped instead would kill the process if its mount were lost."""
    edges = np.flatnonzero(np.diff(samples.starts // _BLOCK_BYTES)) + 1
    buffer = np.empty(_BLOCK_BYTES + (samples.ends - samples.starts).max(), np.uint8)
    for starts, ends in zip(np.split(samples.starts, edges), np.split(samples.ends, edges), strict=True):
        data = buffer[: ends[-1] - starts[0]]
        file.seek(starts[0])
        if file.readinto(data.data) != len(data):
            raise ValueError("the file has shrunk")
        yield data, starts - starts[0], ends - starts[0]


def _walk(data: Array, starts: Array, ends: Array, unit_ends: UnitEnds) -> None:
    """Raises unless each sample's units fill it exactly."""
    while len(starts):
        starts = unit_ends(data, starts)
        if (starts > ends).any():
            raise ValueError("a unit is longer than its frame")
        starts, ends = starts[starts < ends], ends[starts < ends]


def _nal_ends(data: Array, starts: Array) -> Array:
    lengths = data[starts[:, None] + np.arange(4)].view(">u4")[:, 0]
    if not lengths.all():
        raise ValueError("an empty unit")
    return np.asarray(starts + 4 + lengths)


def _obu_ends(data: Array, starts: Array) -> Array:
    """A header has a zero bit, the type, and flags for an extension and a size. The size has seven bits to a byte."""
    header = data[starts]
    if ((header & 0b1000_0011) != 0b10).any() or not _OBU_TYPES[header >> 3].all():
        raise ValueError("a bad header")
    ends, lengths, unfinished = starts + 1 + (header >> 2 & 1), np.zeros_like(starts), np.arange(len(starts))
    for shift in range(0, 28, 7):
        byte = data[ends[unfinished]].astype(np.int64)
        lengths[unfinished] |= (byte & 0x7F) << shift
        ends[unfinished] += 1
        if not len(unfinished := unfinished[byte >= 0x80]):
            return np.asarray(ends + lengths)
    raise ValueError("a size of over four bytes")

"""The headers of H.264. The syntax is that of ITU-T H.264, sections 7.3 and E.1."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from recorder.media.bitstream.units import (
    H264_SEQUENCE_SET,
    BitReader,
    NoParameterSetsError,
    PictureHeader,
    SequenceSet,
)

_SLICE, _IDR, _SEI, _PICTURE_SET, _DELIMITER = 1, 5, 6, 8, 9
_RECOVERY_POINT, _I_SLICE = 6, 2
_WITH_CHROMA_FORMAT = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)  # profiles


class _H264Sequence(NamedTuple):
    common: SequenceSet
    has_planes: bool
    number_bits: int
    order_bits: int
    may_have_fields: bool


class H264Parser:
    codec = "h264"

    def __init__(self) -> None:
        self._sequences: dict[int, _H264Sequence] = {}
        self._sequence_of: dict[int, int] = {}  # by picture parameter set
        self._next_number: int | None = None

    @staticmethod
    def is_delimiter(unit: bytes) -> bool:
        return unit[0] & 0x1F == _DELIMITER

    @staticmethod
    def is_slice(unit: bytes) -> bool:
        return unit[0] & 0x1F in (_SLICE, _IDR)

    @staticmethod
    def is_first_slice(unit: bytes) -> bool:
        return unit[1] > 0x7F

    def parameter_set(self, unit: bytes) -> tuple[int, int] | None:
        """Notes the unit if it is a parameter set, and returns its type and id."""
        kind = unit[0] & 0x1F
        if kind == H264_SEQUENCE_SET:
            bits = BitReader(unit[4:1000])
            number = bits.number(31)
            self._sequences[number] = _sequence(bits, profile=unit[1])
        elif kind == _PICTURE_SET:
            bits = BitReader(unit[1:12])
            number = bits.number(255)
            self._sequence_of[number] = bits.number(31)
        else:
            return None
        return kind, number

    def picture(self, unit: bytes, units: list[bytes]) -> PictureHeader:
        """`unit` is the first slice among a picture's `units`."""
        bits, is_idr = BitReader(unit[1:24]), unit[0] & 0x1F == _IDR
        _first_block, slice_type = bits.number(), bits.number(9) % 5
        if (sequence := self._sequences.get(self._sequence_of.get(bits.number(255), -1))) is None:
            raise NoParameterSetsError
        bits.bits(2 * sequence.has_planes)
        number = bits.bits(sequence.number_bits)
        if sequence.may_have_fields and bits.flag():
            raise ValueError("its video is interlaced. Make the camera send progressive frames")
        bits.skip_numbers(is_idr)
        follows, is_reference = number == self._next_number, unit[0] > 0x1F
        self._next_number = (number + is_reference) % sequence.common.cycle
        is_keyframe = is_idr or (slice_type == _I_SLICE and any(map(_has_recovery_point, units)))
        order = bits.bits(sequence.order_bits)
        return PictureHeader(sequence.common, is_keyframe, is_idr, follows, order, sequence.order_bits)


def _has_recovery_point(unit: bytes) -> bool:
    if unit[0] & 0x1F != _SEI:
        return False
    data, place = unit.replace(b"\0\0\3", b"\0\0"), 1
    while place + 2 < len(data) and data[place] != _RECOVERY_POINT and 0xFF not in data[place : place + 2]:
        place += 2 + data[place + 1]
    return place + 2 < len(data) and data[place] == _RECOVERY_POINT


def _sequence(bits: BitReader, profile: int) -> _H264Sequence:
    chroma, has_planes, extra_depth = 1, False, 0
    if profile in _WITH_CHROMA_FORMAT:
        chroma = bits.number(3)
        has_planes = chroma == 3 and bits.flag()
        extra_depth = bits.number() + bits.number()
        bits.flag()
        for matrix in range(12 if chroma == 3 else 8) if bits.flag() else ():
            _skip_matrix(bits, 16 if matrix < 6 else 64)
    number_bits, order_type = bits.number(12) + 4, bits.number(2)
    order_bits = bits.number(12) + 4 if order_type == 0 else 0
    if order_type == 1:
        bits.flag()
        bits.skip_numbers(2)
        bits.skip_numbers(bits.number(255))
    _references, _gaps, columns, rows = bits.number(), bits.flag(), bits.number() + 1, bits.number() + 1
    fields = 1 if bits.flag() else 2
    bits.bits(fields)
    size, is_full_range, reorder = bits.cropped((16 * columns, 16 * rows * fields), chroma, fields), False, 0
    with suppress(ValueError):  # some cameras cut this part short, and decoders allow it
        if bits.flag():
            is_full_range = bits.full_range()
            reorder = _reorder(bits) if order_type == 0 else 0
    common = SequenceSet(size, chroma == 1 and not extra_depth, is_full_range, reorder, 1 << number_bits)
    return _H264Sequence(common, has_planes, number_bits, order_bits, fields == 2)


def _skip_matrix(bits: BitReader, values: int) -> None:
    scale = 8
    for _ in range(values) if bits.flag() else ():
        if not (scale := (scale + bits.signed()) % 256):
            break


def _reorder(bits: BitReader) -> int:
    """Reads the video usability information on, as far as `max_num_reorder_frames`."""
    bits.skip_numbers(2 * bits.flag())  # chroma location
    bits.bits(65 * bits.flag())  # timing
    has_buffers = [_skip_buffers(bits) for _ in range(2)]
    bits.bits(1 + any(has_buffers))
    if not bits.flag():
        return 0
    bits.flag()
    bits.skip_numbers(4)
    return bits.number(16)


def _skip_buffers(bits: BitReader) -> bool:
    if not bits.flag():
        return False
    count = bits.number(31) + 1
    bits.bits(8)
    for _ in range(count):
        bits.skip_numbers(2)
        bits.flag()
    bits.bits(20)
    return True

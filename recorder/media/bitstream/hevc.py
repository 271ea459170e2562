"""The headers of HEVC. The syntax is that of ITU-T H.265, sections 7.3 and 7.4.8."""

from __future__ import annotations

from typing import NamedTuple

from recorder.media.bitstream.units import (
    HEVC_SEQUENCE_SET,
    BitReader,
    NoParameterSetsError,
    PictureHeader,
    SequenceSet,
    joined,
    split,
)

_BLA, _IDRS, _CRA = 16, (19, 20), 21  # the keyframes are types 16 to 21
_VIDEO_SET, _PICTURE_SET, _DELIMITER = 32, 34, 35

References = dict[int, bool]  # each kept picture's distance in display order, and whether this picture uses it


class _HevcSequence(NamedTuple):
    common: SequenceSet
    has_planes: bool
    order_bits: int
    reference_sets: list[References]


class _PictureSet(NamedTuple):
    sequence: int
    has_output_flag: bool
    extra_bits: int


class HevcParser:
    codec = "hevc"

    def __init__(self) -> None:
        self._sequences: dict[int, _HevcSequence] = {}
        self._picture_sets: dict[int, _PictureSet] = {}
        self._held: set[int] = set()  # the order of each picture that a decoder has now

    @staticmethod
    def is_delimiter(unit: bytes) -> bool:
        return unit[0] >> 1 == _DELIMITER

    @staticmethod
    def is_slice(unit: bytes) -> bool:
        return unit[0] >> 1 <= _CRA and unit[0] % 2 == 0 and unit[1] < 8 and len(unit) > 2  # of the base layer

    @staticmethod
    def is_first_slice(unit: bytes) -> bool:
        return unit[2] > 0x7F

    def parameter_set(self, unit: bytes) -> tuple[int, int] | None:
        """Notes the unit if it is a parameter set, and returns its type and id."""
        kind = unit[0] >> 1
        if not _VIDEO_SET <= kind <= _PICTURE_SET or unit[1] > 7:
            return None
        bits = BitReader(unit[2:2000])
        if kind == HEVC_SEQUENCE_SET:
            layers = _skip_profile(bits)
            number = bits.number(15)
            self._sequences[number] = _sequence(bits, layers)
        elif kind == _PICTURE_SET:
            number, sequence, _dependent = bits.number(63), bits.number(15), bits.flag()
            self._picture_sets[number] = _PictureSet(sequence, bits.flag(), bits.bits(3))
        else:
            number = bits.bits(4)
        return kind, number

    def picture(self, unit: bytes, units: list[bytes]) -> PictureHeader:
        """`unit` is the first slice among a picture's `units`."""
        bits, kind = BitReader(unit[2:80]), unit[0] >> 1
        is_keyframe = kind >= _BLA
        bits.bits(1 + is_keyframe)
        picture_set = self._picture_sets.get(bits.number(63))
        if picture_set is None or (sequence := self._sequences.get(picture_set.sequence)) is None:
            raise NoParameterSetsError
        bits.bits(picture_set.extra_bits)
        bits.number(2)
        bits.bits(picture_set.has_output_flag + 2 * sequence.has_planes)
        order, references, sets = 0, References(), sequence.reference_sets
        if kind not in _IDRS:
            order = bits.bits(sequence.order_bits)
            if not bits.flag():
                references = _references(bits, sets, is_in_slice=True)
            elif (chosen := bits.bits((len(sets) - 1).bit_length())) < len(sets):
                references = sets[chosen]
        kept = {(order + distance) % sequence.common.cycle: is_used for distance, is_used in references.items()}
        needed = {other for other, is_used in kept.items() if is_used or is_keyframe}
        follows = needed <= self._held and order not in self._held and (kind == _CRA or not is_keyframe)
        self._held = {order, *(self._held & kept.keys() if follows or not is_keyframe else ())}
        return PictureHeader(sequence.common, is_keyframe, kind in _IDRS, follows, order, sequence.order_bits)


def as_new_sequence(keyframe: bytes) -> bytes:
    """Marks a CRA picture as a splice point (BLA), so that it may follow another encoder's pictures."""
    return joined([bytes([_BLA << 1]) + unit[1:] if unit[0] == _CRA << 1 else unit for unit in split(keyframe)])


def _skip_profile(bits: BitReader) -> int:
    """Returns the number of temporal layers."""
    bits.bits(4)
    upper = bits.bits(3)
    bits.bits(1 + 96)
    sizes = [88 * bits.flag() + 8 * bits.flag() for _ in range(upper)]
    bits.bits(2 * (8 - upper) + sum(sizes) if upper else 0)
    return upper + 1


def _sequence(bits: BitReader, layers: int) -> _HevcSequence:
    chroma = bits.number(3)
    has_planes = chroma == 3 and bits.flag()
    size = bits.cropped((bits.number(), bits.number()), chroma)
    extra_depth, order_bits, reorder = bits.number() + bits.number(), bits.number(12) + 4, 0
    for _ in range(layers if bits.flag() else 1):
        _buffers, reorder, _latency = bits.number(), bits.number(16), bits.number()
    bits.skip_numbers(6)  # block sizes
    if bits.flag() and bits.flag():
        _skip_matrices(bits)
    bits.bits(2)
    if bits.flag():  # PCM
        bits.bits(8)
        bits.skip_numbers(2)
        bits.flag()
    sets: list[References] = []
    for _ in range(bits.number(64)):
        sets.append(_references(bits, sets, is_in_slice=False))
    bits.bits(bits.number(32) * (order_bits + 1) if bits.flag() else 0)  # long-term references
    bits.bits(2)
    is_full_range = bits.flag() and bits.full_range()
    common = SequenceSet(size, chroma == 1 and not extra_depth, is_full_range, reorder, 1 << order_bits)
    return _HevcSequence(common, has_planes, order_bits, sets)


def _skip_matrices(bits: BitReader) -> None:
    for values in [16] * 6 + [64] * 6 + [65] * 8:
        bits.skip_numbers(values if bits.flag() else 1)


def _references(bits: BitReader, earlier: list[References], is_in_slice: bool) -> References:
    """One short-term reference picture set, in the standard's order: earlier pictures first, nearest first."""
    found = References()
    if earlier and bits.flag():
        base = earlier[-1 - (bits.number(len(earlier) - 1) if is_in_slice else 0)]
        shift = (-1 if bits.flag() else 1) * (bits.number() + 1)
        for distance in (*base, 0):
            if ((is_used := bits.flag()) or bits.flag()) and distance + shift:
                found[distance + shift] = is_used
        return dict(sorted(found.items(), key=lambda entry: (entry[0] > 0, abs(entry[0]))))
    for count, sign in ((bits.number(16), -1), (bits.number(16), 1)):
        distance = 0
        for _ in range(count):
            distance += sign * (bits.number() + 1)
            found[distance] = bits.flag()
    return found

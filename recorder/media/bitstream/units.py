"""NAL units, and what the parsers of both codecs share. Whatever cannot be read raises ValueError."""

from __future__ import annotations

from typing import NamedTuple

START = b"\0\0\0\1"
_SHORT_START = START[1:]
H264_SEQUENCE_SET, HEVC_SEQUENCE_SET = 7, 33


class SequenceSet(NamedTuple):
    size: tuple[int, int]
    is_8_bit_420: bool
    is_full_range: bool
    reorder: int  # how many frames a decoder holds back, to show them in order
    cycle: int  # after this many frames, their numbers repeat


class PictureHeader(NamedTuple):
    sequence: SequenceSet
    is_keyframe: bool
    is_idr: bool  # no later picture refers to an earlier one
    follows: bool  # by its numbers, the pictures that it refers to have come
    order: int  # the low bits of its place in display order
    order_bits: int  # 0 if pictures are shown in the order that they come


class SplitPictureError(ValueError):
    def __init__(self) -> None:
        super().__init__("it holds only part of a video frame. Send each whole frame in one message")


class NoParameterSetsError(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "its video has had no keyframe with parameter sets (SPS and PPS). If they are sent only once, restart "
            "the camera now, or make its encoder repeat them"
        )


def is_annex_b(data: bytes | memoryview) -> bool:
    """Judges by the start code and the first unit's header."""
    head = bytes(data[:6])
    unit = head[4:] if head.startswith(START) else head[3:] if head.startswith(_SHORT_START) else b""
    if len(unit) < 2 or unit[0] > 0x7F:
        return False
    return unit[0] & 0x1F in (1, 5, 6, 7, 8, 9) or (unit[0] % 2 == 0 and unit[0] <= 80 and 0 < unit[1] < 8)


def split(data: bytes) -> list[bytes]:
    return [unit for part in data.split(_SHORT_START)[1:] if len(unit := part.rstrip(b"\0")) > 1]


def joined(units: list[bytes]) -> bytes:
    return START + START.join(units)


def codec_of(units: list[bytes]) -> str | None:
    """Only a sequence parameter set tells the two codecs apart."""
    for unit in units:
        if unit[0] == HEVC_SEQUENCE_SET << 1 and unit[1] == 1:
            return "hevc"
        if unit[0] & 0x1F == H264_SEQUENCE_SET:
            return "h264"
    return None


class BitReader:
    def __init__(self, escaped: bytes) -> None:
        data = escaped.replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(data, "big"), 8 * len(data)

    def bits(self, count: int) -> int:
        if count > self._left:
            raise ValueError("a header of its video is cut short")
        self._left -= count
        found = self._value >> self._left
        self._value ^= found << self._left
        return found

    def flag(self) -> bool:
        return bool(self.bits(1))

    def number(self, at_most: int = 2**32) -> int:
        """An Exp-Golomb code."""
        found = self.bits(2 * (self._left - self._value.bit_length()) + 1) - 1
        if found > at_most:
            raise ValueError("a header of its video is damaged")
        return found

    def signed(self) -> int:
        code = self.number()
        return (code + 1) // 2 if code % 2 else -code // 2

    def skip_numbers(self, count: int) -> None:
        for _ in range(count):
            self.number()

    def full_range(self) -> bool:
        """Reads the start of the video usability information, which is the same in both codecs."""
        if self.flag() and self.bits(8) == 255:  # aspect ratio
            self.bits(32)
        self.bits(self.flag())  # overscan
        if not self.flag():
            return False
        _format, is_full = self.bits(3), self.flag()
        self.bits(24 * self.flag())
        return is_full

    def cropped(self, size: tuple[int, int], chroma: int, rows: int = 1) -> tuple[int, int]:
        """Reads the margins, which count chroma samples, or pairs of lines if `rows` is 2."""
        if not self.flag():
            return size
        across, down = self.number() + self.number(), self.number() + self.number()
        return size[0] - across * (2 if chroma in (1, 2) else 1), size[1] - down * rows * (2 if chroma == 1 else 1)

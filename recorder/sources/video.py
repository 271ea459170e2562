"""Follows one camera's H.264 or HEVC stream by its headers. Capture and the builder both do, with one result."""

from __future__ import annotations

import heapq
import math
import zlib
from collections import deque
from typing import NamedTuple

from recorder.media.bitstream.h264 import H264Parser
from recorder.media.bitstream.hevc import HevcParser
from recorder.media.bitstream.units import (
    NoParameterSetsError,
    PictureHeader,
    SplitPictureError,
    codec_of,
    joined,
    split,
)
from recorder.media.coded_frames import CodedFrame, FrameDecoder, Picture
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND
from recorder.sources.fields import MalformedError
from recorder.sources.images import within_limit

MAX_KEYFRAME_INTERVAL = 1000  # frames. All since the last keyframe are kept in memory
_MAX_REORDER = 16
_GAP_ERROR = 0.75  # a gap may be this much shorter than the frames that were lost in it
_POSITIONS = 33  # the usual step between frames is the mean over this many
_RATE_ERROR = 0.11
_SLICE_HEADER_BYTES = 16
_WAITING = "its video is waiting for a keyframe"
SetName = tuple[int, int]  # a parameter set's type and id


class _HeldPicture(NamedTuple):
    """A picture that waits for its turn to be shown."""

    order: tuple[int, int]
    number: int
    keyframe: int | None  # the number of the one that it needs; None if that never came


class VideoStream:
    """Gives a frame only if every picture that it builds on has come, so no frame is ever smeared."""

    def __init__(self, swapped: bool = False, period_ns: int = 0) -> None:
        """`period_ns`, if known, lets it see a gap among its first few messages."""
        self.problem: str | None = _WAITING  # why there are no frames now
        self.is_frozen = False
        # Of the latest message:
        self.is_keyframe, self.lost = False, 0
        self.sets_sent: list[SetName] = []
        self._swapped, self._period_ns, self._received_ns = swapped, period_ns, 0
        self._parser: H264Parser | HevcParser | None = None
        self._decoder = FrameDecoder("")
        self._sets: dict[SetName, bytes] = {}
        self._unsent: dict[SetName, bytes] = {}  # sets that came after the last picture
        self._last: tuple[bytes, int | None] = b"", None
        self._was_split = False
        self._positions: deque[int] = deque(maxlen=_POSITIONS)
        self._pictures: list[Picture] = []
        self._number = 0
        self._keyframes: deque[int] = deque(maxlen=2)  # their numbers, in this unbroken run
        self._intervals: deque[int] = deque(maxlen=8)
        self._checksums: deque[int] = deque(maxlen=2)
        self._order = self._keyframe_order = self._shown_order = (0, 0)
        self._least_reorder = 0
        self._held: list[_HeldPicture] = []
        self._stamps: list[int] = []

    def add(
        self, data: bytes, stamp: int | None, counter: int | None, received_ns: int
    ) -> tuple[CodedFrame, int | None] | None:
        """The frame that is now due, and its stamp. With B-frames, both may have come in earlier messages."""
        self.is_keyframe, self.lost, self.sets_sent = False, 0, []
        last, self._last = self._last, (data, stamp)
        # A frozen camera may send the same keyframe as a new frame. Any other picture is only sent again.
        may_be_new = self._pictures and self._pictures[-1].header.is_keyframe and (not stamp or stamp != last[1])
        try:
            read = self._read(split(data), is_repeat=data == last[0] and not may_be_new)
        except NoParameterSetsError as error:
            self._break(str(error))
            return None
        except ValueError as error:
            self._break(_WAITING)
            self._was_split |= isinstance(error, SplitPictureError)
            raise MalformedError(str(error)) from None
        if read is None:
            return None
        header, units = read
        reorder = max(header.sequence.reorder, self._least_reorder)
        position = counter if counter is not None else stamp if stamp and not reorder else received_ns
        if not self._accepts(header, self._missing_before(position, received_ns)):
            return None
        self._keep(header, joined(units) if self._unsent or header.is_keyframe else data)
        return self._due(stamp or 0, reorder)

    def _read(self, units: list[bytes], is_repeat: bool) -> tuple[PictureHeader, list[bytes]] | None:
        """The picture's header, and its units with the parameter sets that a decoder lacks."""
        if (codec := codec_of(units)) and codec != self._decoder.codec:
            self._parser, self._decoder = H264Parser() if codec == "h264" else HevcParser(), FrameDecoder(codec)
            self._sets, self._unsent = {}, {}
            self._break(_WAITING)
        if (parser := self._parser) is None:
            raise NoParameterSetsError
        slices, others = [], []
        for unit in units:
            if parser.is_slice(unit):
                slices.append(unit)
            elif name := parser.parameter_set(unit):
                if self._sets.get(name, unit) != unit:
                    self._least_reorder = 0
                self._sets[name] = self._unsent[name] = unit
                self.sets_sent.append(name)
                continue
            others.append(unit)
        if not slices:
            return None
        if not parser.is_first_slice(slices[0]):
            raise SplitPictureError
        if any(map(parser.is_first_slice, slices[1:])):
            raise ValueError("it holds several video frames. Send each frame in a message of its own")
        if is_repeat:
            return None
        header = parser.picture(slices[0], units)
        within_limit(*header.sequence.size)
        if header.is_keyframe:
            self._note_content(slices)
        sets, lead = self._sets if header.is_keyframe else self._unsent, int(parser.is_delimiter(others[0]))
        return header, [*others[:lead], *(sets[name] for name in sorted(sets)), *others[lead:]]

    def _note_content(self, slices: list[bytes]) -> None:
        """Only keyframes can be compared. H.264's alternate between two ids, which shift all their bits."""
        checksum = zlib.crc32(b"".join(unit[min(_SLICE_HEADER_BYTES, len(unit) // 2) :] for unit in slices))
        self.is_frozen = checksum in self._checksums
        self._checksums.append(checksum)

    def _missing_before(self, position: int, received_ns: int) -> float:
        """How many frames would fit in the gap before this counter, stamp or arrival."""
        known, missing = self._positions, 0.0
        if known and position < known[-1]:
            missing = math.inf
        elif len(known) > 3 and known[-1] > known[0]:
            missing = (position - known[-1]) * (len(known) - 1) / (known[-1] - known[0]) - 1
        elif known and self._period_ns:
            missing = (received_ns - self._received_ns) / self._period_ns - 1
        if missing > _POSITIONS:
            known.clear()
        self._received_ns = received_ns
        known.append(position)
        return missing

    def _accepts(self, header: PictureHeader, missing: float) -> bool:
        """The numbers show most losses. They hide a whole cycle of them, or the frames from keyframe to keyframe."""
        since = self._number + 1 - self._keyframes[-1] if self._keyframes else 0
        hidden = min(header.sequence.cycle, max(since, min(self._intervals, default=0)))
        is_whole = bool(self._pictures) and missing < _GAP_ERROR * hidden
        self._place(header)
        if header.is_keyframe:
            if self._was_split:  # then this is only its first slice
                self._was_split = False
                return False
            if is_whole and missing < 1:
                self._intervals.append(since)
            if not (is_whole and (header.follows or header.is_idr)):
                self._break(None)
            return True
        if self._pictures and not (is_whole and (header.follows or self._needed_keyframe() is None)):
            self.lost = max(1, round(missing)) if math.isfinite(missing) else 1
            self._break(_WAITING)
        elif since >= MAX_KEYFRAME_INTERVAL:
            self._break(f"its video had no keyframe in {since} frames. Make its encoder send one every second")
        return bool(self._pictures)

    def _place(self, header: PictureHeader) -> None:
        """Finds the picture's place in display order: a count of IDR pictures, and its order since the last."""
        sequence, last = self._order
        if header.is_idr:
            self._order = sequence + 1, header.order
        elif header.order_bits:
            half = 1 << header.order_bits - 1
            self._order = sequence, last + (header.order - last + half) % (2 * half) - half
        else:
            self._order = sequence, last + 1

    def _needed_keyframe(self) -> int | None:
        """A picture that is shown before the latest keyframe also builds on the pictures before that."""
        if self._order >= self._keyframe_order:
            return self._keyframes[-1]
        return self._keyframes[0] if len(self._keyframes) > 1 else None

    def _break(self, problem: str | None) -> None:
        self.problem, self._number = problem, self._number + 1
        self._pictures, self._held, self._stamps, self._shown_order = [], [], [], (-1, 0)
        self._keyframes.clear()

    def _keep(self, header: PictureHeader, data: bytes) -> None:
        self._number, self._unsent, self.is_keyframe = self._number + 1, {}, header.is_keyframe
        if header.is_keyframe:
            self._keyframes.append(self._number)
            self._keyframe_order = self._order
            oldest = min([self._keyframes[0], *(held.keyframe or held.number for held in self._held)])
            self._pictures[:] = [picture for picture in self._pictures if picture.number >= oldest]
        self._pictures.append(Picture(self._number, data, header))

    def _due(self, stamp: int, reorder: int) -> tuple[CodedFrame, int | None] | None:
        """The nth frame to be shown has the nth stamp, whether stamps go with their frames or rise as they are sent."""
        if self._order < self._shown_order:  # the stream has B-frames, and does not declare them
            self._least_reorder = min(reorder + 1, _MAX_REORDER)
            return None
        heapq.heappush(self._held, _HeldPicture(self._order, self._number, self._needed_keyframe()))
        heapq.heappush(self._stamps, stamp)
        due = None
        while len(self._held) > reorder:
            due, stamp = heapq.heappop(self._held), heapq.heappop(self._stamps)
            self._shown_order = due.order
        if due is None or due.keyframe is None:
            return None
        pictures = self._pictures[due.keyframe - self._pictures[0].number :]
        interval = max([self._number + 1 - self._keyframes[-1], *self._intervals])
        picture = pictures[due.number - due.keyframe]
        return CodedFrame(picture, pictures, self._decoder, reorder, interval, self._swapped), stamp or None


def why_transcoded(frame: CodedFrame, profile: Profile, name: str, period_ns: int) -> str | None:
    """None if the camera's packets can be stored as they are, in a dataset of their codec."""
    camera, rate = profile.cameras[name], SECOND / period_ns if period_ns else profile.fps
    if profile.encoder:
        return "an encoder was chosen"
    if camera.crop or camera.rotate % 360 or camera.resize not in (None, frame.measure()) or camera.swapped:
        return "the profile changes its images"
    if frame.reorder:
        return "it has B-frames"
    if not frame.picture.header.sequence.is_8_bit_420:
        return "it is not 8-bit 4:2:0"
    if frame.picture.header.sequence.is_full_range:  # LeRobot would refuse to join it with any other video
        return "its colours have the full range, not the limited range"
    if abs(rate / profile.fps - 1) > _RATE_ERROR:
        return f"its rate is not the dataset's {profile.fps} fps"
    return "its keyframes are over a second apart" if frame.keyframe_interval > profile.fps else None

"""Cuts a clip that begins or ends between keyframes. Only its ends are encoded again, and its middle is copied."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av

from recorder.errors import DatasetError
from recorder.media.decode import VideoFile
from recorder.media.h264_pcm import PcmEncoder, is_idr
from recorder.media.lossless import encode_losslessly, is_same_frame

_COMPARED = 18  # frames on the copied side of a joint: more than a decoder keeps for reference
_MOST_UNCOMPRESSED = 0.25  # of a clip's frames. Each is five to seven times as large as a lossless frame


def splice(video: VideoFile, target: Path, start_s: float, frames: int) -> bool:
    """For H.264 and AV1. Returns False if the clip does not allow it, or if the result shows other images."""
    context = video.stream.codec_context
    codec = context.codec.canonical_name
    pcm = PcmEncoder.fitting(bytes(context.extradata or b"")) if codec == "h264" else None
    if not pcm and codec != "av1":
        return False
    middle, delay = _find_middle(video, start_s, frames, needs_idr=bool(pcm))
    if not middle or (pcm and frames - len(middle) > _MOST_UNCOMPRESSED * frames):
        return False

    def packets() -> Iterator[tuple[int, av.Packet[Any]]]:
        yield from _encoded(video, start_s, range(middle.start), pcm, target.parent)
        yield from islice(_from_keyframe(video, start_s), len(middle))
        yield from _encoded(video, start_s, range(middle.stop, frames), pcm, target.parent)

    period = 1 / video.fps / video.tick_s
    with suppress(av.FFmpegError, DatasetError, ValueError):
        with av.open(str(target), "w", format="mp4") as output:
            stream = output.add_stream_from_template(video.stream, opaque=True)
            stream.time_base = video.stream.time_base
            for written, (row, packet) in enumerate(packets()):
                packet.time_base, packet.duration, packet.stream = video.stream.time_base, round(period), stream
                packet.pts, packet.dts = round(row * period), round((written - delay) * period)
                output.mux_one(packet)
        return _joints_are_exact(video, target, start_s, middle, frames)
    return False


def _from_keyframe(video: VideoFile, start_s: float) -> Iterator[tuple[int, av.Packet[Any]]]:
    has_begun = False
    for row, packet in video.numbered_packets(start_s):
        if has_begun := has_begun or (row >= 0 and packet.is_keyframe):
            yield row, packet


def _find_middle(video: VideoFile, start_s: float, frames: int, needs_idr: bool) -> tuple[range, int]:
    """The rows whose packets decode without any other, and the frames by which B-frames delay their display."""
    first = stop = highest = delay = 0
    for count, (row, packet) in enumerate(_from_keyframe(video, start_s)):
        if not count:
            first = stop = row
        if not first <= row < frames or (needs_idr and not count and not is_idr(bytes(packet))):
            break
        highest, delay = max(highest, row), max(delay, first + count - row)
        if highest == first + count:  # no frame so far waits for a later one
            stop = highest + 1
    return range(first, stop), delay


def _encoded(
    video: VideoFile, start_s: float, rows: range, pcm: PcmEncoder | None, folder: Path
) -> Iterator[tuple[int, av.Packet[Any]]]:
    if pcm:
        for row in rows:
            packet = av.Packet(pcm.encode(video.frame_at(start_s + row / video.fps), row))
            packet.is_keyframe = True
            yield row, packet
    elif rows:
        with TemporaryDirectory(dir=folder) as scratch:
            encode_losslessly(video, path := Path(scratch, "end"), start_s + rows.start / video.fps, len(rows))
            with closing(VideoFile(path, video.fps)) as end:
                yield from ((rows.start + row, packet) for row, packet in end.numbered_packets(0))


def _joints_are_exact(video: VideoFile, target: Path, start_s: float, middle: range, frames: int) -> bool:
    compared = {*range(min(frames, middle.start + _COMPARED))} if middle.start else set()
    compared |= {*range(max(0, middle.stop - _COMPARED), frames)} if middle.stop < frames else set()
    with closing(VideoFile(target, video.fps)) as result:
        times = (row / video.fps for row in sorted(compared))
        return all(is_same_frame(result.frame_at(seconds), video.frame_at(start_s + seconds)) for seconds in times)

"""Finds the frames of cameras that send H.264 or HEVC, and decides whether their packets are stored as they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import av

from recorder.builder.decoded import DecodedMessage
from recorder.journal.reports import Notice
from recorder.media.coded_frames import CodedFrame
from recorder.media.encode import VideoSpec
from recorder.media.stills import STILLS
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.meta.profile.profile import Profile
from recorder.sources.fields import MalformedError
from recorder.sources.images import AccessUnit
from recorder.sources.video import VideoStream, why_transcoded
from recorder.writers.episode import EpisodeBuffer


class VideoCamera:
    """Give it each message of the camera's source, in order. It stops looking if the camera sends still images."""

    def __init__(self, name: str, profile: Profile, period_ns: int = 0, spec: VideoSpec | None = None) -> None:
        self._name, self._profile, self._period_ns = name, profile, period_ns
        self._stream = VideoStream(bool(profile.cameras[name].swapped), period_ns)
        self._stored = None
        if spec and spec.encoder != STILLS:
            self._stored = av.Codec(spec.encoder, "w").canonical_name, spec.pix_fmt, spec.size
        self._is_video: bool | None = None
        self.stamp: int | None = None  # of the latest frame
        self.why_transcoded: str | None = None

    def add(self, message: DecodedMessage, received_ns: int) -> bool:
        """Gives the message its frame. Returns False if it holds video, but no frame can be shown for it."""
        reader = message.reader
        try:
            if self._is_video is False or not message.fields or not reader.is_for_us(message.fields):
                return True
            counter, (image, stamp) = reader.counter(message.fields), reader.image(message.fields, self._name)
            self._is_video = self._is_video or isinstance(image, AccessUnit)
            if not isinstance(image, AccessUnit):
                return True
            due = self._stream.add(image.data, stamp, counter, received_ns)
        except MalformedError:
            return not self._is_video
        if due:
            frame, self.stamp = due
            self.why_transcoded = self.why_transcoded or self._why(frame)
            frame.may_copy = not self.why_transcoded
            message.video_frames[self._name] = frame
        return due is not None

    def _why(self, frame: CodedFrame) -> str | None:
        if why := why_transcoded(frame, self._profile, self._name, self._period_ns):
            return why
        if self._stored is None:
            return "the dataset keeps its images in a column"
        codec, pix_fmt, size = self._stored
        if codec != frame.codec:
            return f"it is {frame.codec}, and the dataset's video is {codec}"
        return None if (pix_fmt, size) == ("yuv420p", frame.measure()) else "the dataset's video has another format"


def transcoding_notices(cameras: Mapping[str, VideoCamera], episode: EpisodeBuffer) -> Iterator[Notice]:
    """For a finished episode."""
    fps = episode.template.info.fps
    for name, camera in cameras.items():
        why, copied = camera.why_transcoded, episode.tracks[IMAGE_PREFIX + name].copied
        if not why and copied is not None and copied < (len(episode) - fps) / 2:
            why = "most rows do not follow on from a keyframe (IDR) without a skip or a repeat"
        if why:
            yield Notice(event="info", message=f"The video of {name} is encoded again, because {why}.", stream=name)

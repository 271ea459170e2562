"""Makes one camera's video for the new rows: from the stored file, from its frames, or from images in `raw/`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from recorder.builder.decoded import DecodedMessage
from recorder.builder.rebuild.origins import CannotRebuildError, ProfileOrigins
from recorder.builder.video_cameras import VideoCamera
from recorder.dataset.read.dataset import Episode
from recorder.journal.archive.reader import ArchiveReader
from recorder.journal.archive.records import NO_MESSAGE
from recorder.media.cut import Cutter, copy_file
from recorder.media.encode import VideoSpec
from recorder.media.thumbnails import Thumbnails
from recorder.meta.format.depth import METRES
from recorder.meta.format.schema import IMAGE_PREFIX, even
from recorder.meta.format.stats import Histogram
from recorder.meta.profile.rig import Camera
from recorder.sources.fields import MalformedError
from recorder.sources.image_transforms import transformed
from recorder.writers.camera_track import CameraTrack, FrameImage
from recorder.writers.survey import episode_histogram, sampling_pool
from recorder.writers.template import Template

_VIDEO_FORM = ("video.codec", "video.pix_fmt", "video.height", "video.width", "video.fps")
_KEEP_ALL = "Only a recording with `raw: all` allows that"


@dataclass
class NewVideo:
    path: Path
    histogram: Histogram
    clipping: str | None
    thumbnails: Thumbnails | None = None  # None if nothing was encoded
    undecoded: list[int] = field(default_factory=list)  # messages


class CameraVideo:
    def __init__(
        self, name: str, episode: Episode, archive: ArchiveReader, new: ProfileOrigins, built: ProfileOrigins
    ) -> None:
        """`built` is the profile that the stored videos were made with. Raises if the video cannot be made."""
        self._name, self._episode, self._archive, self._new, self._built = name, episode, archive, new, built
        self._camera = camera = new.profile.cameras[name]
        self.has_raw_images = archive.take.header.setup.profile.raw == "all"
        assert episode.record.raw
        keys_now = {was: episode.record.raw.key_now(IMAGE_PREFIX + was) for was in built.named(new.of[name])}
        stored = [was for was, key in keys_now.items() if key in episode.dataset.cameras]
        self.was = max(
            stored, key=lambda was: (built.profile.cameras[was].crop == camera.crop, was == name), default=""
        )
        self.key = keys_now.get(self.was) or ""  # in the dataset, where it may have been renamed
        self.frames: list[int] = []  # the message that each stored frame shows
        self.undecoded: list[int] = []
        self._change: Camera | None = None  # what turns a stored frame into a new one
        self._clipping: str | None = None
        self._swaps = self._is_unchanged = False
        if not self.was:
            if keys_now and not self.has_raw_images:
                raise CannotRebuildError(f"the camera {name} was dropped from the dataset. Remove it from the profile")
            if not self.has_raw_images:
                unused = (each for each in built.of.values() if each.image and not new.named(each))
                keys = [f"`key: {each.image}`" for each in dict.fromkeys(unused) if each.source == new.of[name].source]
                hint = f". If you renamed a camera, give it {' or '.join(keys)}" if keys else ""
                raise CannotRebuildError(f"the images of {name} were not recorded. {_KEEP_ALL}{hint}")
            return
        video, first = archive.rows.videos[self.was], episode.record.raw.first_row
        self.frames, self.undecoded = video.numbers[first : first + len(episode)], video.undecoded
        self._clipping = video.clipping
        self._compare(built.profile.cameras[self.was], archive.rows.setup.sizes[self.was])

    def can_show(self, numbers: Sequence[int]) -> bool:
        return self.has_raw_images or {*self.frames, *self.undecoded, NO_MESSAGE} >= set(numbers)

    def make(self, numbers: list[int], template: Template, path: Path, link: bool) -> NewVideo:
        """`numbers` has the message for each new frame."""
        if self._reuse(numbers, template, path, link):
            episode, key = self._episode, self.key
            with closing(sampling_pool(episode.dataset.info)) as videos:
                layout, entry = episode.dataset.layout, episode.entry
                histogram = episode_histogram(videos, layout, entry, episode.record, key, len(numbers))
                return NewVideo(path, histogram, self._clipping)
        wanted = list(dict.fromkeys(number for number in numbers if number != NO_MESSAGE))
        spec = template.videos[IMAGE_PREFIX + self._name]
        images = self._raw_images(wanted, spec) if self.has_raw_images else self._stored_images(wanted)
        track, last = CameraTrack(path, spec), NO_MESSAGE
        try:
            for number in numbers:
                track.send()
                track.add(None if number in (last, NO_MESSAGE) else next(images))
                last = last if number == NO_MESSAGE else number
            track.finish()
        finally:
            track.stop()
        clipping = track.clipping() if self.has_raw_images else self._clipping
        return NewVideo(path, track.histogram, clipping, track.thumbnails, [numbers[row] for row in track.undecoded])

    def _compare(self, old: Camera, sent: tuple[int, int]) -> None:
        new, size = self._camera, self._camera.stored_size(sent)
        if not new.fits(sent):
            raise CannotRebuildError(f"the images of {self._name} are {sent[0]}x{sent[1]}, too small for its `crop`")
        self._swaps = new.swapped != old.swapped and self._is_swapped(new) != self._is_swapped(old)
        turn, is_same_part = (new.rotate - old.rotate) % 360, new.crop == old.crop
        is_same_shape = is_same_part and not turn and size == old.stored_size(sent)
        self._is_unchanged = is_same_shape and not self._swaps and new.depth == old.depth
        if self.has_raw_images or self._is_unchanged:
            return
        if new.depth != old.depth:
            raise CannotRebuildError(f"{self._name} was stored with another `depth`. {_KEEP_ALL}")
        if not (old.crop or old.resize or old.rotate % 360) and even(sent) == sent:
            self._change = new
        elif is_same_part and size[0] * size[1] <= np.prod(old.stored_size(sent)):
            self._change = Camera(source=new.source, depth=new.depth, rotate=turn, resize=even(size))
        else:
            raise CannotRebuildError(f"{self._name} was stored with another `crop` or a smaller size. {_KEEP_ALL}")

    def _is_swapped(self, camera: Camera) -> bool:
        """A protocol's default may depend on how the image was sent, which an emptied image still shows."""
        if camera.swapped is not None:
            return camera.swapped
        reader, origin = self._new.reader_of(self._name), self._new.of[self._name]
        for message in self._archive.messages([origin.source]):
            if message.number in self.frames:
                fields = DecodedMessage(reader, message.frames, message.number, message.is_stripped).fields
                try:
                    return bool(getattr(reader.protocol.image(fields, origin.image or "", None)[0], "swapped", False))
                except MalformedError:  # it was an array
                    return reader.protocol.is_swapped(fields)
        return False

    def _reuse(self, numbers: list[int], template: Template, path: Path, link: bool) -> bool:
        """Copies or cuts the stored video, if the new frames are a run of its frames."""
        episode, key, fps = self._episode, self.key, self._episode.dataset.fps
        if not self._is_unchanged or key not in episode.entry.videos or numbers[0] not in self.frames:
            return False
        forms = episode.dataset.features[key].video_info, template.info.features[IMAGE_PREFIX + self._name].video_info
        is_same_encoder = self._new.profile.encoder in (None, self._built.profile.encoder)
        if not is_same_encoder or any(forms[0].get(name) != forms[1].get(name) for name in _VIDEO_FORM):
            return False
        first, clip = self.frames.index(numbers[0]), episode.entry.videos[key]
        if self.frames[first : first + len(numbers)] != numbers:
            return False
        source, start_s = episode.dataset.file(clip.path), clip.start_s + first / fps
        if numbers == self.frames and not clip.start_s and key in episode.record.checksums:
            copy_file(source, path, link)
        else:
            with closing(Cutter()) as cutter:
                cutter.cut(source, path, start_s, len(numbers), fps)
        return True

    def _stored_images(self, numbers: list[int]) -> Iterator[FrameImage]:
        rows = {number: row for row, number in reversed(list(enumerate(self.frames)))}
        for number in numbers:
            pixels = self._episode.frame(self.key, rows[number])
            if self._camera.depth:
                pixels = pixels[..., 0] * METRES["mm"]
            elif self._swaps:
                pixels = np.ascontiguousarray(pixels[..., ::-1])
            yield transformed(pixels, self._change) if self._change else pixels

    def _raw_images(self, numbers: list[int], spec: VideoSpec) -> Iterator[FrameImage]:
        reader, wanted = self._new.reader_of(self._name), set(numbers)
        video = VideoCamera(self._name, self._new.profile, self._archive.take.header.periods_ns.get(self.was, 0), spec)
        for message in self._archive.messages([self._new.of[self._name].source]):
            decoded = DecodedMessage(reader, message.frames, message.number)
            video.add(decoded, message.received_ns)
            if message.number in wanted:
                try:
                    yield decoded.image(self._name)
                except MalformedError as error:
                    raise CannotRebuildError(f"{self._name} does not fit the profile: {error}") from None

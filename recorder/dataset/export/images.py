"""Decides which cameras of which sources an export encodes, and how. All others are copied."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from recorder.dataset.compose.episode_copy import EpisodeCopy, ImageChange
from recorder.dataset.export.frame_options import ALL, FrameOptions
from recorder.dataset.read.dataset import Dataset
from recorder.errors import InputError, suggest
from recorder.media.encode import CODECS, DEPTH_ENCODER, VideoSpec, codec_name, try_encoder
from recorder.media.resize import Framing
from recorder.media.transcode import COMPACT
from recorder.meta.format.depth import DepthScale
from recorder.meta.format.schema import IMAGE_PREFIX, Encoder, Feature, even
from recorder.text import Tell

Features = dict[str, Feature]
Value = TypeVar("Value")

_SETTINGS = ("g", "crf", "preset")  # LeRobot reads these from `info.json` when it encodes a dataset's video again
_OLD_SETTINGS = {f"video.{name}" for name in (*_SETTINGS, "fast_decode", "video_backend", "extra_options")}
_INTRINSICS = re.compile(r"intrinsic|camera_info|camera_matrix", re.IGNORECASE)


class ImagePlan:
    def __init__(self, options: FrameOptions, tell: Tell) -> None:
        self._options, self._tell = options, tell
        self._changes: dict[Dataset, dict[str, ImageChange]] = {}
        self._encoder: Encoder | None = None
        if options.encoder or options.encoder_options:
            name = (options.encoder or Encoder().codec).strip().lower()
            base = COMPACT if name == "compact" else Encoder(codec=name)
            self._encoder = Encoder(codec=base.codec, options=base.options | options.encoder_options)

    def converted(self, sources: Mapping[Dataset, Features]) -> dict[Dataset, Features]:
        """Each source's features, as they will be once its cameras are encoded."""
        options, result = self._options, {dataset: dict(features) for dataset, features in sources.items()}
        cameras = list(dict.fromkeys(key for each in sources.values() for key, f in each.items() if f.is_camera))
        if not cameras and (options.resize or options.crop or options.to_video or self._encoder):
            raise InputError("There is no camera to resize, crop or encode. Leave those options out.")
        sizes, crops = _by_key(options.resize, cameras), _by_key(options.crop, cameras)
        for key in cameras:
            stored = {dataset: features[key] for dataset, features in sources.items() if key in features}
            stored = {dataset: feature for dataset, feature in stored.items() if feature.is_camera}
            framings = _framings(key, stored, crops.get(key), sizes.get(key))
            touched = [each for each in stored if self._is_touched(each, stored[each], framings[each], len(stored))]
            copied = next((f for each, f in stored.items() if each not in touched and f.is_video), None)
            for dataset in touched:
                change, result[dataset][key] = self._change(dataset, key, stored[dataset], framings[dataset], copied)
                self._changes.setdefault(dataset, {})[key] = change
                if not change.framing.changes_nothing:
                    _refuse_intrinsics(sources[dataset])
        for dataset, changes in self._changes.items():
            self._tell(f"Encoding {', '.join(key.removeprefix(IMAGE_PREFIX) for key in changes)} of {dataset.root}.")
        return result

    def apply(self, copies: Sequence[EpisodeCopy]) -> None:
        for copy in copies:
            copy.images, calibration = self._changes.get(copy.episode.dataset, {}), dict(copy.record.calibration)
            for key, change in copy.images.items():
                if (old := calibration.get(key)) and old.fits_video:
                    new = old.cropped(*change.framing.crop).resized(change.framing.size)
                    calibration[key] = new.model_copy(update={"size": change.spec.size}) if change.spec else new
            copy.record.calibration = calibration

    def _is_touched(self, dataset: Dataset, feature: Feature, framing: Framing, sources: int) -> bool:
        if not framing.changes_nothing:
            return True
        if not feature.is_video:
            return self._becomes_video(feature)
        if self._options.fps not in (None, dataset.fps):
            return True
        if (encoder := self._encoder) is None or feature.is_depth:
            return False
        # A codec's name asks only for that codec. In a merge, a source that declares the same settings is done.
        info = feature.video_info
        settings = _SETTINGS if encoder == COMPACT else encoder.options
        has_settings = all(str(info.get(f"video.{name}")) == encoder.options[name] for name in settings)
        is_enough = has_settings and sources > 1 if encoder.options else encoder.codec in CODECS
        return not (is_enough and info.get("video.codec") == codec_name(encoder))

    def _becomes_video(self, feature: Feature) -> bool:
        return feature.is_video or self._options.to_video or bool(self._encoder and not feature.is_depth)

    def _change(
        self, dataset: Dataset, key: str, feature: Feature, framing: Framing, copied: Feature | None
    ) -> tuple[ImageChange, Feature]:
        """`copied` is the same camera in a source that is not encoded, whose codec the others must have."""
        if not self._becomes_video(feature):
            return ImageChange(framing, None), _reshaped(feature, framing.size, feature.info)
        if framing.size != even(framing.size) and not framing.changes_nothing:
            sizes = "{}x{}, but a video needs even sides, such as {}x{}".format(*framing.size, *even(framing.size))
            raise InputError(f"{key} would be {sizes}. Change --resize or --crop.")
        size, fps = even(framing.size), self._options.fps or dataset.fps
        model = copied.video_info if copied else {}
        info = {name: value for name, value in feature.video_info.items() if name not in _OLD_SETTINGS}
        if depth := _depth_scale(feature, copied):
            encoder, spec = DEPTH_ENCODER, VideoSpec.of_depth(size, fps, depth)
            info |= depth.info()
        else:
            encoder = self._encoder or Encoder(codec=model.get("video.codec", Encoder().codec))
            spec = VideoSpec.of(size, fps, encoder, model.get("video.pix_fmt", "yuv420p"))
            settings = {name: value for name, value in encoder.options.items() if name in _SETTINGS}
            info |= {f"video.{name}": int(value) if value.isdecimal() else value for name, value in settings.items()}
        info |= {"video.width": size[0], "video.height": size[1], "video.fps": fps, "has_audio": False}
        info |= {"video.codec": codec_name(encoder), "video.pix_fmt": try_encoder(spec)}
        info |= {"video.channels": 1 if depth else 3}
        info = {name: value for name, value in info.items() if not name.startswith("audio.")}
        new = _reshaped(feature, size, info, channels=info["video.channels"])
        return ImageChange(framing, spec), new.model_copy(update={"dtype": "video"})


def _by_key(given: Mapping[str, Value], cameras: list[str]) -> dict[str, Value]:
    """A camera's own value replaces the one for all."""
    own: dict[str, Value] = {}
    for name in (name for name in given if name != ALL):
        if (key := next((key for key in (name, IMAGE_PREFIX + name) if key in cameras), None)) is None:
            raise InputError(f"There is no camera {name!r}. {suggest(name, cameras)}")
        if key in own:
            raise InputError(f"{key} is named twice in one option. Name it once.")
        own[key] = given[name]
    return (dict.fromkeys(cameras, given[ALL]) if ALL in given else {}) | own


def _framings(
    key: str, stored: Mapping[Dataset, Feature], crop: tuple[int, int, int, int] | None, size: tuple[int, int] | None
) -> dict[Dataset, Framing]:
    """In a merge, a source that is too small for the crop and already has the final size counts as cropped."""
    framings, too_small = {}, []
    for dataset, feature in stored.items():
        whole = (0, 0, *feature.size)
        left, top, width, height = part = crop or whole
        if left + width > feature.size[0] or top + height > feature.size[1]:
            too_small.append(dataset)
            part = whole
        framings[dataset] = Framing(feature.size, part, size or (width, height))
    for dataset in too_small:
        if len(too_small) == len(stored) or not framings[dataset].changes_nothing:
            has = "{}x{}".format(*stored[dataset].size)
            raise InputError(f"{key} of {dataset.root} is {has}, too small for that --crop LEFT,TOP,WIDTH,HEIGHT.")
    return framings


def _depth_scale(feature: Feature, copied: Feature | None) -> DepthScale | None:
    """A video keeps its scale. Stills are in their own unit, and a range from 0 keeps "no reading" at 0."""
    if (scale := feature.depth_scale) is None or feature.is_video:
        return scale
    if copied and (other := copied.depth_scale):
        return other
    return scale if "video.depth_min" in feature.video_info else scale.model_copy(update={"depth_min": 0.0})


def _reshaped(feature: Feature, size: tuple[int, int], info: dict[str, Any] | None, channels: int = 0) -> Feature:
    """Keeps the order of the axes. Drops other tools' intrinsics if the size changes."""
    has_channels_last = feature.shape[:2] == feature.size[::-1]
    channels = channels or feature.shape[2 if has_channels_last else 0]
    shape = (size[1], size[0], channels) if has_channels_last else (channels, size[1], size[0])
    declared = feature.model_dump(exclude={"video_info"}) | {"shape": shape}
    if size != feature.size:
        info = info and {name: value for name, value in info.items() if not _INTRINSICS.search(name)}
        declared = {name: value for name, value in declared.items() if not _INTRINSICS.search(name)}
    return Feature.model_validate(declared | {"info": info})


def _refuse_intrinsics(features: Features) -> None:
    for key in filter(_INTRINSICS.search, features):
        raise InputError(f"{key} seems to hold intrinsics, which a crop or resize would make wrong. Add --drop {key}")

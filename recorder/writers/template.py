"""Decides the form of new episodes. A new dataset follows the request, and an existing dataset keeps its own form."""

from __future__ import annotations

from dataclasses import dataclass, field

from recorder.errors import DatasetError, InputError
from recorder.media.encode import DEPTH_ENCODER, VideoSpec, codec_name, try_encoder
from recorder.media.stills import STILLS
from recorder.meta.format.depth import DEFAULT_SCALE, PIX_FMT, DepthScale
from recorder.meta.format.info import Info
from recorder.meta.format.layouts.versions import layout_type
from recorder.meta.format.modality import Modality
from recorder.meta.format.schema import STANDARD, Encoder, Feature, Schema, even, scalar, video


@dataclass(frozen=True)
class Template:
    info: Info  # for an empty dataset with these features
    modality: Modality | None
    videos: dict[str, VideoSpec]
    notes: tuple[str, ...] = ()  # warnings about where the dataset overrules the request
    types: dict[str, str] = field(default_factory=dict)  # column dtypes, which may be narrower than `info` says

    @property
    def columns(self) -> dict[str, Feature]:
        """The columns that a row must supply, each with the dtype that its values must fit."""
        columns = {key: feature for key, feature in self.info.columns.items() if key not in STANDARD}
        return {key: f.model_copy(update={"dtype": self.types.get(key, f.dtype)}) for key, f in columns.items()}


def new_template(schema: Schema) -> Template:
    version = schema.format or "v3.0"
    layout = layout_type(version)
    features, videos = dict(schema.features), {}
    for key, feature in schema.features.items():
        if feature.is_video:
            size, depth = even(feature.size), feature.depth_scale
            encoder = Encoder(codec=schema.codecs[key]) if key in schema.codecs else schema.encoder or Encoder()
            if depth:
                _require_depth_format(key, version)
            spec = VideoSpec.of_depth(size, schema.fps, depth) if depth else VideoSpec.of(size, schema.fps, encoder)
            videos[key], features[key] = spec, video(size, depth=depth)
            if feature.names == ["height", "width", "channel"]:  # LeRobot merges only datasets whose names are equal
                features[key].names = feature.names
            features[key].info = {
                "video.height": spec.size[1],
                "video.width": spec.size[0],
                "video.codec": codec_name(DEPTH_ENCODER if depth else encoder),
                "video.pix_fmt": try_encoder(spec),
                "video.fps": schema.fps,
                "video.channels": features[key].shape[2],
                "has_audio": False,
                layout.DEPTH_FLAG: False,
            } | (features[key].info or {})
    info = Info(
        codebase_version=version,
        robot_type=schema.robot_type,
        fps=schema.fps,
        data_path=layout.DATA_PATH,
        video_path=layout.VIDEO_PATH if videos else None,
        features=features | STANDARD | {"timestamp": scalar(layout.TIME_DTYPE)},
    )
    return Template(info, schema.modality, videos)


def adopted_template(schema: Schema, info: Info, modality: Modality | None) -> Template:
    videos = {key: VideoSpec(feature.size, schema.fps, STILLS) for key, feature in info.stills.items()}
    notes = []
    for key, feature in info.features.items():
        if depth := feature.depth_scale:
            videos[key] = _adopted_depth(key, feature, depth, info)
            asked = schema.features[key].depth_scale or depth
            if asked.span not in (depth.span, DEFAULT_SCALE.span):
                notes.append(f"The dataset's {key} spans {depth.span}. New episodes use that, not {asked.span}.")
        if depth or not feature.is_video:
            continue
        codec = feature.video_info.get("video.codec")
        encoder = schema.encoder or Encoder()
        if codec and codec != codec_name(encoder):
            if schema.encoder:
                notes.append(f"The dataset's video is {codec}, so new episodes use that and not {encoder.codec}.")
            encoder = Encoder(codec=codec)
        videos[key] = VideoSpec.of(
            feature.size, schema.fps, encoder, feature.video_info.get("video.pix_fmt", "yuv420p")
        )
        try_encoder(videos[key])
    if schema.format and schema.format != info.codebase_version:
        notes.append(f"The dataset is {info.codebase_version}, so new episodes use that and not {schema.format}.")
    if schema.robot_type and info.robot_type and schema.robot_type != info.robot_type:
        notes.append(f"The dataset's robot type stays {info.robot_type!r}, though this rig's is {schema.robot_type!r}.")
    counts = {"total_episodes": 0, "total_frames": 0, "total_tasks": 0, "splits": {}, "discarded_episode_indices": []}
    return Template(info.model_copy(update=counts), modality or schema.modality, videos, tuple(dict.fromkeys(notes)))


def _require_depth_format(key: str, version: str) -> None:
    if not layout_type(version).HAS_DEPTH:
        raise InputError(f"{key} is depth, which {version} cannot hold. Record a v3.0 dataset, or leave depth out.")


def _adopted_depth(key: str, feature: Feature, depth: DepthScale, info: Info) -> VideoSpec:
    _require_depth_format(key, info.codebase_version)
    stored = feature.video_info.get("video.codec", "hevc"), feature.video_info.get("video.pix_fmt", PIX_FMT)
    if not feature.is_video or stored != ("hevc", PIX_FMT):
        kind = " ".join(map(str, stored)) if feature.is_video else "images"
        raise DatasetError(
            f"The dataset keeps {key} as {kind}, but the recorder writes depth as hevc {PIX_FMT}. Use a new folder."
        )
    spec = VideoSpec.of_depth(feature.size, round(info.fps), depth)
    try_encoder(spec)
    return spec

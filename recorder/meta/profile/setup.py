"""The profile and the cameras' sizes, which together give the dataset's schema. Each journal starts with them."""

from __future__ import annotations

from pydantic import BaseModel

from recorder.errors import InputError
from recorder.meta.format.modality import DEFAULT_COLUMN, TASK_ANNOTATION, Modality, ModalityEntry, Slice, section_of
from recorder.meta.format.schema import (
    IMAGE_PREFIX,
    STANDARD,
    Feature,
    Schema,
    capture_columns,
    scalar,
    video,
    window,
    window_times_column,
)
from recorder.meta.profile.profile import Profile


class RecordingSetup(BaseModel):
    profile: Profile  # with the command line's choices in it
    sizes: dict[str, tuple[int, int]]  # each camera's (width, height), as received
    codecs: dict[str, str] = {}  # of the cameras whose own video can be stored as it is
    reordered: list[str] = []  # the cameras whose video has B-frames

    def dataset_schema(self) -> Schema:
        profile = self.profile
        features = self._videos(last=False)
        invented: set[str] = set()
        for key, vector in profile.stored_features().items():
            names: list[str] = []
            for name, part in vector.parts.items():
                generated = [name] if part.width == 1 else [f"{name}_{n}" for n in range(part.width)]
                names += part.names or generated
                invented.update(() if part.names else generated)
            is_flat = vector.shape[-1] == vector.width and len(vector.shape) == 1 + bool(vector.window)
            listed = (names or vector.names) if is_flat else None
            if vector.window:
                features[key] = window(vector.dtype, vector.shape, listed)
            else:
                features[key] = Feature(dtype=vector.dtype, shape=vector.shape, names=listed)
        features |= self._videos(last=True)
        for stream in (name for name, stream in profile.streams().items() if stream.feeds_rows):
            time_ns, stale = capture_columns(stream)
            features |= {time_ns: scalar("int64"), stale: scalar("int32")}
        for key, vector in profile.features.items():
            if vector.window:
                features[window_times_column(key)] = window("int64", (vector.window, 1))
        if problems := profile.modality and profile.modality.problems(features | STANDARD):
            raise InputError(f"The profile's modality: {problems[0]}")
        return Schema(
            fps=profile.fps,
            features=features,
            format=profile.format,
            robot_type=profile.robot_type,
            modality=profile.modality or self._modality(),
            encoder=profile.encoder,
            codecs={IMAGE_PREFIX + name: codec for name, codec in self.codecs.items()},
            invented_names=invented,
        )

    def _videos(self, last: bool) -> dict[str, Feature]:
        return {
            IMAGE_PREFIX + name: video(
                camera.stored_size(self.sizes[name]),
                ("height", "width", camera.last_axis),
                camera.depth.scale if camera.depth else None,
            )
            for name, camera in self.profile.cameras.items()
            if camera.listed_last == last
        }

    def _modality(self) -> Modality:
        sections: dict[str, dict[str, Slice]] = {"state": {}, "action": {}}
        vectors = self.profile.stored_features()
        # The two usual columns go first, so that their parts keep plain names.
        for key in sorted(vectors, key=lambda key: key not in DEFAULT_COLUMN.values()):
            section, vector = section_of(key), vectors[key]
            if section is None or len(vector.shape) > 1:  # GR00T slices only one axis
                continue
            start, original_key = 0, None if key == DEFAULT_COLUMN[section] else key
            widths = {name: part.width for name, part in vector.parts.items()}
            whole = (self.profile.features[key].next or key).rpartition(".")[2]
            for name, width in (widths or {whole: vector.width}).items():
                unique = f"{key.partition('.')[2] or key}_{name}" if name in sections[section] else name
                sections[section][unique] = Slice(start=start, end=start + width, original_key=original_key)
                start += width
        return Modality(
            **sections,
            video={name: ModalityEntry(original_key=IMAGE_PREFIX + name) for name in self.profile.cameras},
            annotation=TASK_ANNOTATION,
        )

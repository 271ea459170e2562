"""Everything that decides what a run's episodes look like. Each journal opens with it, and needs nothing else."""

from __future__ import annotations

from pydantic import BaseModel

from recorder.meta.modality import DEFAULT_COLUMN, Entry, Modality, Slice
from recorder.meta.profile import Profile
from recorder.meta.schema import IMAGE_PREFIX, Feature, Schema, capture_columns, scalar, video


class Setup(BaseModel):
    profile: Profile  # with the command line's choices in it
    sizes: dict[str, tuple[int, int]]  # of each camera, as learnt from its stream

    def dataset_schema(self) -> Schema:
        profile = self.profile
        features = {IMAGE_PREFIX + name: video(self.sizes[name]) for name in profile.cameras}
        invented: set[str] = set()
        for key, vector in profile.features.items():
            names: list[str] = []
            for name, part in vector.parts.items():
                stand_ins = [name] if part.width == 1 else [f"{name}_{n}" for n in range(part.width)]
                names += part.names or stand_ins
                invented.update(() if part.names else stand_ins)
            features[key] = Feature(dtype=vector.dtype, shape=(len(names),), names=names)
        for stream in profile.streams():
            time_ns, stale = capture_columns(stream)
            features |= {time_ns: scalar("int64"), stale: scalar("int32")}
        return Schema(
            fps=profile.fps,
            features=features,
            format=profile.format,
            robot_type=profile.robot_type,
            modality=self._modality(),
            encoder=profile.encoder,
            invented_names=invented,
        )

    def _modality(self) -> Modality:
        sections: dict[str, dict[str, Slice]] = {"state": {}, "action": {}}
        # The two usual columns go first, so that their parts keep plain names.
        for key in sorted(self.profile.features, key=lambda key: key not in DEFAULT_COLUMN.values()):
            section = "state" if key.startswith("observation") else "action" if key.startswith("action") else None
            if section is None:
                continue
            start, original_key = 0, None if key == DEFAULT_COLUMN[section] else key
            for name, part in self.profile.features[key].parts.items():
                unique = f"{key.partition('.')[2] or key}_{name}" if name in sections[section] else name
                sections[section][unique] = Slice(start=start, end=start + part.width, original_key=original_key)
                start += part.width
        return Modality(
            **sections,
            video={name: Entry(original_key=IMAGE_PREFIX + name) for name in self.profile.cameras},
            annotation={"human.task_description": Entry(original_key="task_index")},
        )

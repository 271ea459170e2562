"""Several robots' datasets as one set of NumPy samples. It needs no torch."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from recorder.errors import InputError, suggest
from recorder.meta.format.arrays import Array
from recorder.training.config import Given, load_config
from recorder.training.images import augmented, fill
from recorder.training.normaliser import Normaliser, Scale, Section
from recorder.training.rows import RowStore
from recorder.training.samples import Sample, Samples
from recorder.training.source import SECTIONS, MixtureSource, SourceEpisode
from recorder.training.split import split
from recorder.training.videos import Videos
from recorder.training.views import assign_slots, shared_view_map, short, views_of


class Mixture:
    """`config` is a dataset's folder, a YAML file or a dict, and `settings` replace its top-level fields."""

    def __init__(
        self, config: Given, normaliser: Normaliser | str | os.PathLike[str] | None = None, **settings: Any
    ) -> None:
        self.config = load_config(config, **settings)
        store = RowStore("float64" if self.config.dtype == "float64" else "float32")
        self._groups = {
            embodiment: [MixtureSource(embodiment, name, each, store) for name, each in group.items()]
            for embodiment, group in sorted(self.config.data_groups.items())
        }
        self._sources = [source for group in self._groups.values() for source in group]
        self.state_dim = self._width("state", self.config.max_state_dim)
        self.action_dim = self._width("action", self.config.max_action_dim)
        self.views = self._assign_views()
        by_source = [source.read_takes(self.config) for source in self._sources]
        self._takes = [take for takes in by_source for take in takes]
        self._has_subtasks = any(take.episode.labels.subtasks_in_force for take in self._takes)
        self._has_weights = any(source.is_scored for source in self._sources)
        if (rabc := self.config.rabc) and (asked := rabc.score or rabc.signal) and not self._has_weights:
            raise InputError(f"rabc names {asked!r}, and no dataset has scores. Run `recorder annotate` first.")
        self._videos = Videos()
        training, held_out = split(by_source, self.config.validation_share)
        self.train, self.validation = Samples(self, training, training=True), Samples(self, held_out)
        self.normaliser = self._fit() if normaliser is None else self._adopt(normaliser)

    def episode(self, number_or_id: int | str, dataset: str | None = None) -> Samples:
        """Its frames in order, without augmentation. `dataset` is a name, or `embodiment/name`."""
        found = [each for each in self._sources if dataset in (None, each.name, f"{each.embodiment}/{each.name}")]
        if len(found) != 1:
            names = [f"{each.embodiment}/{each.name}" for each in self._sources]
            raise InputError(f"Say which dataset the episode is in. {suggest(dataset or '', names)}")
        episode = found[0].dataset[number_or_id]
        if not (takes := [take for take in self._takes if take.episode is episode]):
            raise InputError(f"Episode {episode.index} of {episode.dataset.root} is discarded. Restore it first.")
        return Samples(self, takes)

    def sample(self, take: SourceEpisode, row: int, random: np.random.Generator | None) -> Sample:
        """Augmented if there is a generator."""
        source, horizon = take.source, self.config.action_horizon
        rows, steps = take.rows(row, horizon), np.arange(horizon)
        chunk = rows.action[np.minimum(steps, len(rows.action) - 1)]
        sample = {
            "images": self._images(take, row, random),
            "image_mask": np.array([slot in source.views for slot in range(self.views)], bool),
            "prompt": source.dataset.tasks[int(rows.task[0])],
            **self._padded("state", rows.state[0], self.state_dim, source),
            **self._padded("action", chunk, self.action_dim, source),
            "action_is_pad": steps >= len(rows.action),
            "embodiment_id": np.int64(self.normaliser.embodiment_id(source.embodiment)),
            "dataset_name": source.name,
            "episode_index": np.int64(take.episode.index),
            "frame_index": np.int64(row),
        }
        if self._has_subtasks:
            spans = take.episode.labels.subtasks_in_force
            sample["subtask"] = next((span.name for span in spans if span.start <= row < span.end), "")
        if self._has_weights:
            sample["rabc_weight"] = np.float32(rows.weight[0])
        return sample

    def _padded(self, section: Section, raw: Array, width: int, source: MixtureSource) -> Sample:
        values, mask = (np.zeros((*raw.shape[:-1], width), dtype) for dtype in (raw.dtype, bool))
        values[..., : raw.shape[-1]] = self.normaliser.normalise(section, raw, source.embodiment)
        mask[..., : raw.shape[-1]] = np.isfinite(raw)
        return {section: values, f"{section}_mask": mask}

    def _images(self, take: SourceEpisode, row: int, random: np.random.Generator | None) -> Array | list[Array]:
        config, views = self.config, take.source.views
        dtype = np.uint8 if config.image_dtype == "uint8" else np.float32
        images: Array | list[Array]
        if rule := config.keep_aspect:
            sizes = (views[slot].size if slot in views else (rule.patch, rule.patch) for slot in range(self.views))
            images = [np.empty((3, *size), dtype) for size in sizes]
        else:
            images = np.empty((self.views, 3, *config.image_size), dtype)
        for slot, image in enumerate(images):
            if slot in views:
                planes = take.source.picture(self._videos, take.episode, slot, row)
                fill(image, augmented(planes, config.augment, random) if config.augment and random else planes)
            else:
                image.fill(0)
        return images

    def _width(self, section: Section, most: int | None) -> int:
        for embodiment, (first, *others) in self._groups.items():
            for other in others:
                if difference := first.vectors[section].difference(other.vectors[section]):
                    raise InputError(
                        f"The {section}s of {first.name} and {other.name} {difference}, but both are {embodiment}. "
                        "Name columns that match, or give each an embodiment of its own."
                    )
        return _room(f"max_{section}_dim", most, [(each.vectors[section].width, each) for each in self._sources])

    def _assign_views(self) -> int:
        needs = []
        for group in self._groups.values():
            shared = shared_view_map([source.dataset for source in group if source.config.view_map is None])
            typed = [source.config.view_map for source in group]
            for source, own, slots in zip(group, typed, assign_slots(typed, shared), strict=True):
                view_map = shared if own is None else own
                source.views = views_of(source.dataset, view_map, slots, self.config, own is not None)
                needs.append((max(slots.values(), default=-1) + 1, source))
        views = [view for source in self._sources for view in source.views.values()]
        known = {"default", *(name for view in views for name in (view.name, view.camera, short(view.camera)))}
        for name in self.config.keep_aspect.long_side if self.config.keep_aspect else ():
            if name not in known:
                raise InputError(f"long_side names {name!r}, which is no view or camera. {suggest(name, known)}")
        return _room("max_views", self.config.max_views, needs)

    def _fit(self) -> Normaliser:
        method, embodiments = self.config.normalization_type, dict[str, dict[Section, Scale]]()
        for name, group in self._groups.items():
            takes = [take for take in self.train.takes if take.source.embodiment == name and take.source.config.weight]
            if not (rows := sum(len(take.episode) for take in takes)):
                raise InputError(f"{name} has no episode to train on. Hold out fewer, or give a saved normaliser.")
            embodiments[name] = {
                section: Scale.fit((getattr(take.rows(), section) for take in takes), rows, vector.width, method)
                for section, vector in group[0].vectors.items()
            }
        return Normaliser(method=method, embodiments=embodiments)

    def _adopt(self, given: Normaliser | str | os.PathLike[str]) -> Normaliser:
        normaliser = given if isinstance(given, Normaliser) else Normaliser.load(given)
        for source in self._sources:
            for section in SECTIONS:  # raises now what the first sample would
                normaliser.normalise(section, np.zeros(source.vectors[section].width), source.embodiment)
        return normaliser


def _room(setting: str, most: int | None, needs: Sequence[tuple[int, MixtureSource]]) -> int:
    need, source = max(needs, key=lambda pair: pair[0])
    if most is not None and need > most:
        raise InputError(f"{source.dataset.root} needs {need}, and {setting} is {most}. Raise it, or choose fewer.")
    return need if most is None else most

"""Several robots' datasets as one set of NumPy samples. Needs no torch."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from recorder.errors import InputError, suggest
from recorder.training.arrays import array_shapes
from recorder.training.config import Given, load_config
from recorder.training.normaliser import Normaliser, Scale, Section
from recorder.training.rows import RowStore
from recorder.training.samples import SampleReader, Samples
from recorder.training.source import SECTIONS, MixtureSource, SourceEpisode, narrow, row_blocks
from recorder.training.split import held_out
from recorder.training.views import assign_slots, colour_cameras, short_name, views_of


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Nearly all objects made while opening stay, so scanning them again and again would cost a quarter of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Mixture:
    """The samples of one or more datasets, without torch. `train[n]` and `validation[n]` give NumPy arrays.

    `config` is a dataset's folder, a YAML file or a dict, and `settings` replace its top-level fields.
    """

    @_without_garbage_collection()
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
        narrow(self._sources, self.config.where)
        for source in self._sources:
            narrow([source], source.config.where)
        self.state_dim = self._width("state", self.config.max_state_dim)
        self.action_dim = self._width("action", self.config.max_action_dim)
        self.views = self._assign_views()
        self.arrays = array_shapes(self.config.arrays, [source.dataset for source in self._sources])
        by_source = {source: source.read_episodes(self.config) for source in self._sources}
        self._episodes = [item for episodes in by_source.values() for item in episodes]
        has_scores = any(source.is_scored for source in self._sources)
        if (rabc := self.config.rabc) and (asked := rabc.score or rabc.signal) and not has_scores:
            raise InputError(f"rabc names {asked!r}, and no dataset has scores. Run `recorder annotate` first.")
        training, validation = self._split(by_source)
        self.normaliser = self._fit(training) if normaliser is None else self._adopt(normaliser)
        dims = self.state_dim, self.action_dim, self.views, self.arrays
        self._reader = SampleReader(self.config, self.normaliser, self._episodes, *dims)
        self.train, self.validation = Samples(self._reader, training, training=True), Samples(self._reader, validation)

    def episode(self, number_or_id: int | str, dataset: str | None = None) -> Samples:
        """Returns an episode's frames in order, without augmentation. `dataset` is a name, or `embodiment/name`."""
        found = [each for each in self._sources if dataset in (None, each.name, f"{each.embodiment}/{each.name}")]
        if len(found) != 1:
            names = [f"{each.embodiment}/{each.name}" for each in self._sources]
            raise InputError(f"Say which dataset the episode is in. {suggest(dataset or '', names)}")
        episode = found[0].dataset[number_or_id]
        if not (episodes := [item for item in self._episodes if item.episode is episode]):
            why = "is discarded. Restore it first" if episode.judged.reason else "is empty, or left out by `where`"
            raise InputError(f"Episode {episode.index} of {episode.dataset.root} {why}.")
        return Samples(self._reader, episodes)

    def _split(
        self, by_source: Mapping[MixtureSource, list[SourceEpisode]]
    ) -> tuple[list[SourceEpisode], list[SourceEpisode]]:
        """Returns the episodes for training, and the episodes for validation."""
        named = [item.split_key for source, items in by_source.items() for item in source.named_for_validation(items)]
        at_random = [item.split_key for item in self._episodes if item.source.config.validation_episodes is None]
        drawn = [key for key in at_random if key.draw < self.config.validation_share]
        held = held_out([[item.split_key for item in episodes] for episodes in by_source.values()], named, drawn)
        training = [item for item in self._episodes if item.split_key not in held]
        return training, [item for item in self._episodes if item.split_key in held]

    def _width(self, section: Section, most: int | None) -> int:
        for embodiment, (first, *others) in self._groups.items():
            for other in others:
                if difference := first.vectors[section].difference(other.vectors[section]):
                    raise InputError(
                        f"The {section}s of {first.name} and {other.name} {difference}, but both are {embodiment}. "
                        "Name columns that match, or give each an embodiment of its own."
                    )
        return _padded_size(f"max_{section}_dim", most, [(each.vectors[section].width, each) for each in self._sources])

    def _assign_views(self) -> int:
        needs = []
        for group in self._groups.values():
            unmapped = [source.dataset for source in group if source.config.view_map is None]
            shared = {short_name(key): key for dataset in unmapped for key in colour_cameras(dataset)}  # their view map
            typed = [source.config.view_map for source in group]
            for source, own, slots in zip(group, typed, assign_slots(typed, shared), strict=True):
                view_map = shared if own is None else own
                source.views = views_of(source.dataset, view_map, slots, self.config, own is not None)
                needs.append((max(slots.values(), default=-1) + 1, source))
        views = [view for source in self._sources for view in source.views.values()]
        known = {"default", *(name for view in views for name in (view.name, view.camera, short_name(view.camera)))}
        for name in self.config.keep_aspect.long_side if self.config.keep_aspect else ():
            if name not in known:
                raise InputError(f"long_side names {name!r}, which is no view or camera. {suggest(name, known)}")
        return _padded_size("max_views", self.config.max_views, needs)

    def _fit(self, training: Sequence[SourceEpisode]) -> Normaliser:
        method, embodiments = self.config.normalization_type, dict[str, dict[str, Scale]]()
        for name, group in self._groups.items():
            episodes = [item for item in training if item.source.embodiment == name and item.source.config.weight]
            if not (rows := sum(len(item.episode) for item in episodes)):
                raise InputError(f"{name} has no episode to train on. Hold out fewer, or give a saved normaliser.")
            embodiments[name] = {
                section: Scale.fit(
                    (getattr(each, section) for each in row_blocks(episodes)), rows, vector.width, method
                )
                for section, vector in group[0].vectors.items()
            }
            for key, (*axes, width) in self.arrays.items():  # one scale for each place on the last axis
                having = [item for item in episodes if key in item.array_offsets]
                count = max(1, prod(axes) * sum(len(item.episode) for item in having))
                values = (item.array(key).reshape(-1, width) for item in having)
                embodiments[name][key] = Scale.fit(values, count, width, method)
        return Normaliser(method=method, embodiments=embodiments)

    def _adopt(self, given: Normaliser | str | os.PathLike[str]) -> Normaliser:
        normaliser = given if isinstance(given, Normaliser) else Normaliser.load(given)
        for source in self._sources:
            for section in SECTIONS:  # a mismatch raises now, not at the first sample
                normaliser.normalise(section, np.zeros(source.vectors[section].width), source.embodiment)
            for key in self.arrays.keys() & source.dataset.features.keys():
                normaliser.normalise(key, np.zeros(self.arrays[key][-1]), source.embodiment)
        return normaliser


def _padded_size(setting: str, most: int | None, needs: Sequence[tuple[int, MixtureSource]]) -> int:
    need, source = max(needs, key=lambda pair: pair[0])
    if most is not None and need > most:
        raise InputError(f"{source.dataset.root} needs {need}, and {setting} is {most}. Set it to {need} or more.")
    return need if most is None else most

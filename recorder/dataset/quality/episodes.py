"""Measures stored episodes, and finds the warnings of those that have none stored."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from recorder.dataset.quality.groups import groups_of
from recorder.dataset.quality.measure import measure
from recorder.dataset.quality.rules import flaws_of_all, own_warnings
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError
from recorder.media.sample import EpisodeImages, sample_thumbnails
from recorder.meta.ledger.measures import Measures
from recorder.text import Tell, counted


def measured(episode: Episode) -> Measures:
    dataset, old = episode.dataset, episode.record.measures
    cameras = old.cameras if old else {}  # the recording saw more images than a sample does
    thumbnails = {
        key: sample_thumbnails(EpisodeImages(len(episode), partial(episode.frame, key)))
        for key in dataset.stored_cameras or dataset.cameras
        if not dataset.features[key].is_depth and key not in cameras
    }
    groups = groups_of(dataset.info.columns, dataset.modality)
    found = measure(episode.task, episode.seconds, episode.columns(), groups, thumbnails, from_video=True)
    return found.model_copy(update={"cameras": cameras | found.cameras})


def with_warnings(episodes: Sequence[Episode], tell: Tell) -> list[Episode]:
    """Each one that was never judged is judged against its whole dataset, so that every command finds the same."""
    found = {dataset: _judged(dataset, tell) for dataset in dict.fromkeys(e.dataset for e in episodes if _is_due(e))}
    return [
        replace(e, record=e.record.model_copy(update=found[e.dataset].get(e.index))) if _is_due(e) else e
        for e in episodes
    ]


def _is_due(episode: Episode) -> bool:
    return not (episode.record.measures or episode.record.warnings)


def _judged(dataset: Dataset, tell: Tell) -> dict[int, dict[str, object]]:
    """The records' new fields, by episode number."""
    due = [episode for episode in dataset if _is_due(episode)]
    tell(f"Finding the warnings of {counted(len(due), 'take')} in {dataset.root}.")
    takes = {e.index: e.record.measures for e in dataset if e.record.measures}
    for episode in due:
        with suppress(DatasetError):
            takes[episode.index] = measured(episode)
    dataset.require_unedited()
    warnings = {number: own_warnings(flaws) for number, flaws in flaws_of_all(takes).items()}
    return {
        e.index: {"measures": takes.get(e.index), "warnings": warnings.get(e.index, ["cannot be read"])} for e in due
    }

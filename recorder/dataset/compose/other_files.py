"""Other tools' files in `meta/`. We cannot renumber them, and they may name episodes that are left out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError
from recorder.meta.format.info import INFO, MODALITY, STATS, Info
from recorder.meta.format.layouts import v2, v3
from recorder.meta.format.subtask_entries import PROPORTIONS
from recorder.meta.ledger.discards import DISCARDS
from recorder.meta.ledger.records import UNMATCHED
from recorder.writers.appender import DERIVED_BY_GROOT

LISTS = (v2.EPISODES, v2.EPISODE_STATS, v2.TASKS, v3.TASKS)  # a converter leaves both
_KNOWN = {INFO, MODALITY, STATS, DERIVED_BY_GROOT, *LISTS, *PROPORTIONS.values()}
_RIG_WORD = re.compile(r"calib|intrinsic|extrinsic|camera_info|embodiment", re.IGNORECASE)
_EPISODE_WORD = re.compile(r"episod|(?<![a-z])(eps?|takes?|demos?)(?![a-z])|\b[te][0-9a-f]{12}\b", re.IGNORECASE)
DESCRIBES_VIEW = re.compile(r"calib|intrinsic|camera_info", re.IGNORECASE).search
_LARGEST_SETTINGS = 1_000_000  # bytes


def other_files(dataset: Dataset) -> list[Path]:
    found = (path.relative_to(dataset.root) for path in dataset.root.glob("meta/[!.]*") if path.is_file())
    return sorted(set(found) - _KNOWN)


def keeps_its_numbers(dataset: Dataset, episodes: Sequence[Episode]) -> bool:
    """Whether these are all the episodes that the dataset is known to have had, each with its first number."""
    is_all = [(episode.dataset, episode.index) for episode in episodes] == [(dataset, n) for n in range(len(dataset))]
    lost_an_episode = dataset.discarded or any((dataset.root / name).exists() for name in (UNMATCHED, DISCARDS))
    was_moved = dataset.reconciled.moved or any("verdict" in episode.record.edited for episode in dataset)
    return is_all and not lost_an_episode and not was_moved


def shareable_files(
    dataset: Dataset, is_whole: bool, tell: Callable[[str], None], is_reframed: bool = False
) -> Iterator[Path]:
    """The other tools' files that may go into a copy. `is_whole`: the copy has every episode under its old number."""
    for name in other_files(dataset):
        if is_reframed and DESCRIBES_VIEW(name.name):
            tell(f"Leaving out {name}: it may describe the images as they were before.")
        elif is_whole:
            yield name
        elif not may_name_episodes(dataset, name):
            tell(f"Copying {name}, because it describes the rig.")
            yield name
        else:
            tell(f"Leaving out {name}: it may name episodes that are left out or renumbered. If not, copy it yourself.")


def may_name_episodes(dataset: Dataset, name: Path) -> bool:
    """False only for a file that is named like a calibration, and contains no word for an episode."""
    with suppress(DatasetError):
        if _RIG_WORD.search(name.name) and (path := dataset.file(name)).stat().st_size < _LARGEST_SETTINGS:
            return _EPISODE_WORD.search(f"{name.name} {path.read_text('utf-8', 'replace')}") is not None
    return True


def other_keys(info: Info) -> list[str]:
    """Other tools' keys in `info.json` that may name episodes."""
    return [
        key
        for key, value in (info.model_extra or {}).items()
        if (isinstance(value, dict | list) and not _RIG_WORD.search(key)) or _EPISODE_WORD.search(f"{key} {value}")
    ]

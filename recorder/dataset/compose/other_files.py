"""What other tools keep in `meta/`. We cannot renumber it, and it may speak of episodes that stay behind."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError
from recorder.meta.format import layout_v2, layout_v3
from recorder.meta.format.info import INFO, MODALITY, STATS, Info
from recorder.meta.format.subtask_entries import PROPORTIONS
from recorder.meta.ledger.discards import DISCARDS
from recorder.meta.ledger.records import UNMATCHED
from recorder.writers.appender import DERIVED_BY_GROOT

LISTS = (layout_v2.EPISODES, layout_v2.EPISODE_STATS, layout_v2.TASKS, layout_v3.TASKS)  # converters leave old ones
_KNOWN = {INFO, MODALITY, STATS, DERIVED_BY_GROOT, *LISTS, *PROPORTIONS.values()}
_OF_THE_RIG = re.compile(r"calib|intrinsic|extrinsic|camera_info|embodiment", re.IGNORECASE)
_EPISODE_WORD = re.compile(r"episod|(?<![a-z])(eps?|takes?|demos?)(?![a-z])|\b[te][0-9a-f]{12}\b", re.IGNORECASE)
_LARGEST_SETTINGS = 1_000_000  # bytes


def other_files(dataset: Dataset) -> list[Path]:
    found = (path.relative_to(dataset.root) for path in dataset.root.glob("meta/[!.]*") if path.is_file())
    return sorted(set(found) - _KNOWN)


def keeps_its_numbers(dataset: Dataset, episodes: Sequence[Episode]) -> bool:
    """Whether these are all that it ever held, as far as is known, and each has the number that it always had."""
    is_all = [(episode.dataset, episode.index) for episode in episodes] == [(dataset, n) for n in range(len(dataset))]
    has_lost_one = dataset.discarded or any((dataset.root / name).exists() for name in (UNMATCHED, DISCARDS))
    was_moved = dataset.reconciled.moved or any("verdict" in episode.record.edited for episode in dataset)
    return is_all and not has_lost_one and not was_moved


def shareable_files(dataset: Dataset, is_whole: bool, tell: Callable[[str], None]) -> Iterator[Path]:
    """Those that may go into a copy. `is_whole` says that it has every episode, under the same number."""
    for name in other_files(dataset):
        if is_whole:
            yield name
        elif not may_name_episodes(dataset, name):
            tell(f"Taking {name} along, as it describes the rig.")
            yield name
        else:
            tell(
                f"Leaving out {name}: it may speak of episodes that stay behind or get other numbers. "
                "If it does not, copy it yourself."
            )


def may_name_episodes(dataset: Dataset, name: Path) -> bool:
    """False only for a file that is named as a calibration or the like, and has no word for an episode in it."""
    with suppress(DatasetError):
        if _OF_THE_RIG.search(name.name) and (path := dataset.file(name)).stat().st_size < _LARGEST_SETTINGS:
            return _EPISODE_WORD.search(f"{name.name} {path.read_text('utf-8', 'replace')}") is not None
    return True


def other_keys(info: Info) -> list[str]:
    """Those of another tool's keys in `info.json` that may name episodes."""
    return [
        key
        for key, value in (info.model_extra or {}).items()
        if (isinstance(value, dict | list) and not _OF_THE_RIG.search(key)) or _EPISODE_WORD.search(f"{key} {value}")
    ]

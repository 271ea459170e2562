"""What other tools keep in `meta/`. We cannot renumber it, and it may speak of episodes that stay behind."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from recorder.dataset.reader import Dataset, Episode
from recorder.errors import DatasetError
from recorder.meta import layout_v2, layout_v3
from recorder.meta.info import INFO, MODALITY, STATS, Info
from recorder.meta.ledger import UNMATCHED
from recorder.meta.subtask_entries import PROPORTIONS
from recorder.writers.appender import DERIVED_BY_GROOT

LISTS = (layout_v2.EPISODES, layout_v2.EPISODE_STATS, layout_v2.TASKS, layout_v3.TASKS)  # converters leave old ones
_KNOWN = {INFO, MODALITY, STATS, DERIVED_BY_GROOT, *LISTS, *PROPORTIONS.values()}
_EPISODE_WORD = re.compile(
    r"episod|take|demo|traject|rollout|(?<![a-z])eps?(?![a-z])|^\W*\d+\W*$|[te][0-9a-f]{12}", re.I
)
_LARGEST_SETTINGS = 1_000_000  # bytes


def other_files(dataset: Dataset) -> list[Path]:
    found = (path.relative_to(dataset.root) for path in dataset.root.glob("meta/[!.]*") if path.is_file())
    return sorted(set(found) - _KNOWN)


def keeps_its_numbers(dataset: Dataset, episodes: Sequence[Episode]) -> bool:
    """Whether these are all that it ever held, as far as is known, and each has the number that it always had."""
    is_all = [(episode.dataset, episode.index) for episode in episodes] == [(dataset, n) for n in range(len(dataset))]
    # A take that was discarded as it was recorded never had a number here. Records without content do not tell.
    was_moved = any("verdict" in episode.record.edited for episode in dataset.everything)
    in_doubt = any(episode.record.content is None for episode in dataset.discarded or ())
    return is_all and not (was_moved or in_doubt or dataset.reconciled.moved or (dataset.root / UNMATCHED).exists())


def shareable_files(dataset: Dataset, is_whole: bool, tell: Callable[[str], None]) -> Iterator[Path]:
    """Those that may go into a copy. `is_whole` says that it has every episode, under the same number."""
    for name in other_files(dataset):
        if is_whole or not may_name_episodes(dataset, name):
            yield name
        else:
            tell(
                f"Leaving out {name}: it may speak of episodes that stay behind or get other numbers. "
                "If it does not, copy it yourself."
            )


def may_name_episodes(dataset: Dataset, name: Path) -> bool:
    """False only for plain settings, such as a calibration."""
    with suppress(DatasetError, ValueError, RecursionError):
        if name.suffix == ".json" and (path := dataset.file(name)).stat().st_size < _LARGEST_SETTINGS:
            return not isinstance(content := json.loads(path.read_bytes()), dict) or not _is_setting(
                {name.stem: content}
            )
    return True


def other_keys(info: Info) -> list[str]:
    """Those of another tool's keys in `info.json` that may name episodes."""
    return [key for key, value in (info.model_extra or {}).items() if not _is_setting({key: value})]


def _is_setting(value: object) -> bool:
    """Named values and vectors of fractions, with no word or number that could stand for an episode."""
    if isinstance(value, dict):
        return all(not _EPISODE_WORD.search(key) and _is_setting(inner) for key, inner in value.items())
    if isinstance(value, list):
        flat = [each for inner in value for each in (inner if isinstance(inner, list) else [inner])]
        return all(type(each) in (int, float) for each in flat) and (not flat or any(type(n) is float for n in flat))
    return not isinstance(value, str) or not _EPISODE_WORD.search(value)

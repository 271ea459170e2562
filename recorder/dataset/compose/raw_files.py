"""Makes each raw file follow its episode. The file is never changed: only the ledger's link to it is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.media.cut import copy_file
from recorder.meta.ledger.records import RAW, Record, is_raw_file
from recorder.text import Tell, counted
from recorder.writers.adoption import set_strays_aside
from recorder.writers.workspace.plan import Plan


def unowned_raw_files(dataset: Dataset, records: Iterable[Record]) -> list[Path]:
    """The dataset's raw files that belong to none of these records."""
    found = {path.name for path in (dataset.root / RAW).glob("*.mcap")}
    found.difference_update(record.raw_file.name for record in (records if found else ()))
    return [RAW / name for name in sorted(found) if is_raw_file(RAW / name) and dataset.has_file(RAW / name)]


def move_raw_files(plan: Plan, root: Path, copies: Sequence[EpisodeCopy], tell: Tell) -> None:
    """For episodes that come to `root` from the dataset's other folder. A file moves even if its link is broken."""
    real = root.resolve()
    for copy in (copy for copy in copies if copy.episode.dataset.root != real):
        name = copy.record.raw_file
        if (source := copy.episode.dataset.file(name)).exists():
            if (root / name).exists() and not plan.touches(root / name):
                set_strays_aside(plan, root, [name], tell)
            plan.keep_copy(source, root / name)
            plan.delete(source)


def copy_raw_files(plan: Plan, root: Path, copies: Sequence[EpisodeCopy], link: bool, tell: Tell) -> None:
    """Into a new dataset. An episode whose file is missing or outdated loses its link."""
    lacking, copied = [], dict[Path, Path]()
    for copy in (copy for copy in copies if copy.record.raw):
        if source := copy.raw_from.raw:
            copy_file(copied.get(source, source), staged := plan.new_file(), link or source in copied)
            copied[source] = staged  # the pieces of a take share one copy
            plan.put(root / copy.record.raw_file, staged)
        else:
            copy.record.raw = None
            lacking.append(copy.raw_from)
    tell_of_lost_raw(lacking, tell)


def tell_of_lost_raw(lacking: Sequence[Episode], tell: Tell) -> None:
    if lacking:
        example = f"episode {lacking[0].index} of {lacking[0].dataset.root}: {lacking[0].why_no_raw()}"
        tell(f"No raw messages are copied for {counted(len(lacking), 'episode')}, such as {example}.")

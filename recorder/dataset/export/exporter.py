"""Makes a new dataset from existing datasets, which are never changed."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from pydantic import ValidationError

from recorder.dataset.compose.composer import Composer
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.features import MASKS, Conversion
from recorder.dataset.compose.other_files import (
    DESCRIBES_VIEW,
    keeps_its_numbers,
    other_files,
    other_keys,
    shareable_files,
)
from recorder.dataset.compose.raw_files import copy_raw_files
from recorder.dataset.compose.splits import carried_splits
from recorder.dataset.compose.target import TargetFeatures
from recorder.dataset.compose.tasks import tasks_in_use
from recorder.dataset.compose.video_integrity import require_whole_videos
from recorder.dataset.edit.subtask_columns import carry_subtasks
from recorder.dataset.export.history import HISTORY
from recorder.dataset.export.new_folder import copy_licences, new_dataset, require_free
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.scores import stale_scores
from recorder.errors import DatasetError, InputError, suggest
from recorder.media.cut import copy_file
from recorder.meta.collection import CollectionInfo
from recorder.meta.format.info import INFO, Info
from recorder.meta.format.schema import Format
from recorder.meta.ledger.discards import DISCARDS, discards_bytes, read_discards
from recorder.meta.ledger.records import REASONS, Record
from recorder.text import Progress, Tell, counted
from recorder.writers.adoption import inspect, unless_as_written
from recorder.writers.workspace.plan import Plan

ALL_REASONS = "all"


@dataclass
class Export:
    """The episodes to write. Trimming and labelling change `copies` before they are written."""

    sources: Sequence[Dataset]
    copies: list[EpisodeCopy]
    version: Format
    link: bool = False
    discarded: Sequence[Record] = ()  # the takes that are left out because they were discarded
    raw: bool = False  # copies the raw files, which may hold more than the user chose to record
    history: bytes = b""  # the line that records its sources and options

    @property
    def datasets(self) -> list[Dataset]:
        """The sources that have episodes, and any `discarded/` folders that episodes come from."""
        return list(dict.fromkeys([*filter(len, self.sources), *(copy.episode.dataset for copy in self.copies)]))

    @property
    def is_whole_source(self) -> bool:
        """Whether the export is one whole dataset, so that episode and row numbers stay valid."""
        episodes = [copy.episode for copy in self.copies if copy.is_whole]
        return len(self.sources) == 1 and keeps_its_numbers(self.sources[0], episodes)

    @property
    def is_reframed(self) -> bool:
        return any(copy.is_reframed for copy in self.copies)


def nearest_format(dataset: Dataset) -> Format:
    """A new dataset is never written as v2.0."""
    return "v2.1" if dataset.info.codebase_version == "v2.0" else dataset.info.codebase_version


def choose(dataset: Dataset, episodes: Iterable[Episode] | None, include: Collection[str]) -> list[EpisodeCopy]:
    """Of `episodes` (by default all), returns the kept episodes and those discarded for a reason in `include`."""
    chosen = dict.fromkeys(dataset.everything if episodes is None else episodes)
    return included((EpisodeCopy.of(episode.judged) for episode in chosen), include)


def included(copies: Iterable[EpisodeCopy], reasons: Collection[str]) -> list[EpisodeCopy]:
    wanted = [copy for copy in copies if copy.record.reason in (None, *reasons) or ALL_REASONS in reasons]
    for copy in wanted:
        copy.record.reason = None
    return wanted


def check_reasons(datasets: Sequence[Dataset], typed: Iterable[str]) -> set[str]:
    """Raises for an unknown reason, because a typo would silently include nothing."""
    used = (episode.judged.reason for dataset in datasets for episode in dataset.everything)
    known = {*REASONS, ALL_REASONS, *filter(None, used)}
    words = {word.strip().lower() for word in typed}
    if unknown := words - {reason.lower() for reason in known}:
        raise InputError(f"No episode is discarded as {min(unknown)!r}. {suggest(min(unknown), sorted(known))}")
    return {reason for reason in known if reason.lower() in words}


def checked_target(
    export: Export, tell: Tell, plain: bool = False, conversion: Conversion | None = None
) -> TargetFeatures:
    """Checks that the sources are consistent and fit together, and returns the features that they give."""
    if not export.copies:
        raise InputError("No episode is left to write. `--include REASON` includes discarded episodes.")
    for dataset in export.datasets:
        require_consistent(dataset.stored, tell)
        for name in stale_scores(dataset):
            tell(f"Leaving out {dataset.root / name}, which is out of date.")
    return TargetFeatures.for_export(export.datasets, export.version, tell, plain, conversion)


def write(
    export: Export, output: Path, tell: Tell, progress: Progress = lambda *_: None, target: TargetFeatures | None = None
) -> None:
    """`output` appears whole or not at all. Pass a `target` to change what `checked_target` gives."""
    output = output.expanduser().absolute()
    require_free(output, export.sources)
    target = target or checked_target(export, tell)
    info, tasks = _info(export, target, tell), tasks_in_use(export.sources[0], export.copies)
    cameras = [key for key, feature in target.source_features.items() if feature.is_video]
    require_whole_videos((copy.episode for copy in export.copies), cameras)
    _make_ids_unique(export.copies)
    carry_subtasks(export.copies, target.version)
    with new_dataset(output, export.sources, tell) as (plan, root):
        copy_licences(export.sources, plan, root)
        _copy_other_files(export, plan, root, tell)
        if export.history:
            plan.write(root / HISTORY, export.history)
        for copy in () if export.raw else export.copies:
            copy.record.raw = None
        copy_raw_files(plan, root, export.copies, export.link, tell)
        earlier = (read_discards(source.root) for source in export.sources)
        if discards := discards_bytes(earlier, (*export.discarded, *(copy.record for copy in export.copies))):
            plan.write(root / DISCARDS, discards)
        composer, done = Composer(plan, root, target, info, link=export.link), count(1)
        composer.write(export.copies, tasks, lambda: progress(next(done), len(export.copies)))
        for dataset in export.datasets:
            dataset.require_unedited()
    if composer.retimed:
        tell(f"Set the timestamps of {counted(composer.retimed, 'episode')} to frame_index / fps, as LeRobot needs.")


def require_consistent(dataset: Dataset, tell: Tell) -> None:
    """Raises if the lists and the files disagree, unless a recorder is adding an episode right now."""
    try:
        strays = inspect(
            dataset.layout, dataset.reconciled.entries, unless_as_written(dataset.layout, dataset.reconciled)
        )
    except DatasetError:
        if dataset.is_as_opened():
            raise
    else:
        for name in (name for name in strays if name.suffix == ".parquet" and dataset.is_as_opened()):
            tell(f"Leaving out {dataset.root / name}, which the list of episodes does not name.")


def _info(export: Export, target: TargetFeatures, tell: Tell) -> Info:
    first, records = export.sources[0], [copy.record for copy in export.copies]
    info = target.empty_info(first.info)
    if (info.model_extra or {}).pop(MASKS, None):
        tell("Leaving out GR00T's masks.")
    for key in () if export.is_whole_source else other_keys(info):
        delattr(info, key)
        tell(f"Leaving out {key!r} of {INFO}: it may name episodes that are left out or renumbered.")
    for key in [key for key in info.model_extra or () if export.is_reframed and DESCRIBES_VIEW(key)]:
        delattr(info, key)
        tell(f"Leaving out {key!r} of {INFO}: it may describe the images as they were before.")
    info.robot_type = next((dataset.info.robot_type for dataset in export.datasets if dataset.info.robot_type), None)
    info.splits = carried_splits(first, export.copies, lambda why: tell(f"{why} It is left out."))
    # These two keys describe the newest take. If that take is left out, the first episode with values fills them in.
    if isinstance(info.script_config, dict) and all(info.script_config != each.script_config for each in records):
        info.script_config = None
    with suppress(ValidationError):
        given = info.data_collection_info
        if isinstance(given, dict) and CollectionInfo.from_info(given) not in [each.collection for each in records]:
            info.data_collection_info = None
    return info


def _make_ids_unique(copies: Sequence[EpisodeCopy]) -> None:
    """Different takes from other tools can have the same id."""
    seen = set()
    for number, copy in enumerate(copies):
        if copy.record.id in seen:
            copy.record.id = "e" + hashlib.sha256(f"{copy.record.id} {number}".encode()).hexdigest()[:12]
        seen.add(copy.record.id)


def _copy_other_files(export: Export, plan: Plan, root: Path, tell: Tell) -> None:
    source = export.sources[0]
    for other in export.sources if len(export.sources) > 1 else ():
        for name in other_files(other):
            tell(f"Leaving out {other.root / name}, which describes only one of the sources.")
    for name in (
        shareable_files(source, export.is_whole_source, tell, export.is_reframed) if len(export.sources) == 1 else ()
    ):
        copy_file(source.file(name), staged := plan.new_file(), link=False)
        plan.put(root / name, staged)

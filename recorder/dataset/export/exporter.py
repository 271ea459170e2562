"""Makes a new dataset out of existing ones, which are never changed."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from pydantic import ValidationError

from recorder.dataset.compose.composer import Composer
from recorder.dataset.compose.features import (
    MASKS,
    Progress,
    Tell,
    common_features,
    empty_info,
)
from recorder.dataset.compose.modality import modality_for
from recorder.dataset.compose.other_files import keeps_its_numbers, other_files, other_keys, shareable_files
from recorder.dataset.compose.parts import EpisodeCopy, carry_picture_stats
from recorder.dataset.compose.splits import carried_splits
from recorder.dataset.compose.tasks import tasks_in_use
from recorder.dataset.compose.video_integrity import require_whole_videos
from recorder.dataset.edit.subtask_columns import carry_subtasks
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.scores import stale_scores
from recorder.errors import DatasetError, InputError, suggest
from recorder.media.cut import copy_file
from recorder.meta.collection import CollectionInfo
from recorder.meta.format.info import INFO, Info
from recorder.meta.format.schema import Feature, Format, scalar
from recorder.meta.format.versions import layout_type
from recorder.meta.ledger.discards import DISCARDS, discards_bytes, read_discards
from recorder.meta.ledger.records import REASONS, Record
from recorder.writers.adoption import inspect
from recorder.writers.workspace.plan import Plan
from recorder.writers.workspace.workspace import Workspace, sync

ALL_REASONS = "all"


@dataclass
class Export:
    """What to write. Steps that add columns or trim episodes change this before it is written."""

    sources: Sequence[Dataset]
    parts: list[EpisodeCopy]
    version: Format
    plain: bool = False
    link: bool = False
    more_features: dict[str, Feature] = field(default_factory=dict)
    discarded: Sequence[Record] = ()  # of the takes that stay behind for that reason

    @property
    def is_whole_source(self) -> bool:
        """Then whatever names episodes or rows by their numbers stays true."""
        episodes = [part.episode for part in self.parts if part.is_whole]
        return len(self.sources) == 1 and keeps_its_numbers(self.sources[0], episodes)


def nearest_format(dataset: Dataset) -> Format:
    return "v3.0" if dataset.info.codebase_version == "v3.0" else "v2.1"


def choose(dataset: Dataset, episodes: Iterable[Episode] | None, include: Collection[str]) -> list[EpisodeCopy]:
    """The kept ones among `episodes` (by default all), and those discarded for a reason in `include`."""
    chosen = dict.fromkeys(dataset.everything if episodes is None else episodes)
    return included((EpisodeCopy.of(episode.judged) for episode in chosen), include)


def included(parts: Iterable[EpisodeCopy], reasons: Collection[str]) -> list[EpisodeCopy]:
    wanted = [part for part in parts if part.record.reason in (None, *reasons) or ALL_REASONS in reasons]
    for part in wanted:
        part.record.reason = None
    return wanted


def check_reasons(datasets: Sequence[Dataset], typed: Iterable[str]) -> set[str]:
    """A mistyped reason would silently include nothing."""
    known = {
        *REASONS,
        ALL_REASONS,
        *(why for dataset in datasets for e in dataset.everything if (why := e.judged.reason)),
    }
    words = {word.strip().lower() for word in typed}
    if unknown := words - {reason.lower() for reason in known}:
        raise InputError(f"No episode is discarded as {min(unknown)!r}. {suggest(min(unknown), sorted(known))}")
    return {reason for reason in known if reason.lower() in words}


def write(export: Export, output: Path, tell: Tell, progress: Progress = lambda *_: None) -> None:
    """It appears whole or not at all."""
    output = output.expanduser().absolute()
    require_free(output, export.sources)
    if not export.parts:
        raise InputError("No episode is left to write. `--include REASON` takes discarded ones along.")
    datasets = list(dict.fromkeys([*filter(len, export.sources), *(part.episode.dataset for part in export.parts)]))
    for dataset in datasets:
        require_consistent(dataset, tell)
        for name in stale_scores(dataset):
            tell(f"Leaving out {dataset.root / name}, which is out of date. Score the result again.")
    info = _info(export, datasets, tell)
    modality, tasks = modality_for(datasets, info), tasks_in_use(export.sources[0], export.parts)
    require_whole_videos((part.episode for part in export.parts), info.videos)
    _make_ids_unique(export.parts)
    carry_picture_stats(export.parts)
    carry_subtasks(export.parts, export.version)
    with _partial_folder(output) as workspace:
        with closing(Plan(workspace)) as plan:
            _copy_licences(export.sources, plan, workspace.root)
            _copy_other_files(export, plan, workspace.root, tell)
            earlier, records = (
                (read_discards(source.root) for source in export.sources),
                (p.record for p in export.parts),
            )
            if discards := discards_bytes(earlier, (*export.discarded, *records)):
                plan.write(workspace.root / DISCARDS, discards)
            composer, done = Composer(plan, workspace.root, info, link=export.link, mend_time=True), count(1)
            composer.write(export.parts, modality, tasks, lambda: progress(next(done), len(export.parts)))
            for dataset in datasets:
                dataset.require_unedited()
            plan.commit()
        if composer.retimed:
            tell(f"Set the timestamps of {composer.retimed} episodes to frame_index / fps, as LeRobot needs.")
        shutil.rmtree(workspace.folder)
        require_free(output, export.sources)
        workspace.root.rename(output)
        sync(output.parent)


def require_consistent(dataset: Dataset, tell: Tell) -> None:
    """Or an episode would be left out in silence. A recorder that adds one just now does no harm."""
    try:
        strays = inspect(dataset.layout, dataset.reconciled.entries, dataset.reconciled)
    except DatasetError:
        if dataset.is_as_opened():
            raise
    else:
        for name in (name for name in strays if name.suffix == ".parquet" and dataset.is_as_opened()):
            tell(f"Leaving out {dataset.root / name}, which the list of episodes does not name.")


def _info(export: Export, datasets: Sequence[Dataset], tell: Tell) -> Info:
    first, records = export.sources[0], [part.record for part in export.parts]
    features = common_features(datasets, tell, export.plain) | export.more_features
    features["timestamp"] = scalar(layout_type(export.version).TIME_DTYPE)
    info = empty_info(first.info, features, export.version, tell)
    if (info.model_extra or {}).pop(MASKS, None):
        tell("Leaving out GR00T's masks.")
    for key in () if export.is_whole_source else other_keys(info):
        delattr(info, key)
        tell(f"Leaving out {key!r} of {INFO}: it may speak of episodes that stay behind or get other numbers.")
    info.robot_type = next((dataset.info.robot_type for dataset in datasets if dataset.info.robot_type), None)
    info.splits = carried_splits(first, export.parts, lambda why: tell(f"{why} It is left out."))
    # These two tell of the newest take, which may stay behind. Then the first episode that has them fills them in.
    if isinstance(info.script_config, dict) and all(info.script_config != each.script_config for each in records):
        info.script_config = None
    with suppress(ValidationError):
        given = info.data_collection_info
        if isinstance(given, dict) and CollectionInfo.from_info(given) not in [each.collection for each in records]:
            info.data_collection_info = None
    return info


@contextmanager
def _partial_folder(output: Path) -> Iterator[Workspace]:
    """An empty one beside `output`, which is removed at the end unless it has been renamed."""
    partial = output.with_name(f".{output.name}.partial")
    if partial.is_symlink():
        raise DatasetError(f"{partial} is a link, and the export is made under that name. Remove it.")
    workspace = Workspace(partial)
    workspace.folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = workspace.writer_lock().acquire(timeout=0)
    except TimeoutError:
        raise DatasetError(f"Another command is writing {output}. Wait for it, or choose another folder.") from None
    with lock:
        try:
            _clear(workspace)  # of an attempt that was killed
            yield workspace
        finally:
            shutil.rmtree(workspace.root, ignore_errors=True)


def require_free(output: Path, sources: Sequence[Dataset]) -> None:
    if output.exists() or output.is_symlink():
        raise DatasetError(f"{output} exists. Choose a new folder.")
    for source in sources:
        if output.resolve().is_relative_to(source.root):
            raise DatasetError(f"{output} is inside the dataset {source.root}. Choose a folder outside it.")


def _clear(workspace: Workspace) -> None:
    for path in (*workspace.root.iterdir(), workspace.stage, workspace.plan):
        if path.is_dir() and path != workspace.folder:
            shutil.rmtree(path)
        elif path != workspace.folder:
            path.unlink(missing_ok=True)


def _make_ids_unique(parts: Sequence[EpisodeCopy]) -> None:
    """Different takes from other tools can have one id."""
    seen = set()
    for number, part in enumerate(parts):
        if part.record.id in seen:
            part.record.id = "e" + hashlib.sha256(f"{part.record.id} {number}".encode()).hexdigest()[:12]
        seen.add(part.record.id)


def _copy_licences(sources: Sequence[Dataset], plan: Plan, root: Path) -> None:
    """Each different one."""
    licences = set()
    for number, source in enumerate(sources, 1):
        for name in sorted(Path(path.name) for path in source.root.glob("LICEN[CS]E*") if path.is_file()):
            if (text := source.file(name).read_bytes()) not in licences:
                licences.add(text)
                plan.write(root / (f"{name}.{number}" if plan.touches(root / name) else name), text)


def _copy_other_files(export: Export, plan: Plan, root: Path, tell: Tell) -> None:
    source = export.sources[0]
    for other in export.sources if len(export.sources) > 1 else ():
        for name in other_files(other):
            tell(f"Leaving out {other.root / name}, which is about one source alone.")
    for name in shareable_files(source, export.is_whole_source, tell) if len(export.sources) == 1 else ():
        copy_file(source.file(name), staged := plan.new_file(), link=False)
        plan.put(root / name, staged)

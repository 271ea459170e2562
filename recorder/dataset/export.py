"""Makes a new dataset out of existing ones, which are never changed."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from recorder.dataset.clips import copy_file
from recorder.dataset.compose import Composer
from recorder.dataset.modality import modality_for
from recorder.dataset.parts import Part, carry_picture_stats
from recorder.dataset.reader import Dataset, Episode
from recorder.dataset.retask import tasks_in_use
from recorder.dataset.rewrite import own_files
from recorder.dataset.scores import stale_scores
from recorder.dataset.shape import (
    MASKS,
    Progress,
    Tell,
    common_features,
    empty_info,
    require_all_counted,
    require_whole_list,
)
from recorder.dataset.splits import carried_splits
from recorder.dataset.subtask_columns import carry_subtasks
from recorder.errors import DatasetError, InputError, suggest
from recorder.meta import layout_v2, layout_v3
from recorder.meta.collection import CollectionInfo
from recorder.meta.info import INFO, MODALITY, Info
from recorder.meta.ledger import REASONS, new_id
from recorder.meta.schema import Feature, Format, scalar
from recorder.writers.appender import DERIVED_BY_GROOT
from recorder.writers.plan import Plan
from recorder.writers.workspace import Workspace, sync

ALL_REASONS = "all"
LISTS = (layout_v2.EPISODES, layout_v2.EPISODE_STATS, layout_v2.TASKS, layout_v3.TASKS)  # converters leave old ones


@dataclass
class Export:
    """What to write. Steps that add columns or trim episodes change this before it is written."""

    sources: Sequence[Dataset]
    parts: list[Part]
    version: Format
    plain: bool = False
    link: bool = False
    more_features: dict[str, Feature] = field(default_factory=dict)


def nearest_format(dataset: Dataset) -> Format:
    return "v3.0" if dataset.info.codebase_version == "v3.0" else "v2.1"


def choose(dataset: Dataset, episodes: Iterable[Episode] | None, include: Collection[str]) -> list[Part]:
    """The kept ones among `episodes` (by default all), and those discarded for a reason in `include`."""
    chosen = dict.fromkeys(dataset.everything if episodes is None else episodes)
    wanted = (e for e in chosen if e.reason is None or e.reason in include or ALL_REASONS in include)
    return [Part.of(episode, reason=None) for episode in wanted]


def check_reasons(datasets: Sequence[Dataset], typed: Iterable[str]) -> set[str]:
    """A mistyped reason would silently include nothing."""
    known = {*REASONS, ALL_REASONS, *(e.reason for dataset in datasets for e in dataset.everything if e.reason)}
    words = {word.strip().lower() for word in typed}
    if unknown := words - {reason.lower() for reason in known}:
        raise InputError(f"No episode is discarded as {min(unknown)!r}. {suggest(min(unknown), sorted(known))}")
    return {reason for reason in known if reason.lower() in words}


def with_exact_time(export: Export) -> None:
    """GR00T N1.5 asks for the frame playing at each timestamp, and float32 rounds a third of them down a frame."""
    export.more_features["timestamp"] = scalar("float64")
    for part in export.parts:
        part.columns["timestamp"] = np.arange(len(part.rows)) / export.sources[0].fps


def write(export: Export, output: Path, tell: Tell, progress: Progress = lambda *_: None) -> None:
    """It appears whole or not at all."""
    output = output.expanduser().absolute()
    require_free(output, export.sources)
    if not export.parts:
        raise InputError("No episode is left to write. `--include REASON` takes discarded ones along.")
    datasets = list(dict.fromkeys([*filter(len, export.sources), *(part.episode.dataset for part in export.parts)]))
    for dataset in datasets:
        require_whole_list(dataset)
        _require_counted_unless_growing(dataset)
        for name in stale_scores(dataset):
            tell(f"Leaving out {dataset.root / name}, which is out of date. Score the result again.")
    info = _info(export, datasets, tell)
    modality, tasks = modality_for(datasets, info), tasks_in_use(export.sources[0], export.parts)
    _make_ids_unique(export.parts)
    carry_picture_stats(export.parts)
    carry_subtasks(export.parts, export.version)
    with _partial_folder(output) as workspace:
        with closing(Plan(workspace)) as plan:
            _copy_other_files(export.sources, plan, workspace.root, tell)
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


def _require_counted_unless_growing(dataset: Dataset) -> None:
    """Or an episode would be left out in silence, and its pictures go along inside a shared video."""
    try:
        require_all_counted(dataset)
    except DatasetError:
        if dataset.is_as_opened():
            raise


def _info(export: Export, datasets: Sequence[Dataset], tell: Tell) -> Info:
    first, records = export.sources[0], [part.record for part in export.parts]
    features = common_features(datasets, tell, export.plain) | export.more_features
    info = empty_info(first.info, features, export.version, tell)
    if (info.model_extra or {}).pop(MASKS, None):
        tell("Leaving out GR00T's masks.")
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


def _make_ids_unique(parts: Sequence[Part]) -> None:
    """The same episode can come twice, from a dataset and a copy of it."""
    seen = set()
    for part in parts:
        part.record.id = new_id() if part.record.id in seen else part.record.id
        seen.add(part.record.id)


def _copy_other_files(sources: Sequence[Dataset], plan: Plan, root: Path, tell: Tell) -> None:
    """Each different licence; and other tools' files in meta/, but not in a merge, where they tell of only a part."""
    licences = set()
    for number, source in enumerate(sources, 1):
        own = {*own_files(source), INFO, MODALITY, DERIVED_BY_GROOT, *LISTS}
        for path in sorted((*source.root.glob("LICEN[CS]E*"), *source.root.glob("meta/[!.]*"))):
            name = path.relative_to(source.root)
            if not path.is_file() or name in own:
                continue
            if path.parent == source.root:
                if (text := source.file(name).read_bytes()) not in licences:
                    licences.add(text)
                    plan.write(root / (f"{name}.{number}" if plan.touches(root / name) else name), text)
            elif len(sources) == 1:
                copy_file(source.file(name), staged := plan.new_file(), link=False)
                plan.put(root / name, staged)
            else:
                tell(f"Leaving out {path}, which is about one source alone.")

"""Chooses the files of a dataset that a push publishes, as they are at one moment."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.other_files import LISTS, keeps_its_numbers, other_files, other_keys, shareable_files
from recorder.dataset.compose.raw_files import tell_of_lost_raw
from recorder.dataset.compose.tasks import tasks_in_use
from recorder.dataset.compose.video_integrity import require_whole_videos
from recorder.dataset.edit.rewrite import own_files
from recorder.dataset.export import exporter, new_folder
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.folder import Stamp, stamp
from recorder.dataset.read.scores import stale_scores
from recorder.dataset.read.waiting import waiting_notes
from recorder.errors import BusyError, DatasetError
from recorder.meta.format.info import DISCARDED, INFO, read_info
from recorder.meta.format.score_files import score_files
from recorder.meta.ledger.discards import DISCARDS
from recorder.meta.ledger.records import HEADER, LEDGER, RAW, read_ledger
from recorder.text import Tell, counted
from recorder.writers.appender import DERIVED_BY_GROOT
from recorder.writers.workspace.score_updates import update_scores
from recorder.writers.workspace.workspace import Workspace

CARD = Path("README.md")
_OTHER_FILES = ("LICEN[CS]E*", "meta/[!.]*.json", "meta/[!.]*.jsonl", "meta/[!.]*.parquet")


@dataclass
class Manifest:
    """Files are keyed by their names in the repository."""

    source: Dataset
    dataset: Dataset  # the source, or an export of its kept episodes
    episode_files: dict[str, Path]  # read in place
    metadata: dict[str, Path]  # copies, so that a recording can start meanwhile
    flagged: int  # episodes left out
    stamps: dict[Path, Stamp]

    def require_unchanged(self, paths: Iterable[Path]) -> None:
        if any(path in self.stamps and stamp(path) != self.stamps[path] for path in paths):
            raise BusyError("The dataset changed during the push. Push it again once nothing is writing it.")


@contextmanager
def packed(root: str | os.PathLike[str], tell: Tell, raw: bool = False) -> Iterator[Manifest]:
    """Refuses a dataset that is being recorded or edited. The dataset is locked only until the manifest is made."""
    workspace = Workspace(root)
    if not workspace.plan.exists():
        read_info(workspace.root)
    update_scores(workspace.root, tell)
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(TemporaryDirectory(prefix="recorder-push-")))
        with ExitStack() as lock:
            if workspace.folder.exists() and os.access(workspace.folder, os.W_OK):
                lock.enter_context(workspace.claim(is_edit=True, tell=tell))
            stamps = {} if workspace.plan.exists() else {workspace.root / INFO: stamp(workspace.root / INFO)}
            source = dataset = Dataset(workspace.root)
            if not (copies := exporter.choose(source, None, ())):
                raise DatasetError(f"{source.root} has no kept episode, and discarded ones are never pushed.")
            exporter.require_consistent(source, tell)
            for note in waiting_notes(source):
                tell(note)
            cameras = _video_keys(source)
            for key in sorted(source.info.videos.keys() - cameras):
                tell(f"{key} is declared and has no videos, here or on the Hub. `recorder check` tells what to do.")
            files = _episode_files(source, raw)
            _tell_of_raw([copy.episode for copy in copies], raw, tell)
            described = _metadata_files(source)
            linked = {name for name in [CARD, *described] if not _may_publish(source, name)}
            for name in sorted(linked):
                tell(f"Leaving out {name}: it leads outside the dataset, or to a hidden, raw or discarded file.")
            stamps = {path: stamp(path) for path in (*files.values(), *(source.root / n for n in described))} | stamps
            flagged, episodes = len(source) - len(source.kept), [copy.episode for copy in copies]
            require_whole_videos(episodes, cameras)
            if unused := len(source.tasks) - len(tasks_in_use(source, copies)):
                tell(f"Leaving out {counted(unused, 'task')} that no kept episode has.")
            # The ledger and the scores use episode numbers, so export first if another tool moved or cut episodes.
            is_outdated = source.reconciled.moved or source.reconciled.unmatched or stale_scores(source)
            is_whole = keeps_its_numbers(source, episodes)
            must_leave_out = flagged or unused or source.damaged_files or (not is_whole and other_keys(source.info))
            if must_leave_out or is_outdated or any(episode.id in episode.dataset.waiting for episode in episodes):
                beside = os.access(source.root.parent, os.W_OK)  # there, videos can be linked instead of copied
                folder = source.root.with_name(f".{source.root.name}.push") if beside else scratch / "export"
                dataset = cleanup.enter_context(_exported(source, copies, folder, tell, raw))
                files = _episode_files(dataset, raw)
            shared = shareable_files(dataset, is_whole or dataset is not source, tell)
            withheld = {*other_files(dataset)} - {*shared}
            originals = {name: dataset.root / name for name in _metadata_files(dataset) if name not in withheld}
            originals[CARD] = source.root / CARD
            metadata: dict[str, Path] = {}
            for name, path in originals.items():
                if name not in linked and path.is_file():
                    metadata[name.as_posix()] = shutil.copyfile(path, scratch / str(len(metadata)))
            if (ledger := metadata.get(LEDGER.as_posix())) is not None:  # replaced lines may hold deleted notes
                records = read_ledger(dataset.root).values()
                for record in (record for record in records if record.raw_file.as_posix() not in files):
                    record.raw = None
                ledger.write_bytes(HEADER + b"".join(record.line() for record in records))
            manifest = Manifest(source, dataset, files, metadata, flagged, stamps)
            manifest.require_unchanged(stamps)
        yield manifest


def _tell_of_raw(episodes: list[Episode], is_wanted: bool, tell: Tell) -> None:
    if count := sum(episode.raw is not None for episode in episodes):
        found = f"the raw messages of {counted(count, 'episode')}"
        unread = "They hold all that the sources sent, and the profile, and are not searched for names or paths."
        tell(f"Including {found}. {unread}" if is_wanted else f"Leaving out {found}; `push --raw` adds them.")
    if is_wanted:
        tell_of_lost_raw([episode for episode in episodes if episode.record.raw and not episode.raw], tell)


def _episode_files(dataset: Dataset, raw: bool) -> dict[str, Path]:
    files, cameras = {}, _video_keys(dataset)
    for episode in dataset:
        messages = [episode.record.raw_file] if raw and episode.raw else []
        for name in (episode.entry.data, *(episode.entry.videos[key].path for key in cameras), *messages):
            path = files[name.as_posix()] = dataset.file(name)
            if not path.is_file():
                raise DatasetError(f"{path} is missing. `recorder check` tells what to do.")
            if not _may_publish(dataset, name):
                raise DatasetError(f"{path} is, or leads to, a hidden or discarded file. `recorder export` copies it.")
    for name in (INFO, *dataset.layout.list_files()):
        if not _may_publish(dataset, name):
            raise DatasetError(f"{dataset.root / name} is a link that cannot be pushed. Put a copy of the file there.")
    return files


def _metadata_files(dataset: Dataset) -> list[Path]:
    """The files that may be published besides the episodes' tables and videos."""
    described = [name for name in own_files(dataset) if name.parts[0] == INFO.parts[0]]
    others = [path.relative_to(dataset.root) for pattern in _OTHER_FILES for path in dataset.root.glob(pattern)]
    return sorted({*described, DISCARDS, *score_files(dataset.root), *set(others) - {*LISTS}} - {DERIVED_BY_GROOT})


def is_hidden(name: Path) -> bool:
    return any(part.startswith(".") for part in name.parts)


def _may_publish(dataset: Dataset, name: Path) -> bool:
    try:
        real = dataset.file(name).resolve()
    except DatasetError:
        return False
    names = [name, real.relative_to(dataset.root)] if real.is_relative_to(dataset.root) else [name]
    private = [DISCARDED] if name.is_relative_to(RAW) else [DISCARDED, RAW]
    return not any(is_hidden(each) or any(map(each.is_relative_to, private)) for each in names)


@contextmanager
def _exported(source: Dataset, copies: list[EpisodeCopy], folder: Path, tell: Tell, raw: bool) -> Iterator[Dataset]:
    folder.mkdir(exist_ok=True)
    busy = BusyError("Another command is pushing this dataset. Wait for it.")
    with new_folder.scratch_folder(folder, FileLock(folder / "lock"), busy):
        shutil.rmtree(output := folder / "kept", ignore_errors=True)  # a push that was killed may have left it
        discarded = [episode.judged.record for episode in source if episode.judged.reason]
        for copy in (copy for copy in copies if not copy.episode.raw):  # `packed` has told of these
            copy.record.raw = None
        version = exporter.nearest_format(source)
        export = exporter.Export([source], copies, version, link=True, discarded=discarded, raw=raw)
        exporter.write(export, output, tell)
        yield Dataset(output)


def _video_keys(dataset: Dataset) -> list[str]:
    """If no camera has a video, all cameras count, so that the missing files are reported."""
    return [key for key in dataset.stored_cameras if key in dataset.info.videos] or list(dataset.info.videos)

"""Finds what a push would undo: takes that the local dataset never held, and newer labels or verdicts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from pathlib import Path

from huggingface_hub.hf_api import RepoFile

from recorder.dataset.export.duplicates import are_alike
from recorder.dataset.hub.remote import same_content
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.media.decode import VideoFile
from recorder.meta.format.info import INFO, inside, read_info
from recorder.meta.format.layouts.base import Entry
from recorder.meta.format.layouts.v2 import LayoutV2
from recorder.meta.format.layouts.v3 import LayoutV3
from recorder.meta.format.layouts.versions import layout_type
from recorder.meta.ledger.content import Content, read_contents
from recorder.meta.ledger.discards import DISCARDS, id_digest, later_discard, read_discards
from recorder.meta.ledger.records import LEDGER, NEVER, Record, read_ledger, read_unmatched, readable_records
from recorder.writers.adoption import with_current_content

_LISTS = (LayoutV3.EPISODES, LayoutV2.EPISODES, LEDGER, DISCARDS, INFO)


class PushConflicts:
    """`fetch` downloads one of the repository's `files` into `folder`. Rows are fetched only if ids do not match."""

    def __init__(
        self, local: Dataset, files: Mapping[str, RepoFile], fetch: Callable[[str], object], folder: Path
    ) -> None:
        self._local, self._files, self._fetch, self._folder = local, files, fetch, folder
        self._fetch_all({name for name in files if any(map(Path(name).is_relative_to, _LISTS))})
        info = read_info(folder)
        self._layout, ledger = layout_type(info.codebase_version)(folder, info), read_ledger(folder)
        self._entries = self._layout.episodes()
        self._records = {e.index: r for e in self._entries if (r := ledger.get(e.index)) and self._describes(r, e)}
        self._folders = [local, *filter(None, [local.discarded])]
        self._past = [r for each in self._folders for r in (*readable_records(each.root), *read_unmatched(each.root))]
        self._discards = read_discards(local.root)
        self._discarded_rows = {discard.rows for discard in self._discards.values()}
        self._episodes = {episode.id: episode for episode in local.everything}
        self._shared = {clip.path for entry in self._entries for clip in entry.videos.values() if clip.start_s}

    def never_held(self) -> list[Entry]:
        ids = {*map(id_digest, (*self._past, *(episode.record for episode in self._local.everything))), *self._discards}
        named = {n for n, record in self._records.items() if record.has_own_id and id_digest(record) in ids}
        unnamed = [entry for entry in self._entries if entry.index not in named]
        names = {name for entry in unnamed for name in entry.files if name.as_posix() in self._files}
        changed = {name for name in names if not same_content(self._local.root / name, self._files[name.as_posix()])}
        doubtful = [entry for entry in unnamed if entry.data not in names or changed.intersection(entry.files)]
        self._fetch_all({entry.data.as_posix() for entry in doubtful})
        contents = zip(doubtful, read_contents(self._layout, doubtful), strict=True)
        return [entry for entry, content in contents if not self._was_held(entry, content)]

    def outdated(self) -> list[Episode]:
        """Local episodes that someone has since labelled or discarded in the repository's copy."""
        theirs, discards = {record.id: record for record in self._records.values()}, read_discards(self._folder)

        def is_outdated(record: Record) -> bool:
            if (other := theirs.get(record.id)) is None:
                content = self._current[record.id].content if id_digest(record) in discards else None
                return record.reason is None and later_discard(discards, record, content) is not None
            by_people = other.edited.keys() - {"auto"}
            return any(other.edited[name] > record.edited.get(name, NEVER) for name in by_people)

        return [episode for episode in self._local.everything if is_outdated(episode.judged.record)]

    def _was_held(self, entry: Entry, content: Content) -> bool:
        """Whether the local dataset ever held this take, trimmed or not. A replayed take has equal rows too."""
        record = self._records.get(entry.index)
        discard = self._discards.get(id_digest(record)) if record else None
        if content.rows and content.rows in (self._discarded_rows if record is None else [discard and discard.rows]):
            return True
        for own in (own for row in content.row_hashes for own in self._by_row.get(row, ())):
            assert own.content
            if record and len({own.recorded_at, record.recorded_at} - {None}) == 2:
                continue
            if own.content.rows == content.rows:
                if (record and record.id == own.id) or (
                    self._video_sizes_match(entry, own.content) and self._shared_videos_match(entry, own.id)
                ):
                    return True
            elif len(own.content.shared_rows(content) | content.shared_rows(own.content)) > 1:
                return True
        return False

    def _video_sizes_match(self, entry: Entry, content: Content) -> bool:
        """Skips shared videos: a file's size identifies an episode only if the file holds nothing else."""
        return all(
            content.videos[key].partition(":")[0] == str(stored.size)
            for key, clip in entry.videos.items()
            if key in content.videos and clip.path not in self._shared
            if (stored := self._files.get(clip.path.as_posix()))
        )

    def _shared_videos_match(self, entry: Entry, take: str) -> bool:
        """Downloads the episode's shared colour videos, and compares their middle image with the local take's."""
        if (own := self._episodes.get(take)) is None:
            return True  # only its ledger line is left
        fps, row = self._layout.info.fps, min(entry.length, len(own)) // 2
        for key in own.dataset.stored_cameras:
            clip = entry.videos.get(key)
            is_shared = clip and clip.path in self._shared and clip.path.as_posix() in self._files
            if clip and is_shared and not own.dataset.features[key].is_depth:
                if not (self._folder / clip.path).exists():
                    self._fetch_all({clip.path.as_posix()})
                with closing(VideoFile(self._folder / clip.path, fps)) as video:
                    if not are_alike(video.pixels(video.frame_at(clip.start_s + row / fps)), own.frame(key, row)):
                        return False
        return True

    def _describes(self, record: Record, entry: Entry) -> bool:
        """Whether the record fits the entry. Another tool's upload replaces the episodes but leaves our ledger."""
        if (stored := self._files.get(entry.data.as_posix())) is None or record.length != entry.length:
            return False
        return not record.content or record.content.data.partition(":")[0] == str(stored.size)

    def _fetch_all(self, names: set[str]) -> None:
        wanted = [inside(self._folder, name).as_posix() for name in sorted(names & self._files.keys())]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._fetch, wanted))

    @cached_property
    def _current(self) -> dict[str, Record]:
        return {
            record.id: record for each in self._folders for record in with_current_content(each.layout, each.reconciled)
        }

    @cached_property
    def _by_row(self) -> dict[bytes, list[Record]]:
        found = defaultdict(list)
        for record in (*self._current.values(), *self._past):
            for row in record.content.row_hashes if record.content else ():
                found[row].append(record)
        return found

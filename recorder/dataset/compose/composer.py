"""Writes a dataset from other datasets' episodes. Every edit, export, merge and repair ends here."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.dataset.compose.encoding import CameraEncoder, EncodedCamera
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.image_stats import ImageStats
from recorder.dataset.compose.measures import MeasureRenewal
from recorder.dataset.compose.renumbering import Renumberer, renumberable_schema
from recorder.dataset.compose.scores import carried_scores
from recorder.dataset.compose.target import NUMBERING, TargetFeatures
from recorder.dataset.compose.tasks import renumber_tasks
from recorder.dataset.compose.videos import VideoCopier
from recorder.dataset.read.dataset import Dataset
from recorder.dataset.read.scores import write_scores
from recorder.errors import DatasetError
from recorder.media.decode import TOLERANCE_S
from recorder.media.stills import as_stills
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import read_parquet, to_numpy
from recorder.meta.format.info import INFO, Info
from recorder.meta.format.layouts.base import Entry, Placement
from recorder.meta.format.picked_rows import Rows
from recorder.meta.format.schema import CAPTURE_PREFIX, Feature
from recorder.meta.format.subtask_entries import proportion_files
from recorder.meta.ledger.content import identifying_columns
from recorder.meta.ledger.records import RawLink
from recorder.writers.adoption import with_current_videos
from recorder.writers.appender import Appender, NumberedEpisode
from recorder.writers.workspace.plan import Plan

_VIDEOS_AHEAD = 24  # the most videos waiting to be copied or cut. With more, the progress bar would be too early
_OPTIONAL_PREFIXES = (CAPTURE_PREFIX, "__")  # of columns that may be lost: ours, and the index that pandas adds


class Composer:
    """Reads episodes under the sources' feature keys, and writes them under the target's."""

    def __init__(
        self, plan: Plan, root: Path, target: TargetFeatures, info: Info, *, link: bool, all_discarded: bool = False
    ) -> None:
        """`info` comes from `target.empty_info`. The files that are at `root` now are ignored."""
        self._plan, self._root, self._target, self._info, self._link = plan, root, target, info, link
        self._appender = Appender.empty(root, info, all_discarded)
        self._source_info = info.model_copy(update={"features": target.source_features})
        self._features = self._source_info.columns | self._source_info.stills
        self._kept = 0
        self._old: tuple[Dataset, pa.Schema] | None = None
        self._measures = MeasureRenewal(target)
        self._types: dict[str, np.dtype[np.generic]] = {}  # the first episode fixes each column's type
        self.retimed = 0  # episodes whose timestamps moved by more than rounding

    def keep(self, copies: Sequence[EpisodeCopy], summaries: Iterable[bytes]) -> int:
        """Reuses the files of these first episodes, which are at `root` already. Returns how many it reuses."""
        entries, records = [copy.episode.entry for copy in copies], [copy.record for copy in copies]
        if copies and self._appender.keep(entries, records, summaries):
            self._kept = len(copies)
            self._use_types(read_parquet(self._root / entries[-1].data, schema_only=True))
        return self._kept

    def renumber_from(self, old: Dataset) -> None:
        """Lets the unchanged episodes of `old`, which is at `root` with the same features and tasks, be renumbered."""
        if (schema := renumberable_schema(old, self._appender)) is not None:
            self._old = old, schema
            self._use_types(schema.empty_table())

    def write(self, copies: Sequence[EpisodeCopy], tasks: Iterable[str], step: Callable[[], None]) -> None:
        """`tasks` are listed first, so that they keep their numbers. `step` is called after each episode."""
        self._appender.layout.list_tasks(tasks)
        for _ in range(self._kept):
            step()
        self._add(copies[self._kept :], step)
        for name, schema, tables in carried_scores(copies, self._root):
            write_scores(staged := self._plan.new_file(), schema, tables)
            self._plan.put(self._root / name, staged)
        kept = [copy for copy in copies if copy.record.reason is None] or copies
        for name, shares in proportion_files([(copy.extra, len(copy.rows)) for copy in kept]):
            if shares:
                self._plan.write(self._root / name, shares)
        self._appender.flush(self._plan, self._target.modality)

    def _use_types(self, table: pa.Table) -> None:
        numeric = (key for key in table.column_names if key in self._features and self._features[key].is_numeric)
        self._types = {key: to_numpy(table[key], self._features[key]).dtype for key in numeric}

    def _add(self, copies: Sequence[EpisodeCopy], step: Callable[[], None]) -> None:
        plan, appender, copying = self._plan, self._appender, deque[Future[None]]()
        with ExitStack() as threads:
            cameras = {
                key: threads.enter_context(closing(VideoCopier(origin, copies, appender.layout, plan, self._link)))
                for key, origin in zip(self._info.videos, self._source_info.videos, strict=True)
            }
            # It reads every record, which is not needed if all episodes are only renumbered.
            image_stats = cache(lambda: threads.enter_context(closing(ImageStats(copies, self._source_info))))
            encoder = threads.enter_context(closing(CameraEncoder(copies, plan)))
            renumberer = self._old and Renumberer(*self._old, copies, appender, plan)
            for number, copy in enumerate(copies):
                placements = {key: camera.placement(number) for key, camera in cameras.items()}
                encoded = encoder.finished(number)
                if renumberer and (renumbered := renumberer.finished(self._kept + number)):
                    entry = appender.add_renumbered(plan, copy.episode.entry, copy.record, renumbered)
                else:
                    encoded = self._target.rekeyed(encoded)
                    entry = self._compose(copy, placements, encoded, image_stats())
                for key in (key for key in cameras if not placements[key].shares_last_file and key not in encoded):
                    copying += filter(None, [cameras[key].stage(number, self._root / entry.videos[key].path)])
                while len(copying) > (_VIDEOS_AHEAD if number + 1 < len(copies) else 0):
                    copying.popleft().result()
                step()

    def _compose(
        self, copy: EpisodeCopy, videos: dict[str, Placement], encoded: dict[str, EncodedCamera], stats: ImageStats
    ) -> Entry:
        rows = self._rows(copy)
        rows.videos = {key: (None, placement) for key, placement in videos.items()}
        self._update_record(copy, rows, stats)
        self._use_encoded(copy, rows, encoded)
        link = copy.record.raw if copy.record.raw_link_fits else None
        entry = self._appender.add_rows(self._plan, rows, copy.record)
        self._renew_raw_link(copy, link)
        return entry

    def _update_record(self, copy: EpisodeCopy, rows: NumberedEpisode, image_stats: ImageStats) -> None:
        """Also gives `rows` the image statistics."""
        dataset, entry, rekeyed = copy.episode.dataset, copy.episode.entry, self._target.rekeyed
        copy.record = copy.record.model_copy() if copy.record is copy.episode.record else copy.record
        record = copy.record = with_current_videos(dataset.layout, entry, copy.record)
        image_stats.fill(copy, rows)
        rows.histograms, rows.stored_stats = rekeyed(rows.histograms), rekeyed(rows.stored_stats)
        record.pixels, record.checksums = rekeyed(record.pixels), rekeyed(record.checksums)
        record.calibration = rekeyed(record.calibration)
        if copy.task is not None or not copy.is_whole or copy.is_reframed:  # they were for another task, rows or view
            record.measures, record.warnings = None, []
        self._measures.renew(record, dataset, rows.numeric)
        copy.record = record if copy.is_whole else record.amended({"checksums": {}}, also="rows")

    def _use_encoded(self, copy: EpisodeCopy, rows: NumberedEpisode, encoded: dict[str, EncodedCamera]) -> None:
        for key, camera in encoded.items():
            rows.histograms[key] = camera.histogram
            copy.record.pixels = copy.record.pixels | {key: camera.histogram.pack()}
            if camera.video:
                rows.videos[key] = camera.video, Placement()
                copy.record.checksums = copy.record.checksums | {key: camera.checksum}
            else:
                rows.others[key] = camera.stills

    def _renew_raw_link(self, copy: EpisodeCopy, link: RawLink | None) -> None:
        """Only after a change of ours. If the digest differs for any other reason, another tool changed the rows."""
        same_columns = identifying_columns(copy.episode.dataset.features) == identifying_columns(self._info.features)
        same_columns = same_columns and not (link and link.rows in copy.record.earlier_rows)
        if link and (content := copy.record.content) and not (copy.is_whole and same_columns):
            first_row = link.first_row + copy.rows.start
            copy.record.raw = link.model_copy(update={"rows": content.rows, "first_row": first_row})

    def _rows(self, copy: EpisodeCopy) -> NumberedEpisode:
        target, info, length = self._target, self._info, len(copy.rows)
        numeric, others = self._read_columns(copy)
        self._require_exact(copy, numeric)
        frames = np.arange(length).reshape(-1, 1)
        numeric |= {"frame_index": frames, "index": frames + info.total_frames}
        numeric["episode_index"] = np.full_like(frames, info.total_episodes)
        if "timestamp" not in numeric or not copy.is_whole:
            numeric["timestamp"] = target.timestamps(length)
        elif "timestamp" not in target.origins:
            stored, numeric["timestamp"] = numeric["timestamp"], target.timestamps(length)
            self.retimed += not (abs(stored - numeric["timestamp"]) < TOLERANCE_S).all()
        tasks = renumber_tasks(copy, numeric, self._appender.layout)
        return NumberedEpisode(length, tasks, target.rekeyed(numeric), target.rekeyed(others), extra=copy.extra)

    def _read_columns(self, copy: EpisodeCopy) -> tuple[dict[str, Array], dict[str, pa.Array]]:
        """Returns the numeric columns and the other columns."""
        if not copy.rows:
            raise copy.error("has no rows")
        table = copy.episode.table()
        if not copy.is_whole:
            table = pa.table({key: _kept(table[key], copy.rows_of(key)) for key in table.column_names})
        stored = set(table.column_names) - NUMBERING
        if unknown := [key for key in stored - self._target.known_columns if not key.startswith(_OPTIONAL_PREFIXES)]:
            raise copy.error(f"has a column {min(unknown)} that the first episode lacks")
        numeric: dict[str, Array] = {}
        others: dict[str, pa.Array] = {}
        new = {key: values for make in copy.deferred for key, values in make().items()} | copy.columns
        for key, feature in self._features.items():
            if key in new and not feature.is_numeric:
                others[key] = new[key]
            elif key in new:
                numeric[key] = _widened(new[key].reshape(len(copy.rows), *feature.shape), feature)
            elif key in stored and not feature.is_numeric:
                others[key] = as_stills(table[key]) if feature.is_camera else table[key]
            elif key in stored:
                try:
                    numeric[key] = _widened(to_numpy(table[key], feature), feature)
                except ValueError:
                    raise copy.error(f"has no {feature.dtype} of shape {list(feature.shape)} in {key}") from None
            elif key not in NUMBERING and key != "timestamp":
                raise copy.error(f"lacks the column {key}")
        return numeric, others

    def _require_exact(self, copy: EpisodeCopy, columns: dict[str, Array]) -> None:
        for key, values in columns.items():
            first = self._types.setdefault(key, values.dtype)
            with np.errstate(invalid="ignore", over="ignore"):
                if first == values.dtype or key == "timestamp" or np.array_equal(values.astype(first), values, True):
                    continue
            raise DatasetError(
                f"{copy.episode.dataset.root} holds {key} as {values.dtype} in episode {copy.episode.index}, and "
                f"earlier episodes as {first}, which would change its values. Declare it {values.dtype} in {INFO}."
            )


def _kept(column: pa.ChunkedArray, rows: Rows) -> pa.ChunkedArray:
    return column.slice(rows.start, len(rows)) if rows.step == 1 else column.take(np.asarray(rows))


def _widened(values: Array, feature: Feature) -> Array:
    """Casts to the declared type if that is wider, so that the first episode does not narrow the later ones."""
    declared = np.dtype(feature.dtype)
    is_narrower = values.dtype.kind == declared.kind and values.dtype.itemsize < declared.itemsize
    if declared.kind == "f" and values.dtype.kind != "f":  # the writer saw whole numbers and guessed an integer
        is_narrower = np.array_equal(values.astype(declared), values)
    return values.astype(declared) if is_narrower else values

"""Writes a dataset that is made of other datasets' episodes. Every edit, export, merge and repair ends here."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.dataset.compose.image_stats import ImageStats
from recorder.dataset.compose.parts import EpisodeCopy
from recorder.dataset.compose.scores import carried_scores
from recorder.dataset.compose.tasks import retask
from recorder.dataset.compose.videos import VideoCopier
from recorder.dataset.read.scores import write_scores
from recorder.errors import DatasetError
from recorder.media.decode import TOLERANCE_S
from recorder.media.stills import as_stills
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import read_parquet, to_numpy
from recorder.meta.format.info import INFO, Info
from recorder.meta.format.modality import Modality
from recorder.meta.format.schema import CAPTURE_PREFIX, Feature
from recorder.meta.format.subtask_entries import proportion_files
from recorder.writers.adoption import with_current_videos
from recorder.writers.appender import Appender, NumberedEpisode
from recorder.writers.workspace.plan import Plan

_VIDEOS_AHEAD = 24  # of those being copied or cut; more would only make the progress shown wrong


class Composer:
    def __init__(
        self,
        plan: Plan,
        root: Path,
        info: Info,
        *,
        all_discarded: bool = False,
        link: bool = False,
        mend_time: bool = False,
    ) -> None:
        """`info` is that of the dataset while it is empty. Whatever `root` holds now is ignored."""
        self._plan, self._root, self._info, self._link = plan, root, info, link
        self._appender = Appender.afresh(root, info, all_discarded)
        self._features = info.columns | info.stills
        self._kept, self._mend_time = 0, mend_time
        self._types: dict[str, np.dtype[np.generic]] = {}  # the first episode fixes them
        self.retimed = 0  # episodes whose timestamps `mend_time` moved by more than rounding

    def keep(self, parts: Sequence[EpisodeCopy], summaries: Iterable[bytes]) -> bool:
        """Leaves the files of these first parts alone, which are at `root` just as `write` would make them."""
        entries, records = [part.episode.entry for part in parts], [part.record for part in parts]
        if parts and self._appender.keep(entries, records, summaries):
            self._kept = len(parts)
            first = read_parquet(self._root / entries[-1].data, schema_only=True)
            numeric = (key for key in first.column_names if key in self._features and self._features[key].is_numeric)
            self._types = {key: to_numpy(first[key], self._features[key]).dtype for key in numeric}
        return bool(self._kept)

    def write(
        self,
        parts: Sequence[EpisodeCopy],
        modality: Modality | None,
        tasks: Iterable[str],
        step: Callable[[], None],
    ) -> None:
        """`tasks` come first in the table of tasks, so that they keep their numbers. `step` follows each part."""
        self._appender.layout.task_indices(tasks)
        for _ in range(self._kept):
            step()
        self._add(parts[self._kept :], step)
        for name, schema, tables in carried_scores(parts, self._root):
            write_scores(staged := self._plan.new_file(), schema, tables)
            self._plan.put(self._root / name, staged)
        kept = [part for part in parts if part.record.reason is None] or parts
        for name, shares in proportion_files([(part.extra, len(part.rows)) for part in kept]):
            if shares:
                self._plan.write(self._root / name, shares)
        self._appender.flush(self._plan, modality)

    def _add(self, parts: Sequence[EpisodeCopy], step: Callable[[], None]) -> None:
        plan, layout, busy = self._plan, self._appender.layout, deque[Future[None]]()
        with ExitStack() as threads:
            cameras = {
                key: threads.enter_context(closing(VideoCopier(key, parts, layout, plan, self._link)))
                for key in self._info.videos
            }
            image_stats = threads.enter_context(closing(ImageStats(parts, self._info)))
            for number, part in enumerate(parts):
                rows, episode = self._rows(part), part.episode
                part.record = with_current_videos(episode.dataset.layout, episode.entry, part.record)
                placements = {key: camera.placement(number) for key, camera in cameras.items()}
                rows.videos = {key: (None, placement) for key, placement in placements.items()}
                image_stats.fill(part, rows)
                if part.task is not None or not part.is_whole:  # they were of another task, or of other rows
                    part.record.measures, part.record.warnings = None, []
                if not part.is_whole:
                    part.record = part.record.amended({"checksums": {}}, also="rows")
                entry = self._appender.add_rows(plan, rows, part.record)
                for key in (key for key in cameras if not placements[key].shares_last_file):
                    busy += filter(None, [cameras[key].stage(number, self._root / entry.videos[key].path)])
                while len(busy) > (_VIDEOS_AHEAD if number + 1 < len(parts) else 0):
                    busy.popleft().result()
                step()

    def _rows(self, part: EpisodeCopy) -> NumberedEpisode:
        episode, info, length = part.episode, self._info, len(part.rows)
        if not length:
            raise part.misfit("has no rows")
        table = episode.table() if part.is_whole else episode.table().slice(part.rows.start, length)
        stored = set(table.column_names) - {"frame_index", "index", "episode_index"}
        if odd := [key for key in sorted(stored - info.features.keys()) if not _is_left_out_on_purpose(part, key)]:
            raise part.misfit(f"has a column {odd[0]} that others lack")
        numeric: dict[str, Array] = {}
        others: dict[str, pa.Array] = {}
        for key, feature in self._features.items():
            if key in part.columns and not feature.is_numeric:
                others[key] = part.columns[key]
            elif key in part.columns:
                numeric[key] = part.columns[key].reshape(length, *feature.shape)
            elif key in stored and not feature.is_numeric:
                others[key] = as_stills(table[key]) if feature.is_picture else table[key]
            elif key in stored:
                try:
                    numeric[key] = _widened(to_numpy(table[key], feature), feature)
                except ValueError:
                    raise part.misfit(f"has no {feature.dtype} of shape {list(feature.shape)} in {key}") from None
            elif key not in ("frame_index", "index", "episode_index", "timestamp"):
                raise part.misfit(f"lacks the column {key}")
        self._require_exact(part, numeric)
        frames = np.arange(length).reshape(-1, 1)
        numeric |= {"frame_index": frames, "index": frames + info.total_frames}
        numeric["episode_index"] = np.full_like(frames, info.total_episodes)
        grid = (frames / info.fps).astype(info.features["timestamp"].dtype)
        if self._mend_time and part.is_whole and "timestamp" in numeric:
            self.retimed += not (abs(numeric["timestamp"] - grid) < TOLERANCE_S).all()
        if self._mend_time or "timestamp" not in numeric or not part.is_whole:
            numeric["timestamp"] = grid
        return NumberedEpisode(length, retask(part, numeric, self._appender.layout), numeric, others, extra=part.extra)

    def _require_exact(self, part: EpisodeCopy, columns: dict[str, Array]) -> None:
        for key, values in columns.items():
            first = self._types.setdefault(key, values.dtype)
            with np.errstate(invalid="ignore", over="ignore"):
                if first == values.dtype or key == "timestamp" or np.array_equal(values.astype(first), values, True):
                    continue
            raise DatasetError(
                f"{part.episode.dataset.root} holds {key} as {values.dtype} in episode {part.episode.index}, and "
                f"earlier episodes as {first}, which would change its values. Declare it {values.dtype} in {INFO}."
            )


def _is_left_out_on_purpose(part: EpisodeCopy, key: str) -> bool:
    declared = part.episode.dataset.features.get(key)
    return key.startswith((CAPTURE_PREFIX, "__")) or (declared is not None and declared.dtype == "language")


def _widened(values: Array, feature: Feature) -> Array:
    """The first episode fixes the type of a column, and must not narrow the values of those that follow."""
    declared = np.dtype(feature.dtype)
    is_narrower = values.dtype.kind == declared.kind and values.dtype.itemsize < declared.itemsize
    if declared.kind == "f" and values.dtype.kind != "f":  # a writer that guesses types, and saw only whole numbers
        is_narrower = np.array_equal(values.astype(declared), values)
    return values.astype(declared) if is_narrower else values

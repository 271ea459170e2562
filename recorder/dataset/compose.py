"""Writes a dataset that is made of other datasets' episodes. Every edit, export, merge and repair ends here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.dataset.clips import copy_file, cut
from recorder.dataset.parts import Part
from recorder.dataset.reader import Dataset
from recorder.dataset.scores import carried_scores, write_scores
from recorder.errors import DatasetError
from recorder.meta.arrays import Array
from recorder.meta.columns import to_numpy
from recorder.meta.info import Info
from recorder.meta.layout import Placement
from recorder.meta.modality import Modality
from recorder.writers.appender import Appender, Rows
from recorder.writers.plan import Plan
from recorder.writers.survey import episode_histograms


class Composer:
    def __init__(self, plan: Plan, root: Path, info: Info, *, all_discarded: bool = False, link: bool = False) -> None:
        """`info` is that of the dataset while it is empty. Whatever `root` holds now is ignored."""
        self._plan, self._root, self._info, self._link = plan, root, info, link
        self._appender = Appender.afresh(root, info, all_discarded)
        self._shared: dict[tuple[int, str], bool] = {}  # by part and camera: whether it begins a file that it shares

    def write(
        self,
        parts: Sequence[Part],
        modality: Modality | None,
        tasks: Iterable[str],
        step: Callable[[], None],
    ) -> None:
        """`tasks` come first in the table of tasks, so that they keep their numbers. `step` follows each part."""
        self._appender.layout.task_indices(tasks)
        for key in self._info.videos:
            self._find_whole_files(parts, key)
        for number, part in enumerate(parts):
            rows = self._rows(part)
            rows.videos = {key: self._video(number, part, key) for key in self._info.videos}
            episode = part.episode
            rows.histograms = episode_histograms(
                episode.dataset.layout, episode.entry, part.record, self._info, rows.length
            )
            if part.task is not None or not part.is_whole:  # they were of another task, or of other rows
                part.record.measures, part.record.warnings = None, []
            self._appender.add_rows(self._plan, rows, part.record)
            step()
        for name, schema, tables in carried_scores(parts):
            write_scores(staged := self._plan.new_file(), schema, tables)
            self._plan.put(self._root / name, staged)
        self._appender.flush(self._plan, modality)

    def _rows(self, part: Part) -> Rows:
        episode, info, length = part.episode, self._info, len(part.rows)
        table = episode.table().slice(part.rows.start, length)
        numeric: dict[str, Array] = {}
        others: dict[str, pa.Array] = {}
        for key, feature in (info.columns | info.stills).items():
            if key in part.columns and not feature.is_numeric:
                others[key] = part.columns[key]
            elif key in part.columns:
                numeric[key] = part.columns[key].reshape(length, *feature.shape)
            elif key in table.column_names and not feature.is_numeric:
                others[key] = table[key]
            elif key in table.column_names:
                try:
                    numeric[key] = to_numpy(table[key], feature)
                except ValueError:
                    raise self._misfit(part, f"has {key} in another shape than {list(feature.shape)}") from None
            elif key not in ("frame_index", "index", "episode_index", "timestamp"):
                raise self._misfit(part, f"lacks the column {key}")
        frames = np.arange(length).reshape(-1, 1)
        numeric |= {"frame_index": frames, "index": frames + info.total_frames}
        numeric["episode_index"] = np.full_like(frames, info.total_episodes)
        if "timestamp" not in numeric or not part.is_whole:
            numeric["timestamp"] = (frames / info.fps).astype(info.features["timestamp"].dtype)
        return Rows(length, self._retask(part, numeric), numeric, others, extra=part.extra)

    def _retask(self, part: Part, columns: dict[str, Array]) -> list[str]:
        """Numbers the tasks as this dataset does, in each column that refers to one. Returns the episode's tasks."""
        dataset, old = part.episode.dataset, columns["task_index"]
        if unknown := [n for n in np.unique(old).tolist() if n not in dataset.tasks and part.task is None]:
            raise self._misfit(part, f"refers to task {unknown[0]}, which is not listed")
        replaced = set(old.ravel().tolist()) if part.task is not None else set()
        for key in _task_columns(dataset, columns):
            numbers, places = np.unique(columns[key], return_inverse=True)
            texts = [part.task if n in replaced else dataset.tasks.get(n) for n in numbers.tolist()]
            new = self._appender.layout.task_indices(text for text in texts if text is not None)
            renumbered = [n if text is None else new[text] for n, text in zip(numbers, texts, strict=True)]
            columns[key] = np.array(renumbered, columns[key].dtype)[places].reshape(columns[key].shape)
        own = [dataset.tasks[n] for n in dict.fromkeys(old.ravel().tolist()) if n in dataset.tasks]
        if part.task is None:
            return list(dict.fromkeys([*part.episode.tasks, *own]))
        return list(dict.fromkeys([part.task, *(text for text in part.episode.tasks if text not in own)]))

    def _find_whole_files(self, parts: Sequence[Part], key: str) -> None:
        """A video whose episodes all come along, whole and together, need not be cut."""
        datasets = dict.fromkeys(part.episode.dataset for part in parts)
        users = Counter((dataset, e.entry.videos[key].path) for dataset in datasets for e in dataset)
        files = [(part.episode.dataset, part.episode.entry.videos[key].path) for part in parts]
        for file, run in groupby(range(len(parts)), files.__getitem__):
            numbers = list(run)
            episodes = [parts[n].episode for n in numbers if parts[n].is_whole]
            starts = [episode.entry.videos[key].start_s for episode in episodes]
            gapless = np.allclose(
                starts, np.cumsum([0, *(e.seconds for e in episodes)])[:-1], atol=0.5 / self._info.fps
            )
            allowed = len(numbers) == 1 or self._appender.layout.SHARES_FILES
            if len(episodes) == len(numbers) == users[file] and gapless and allowed:
                self._shared |= {(n, key): n == numbers[0] for n in numbers}

    def _video(self, number: int, part: Part, key: str) -> tuple[Path | None, Placement]:
        clip, fps = part.episode.entry.videos[key], self._info.fps
        if self._shared.get((number, key)) is False:
            return None, Placement(clip.start_s, shares_last_file=True)
        source, staged = part.episode.dataset.file(clip.path), self._plan.new_file()
        if (number, key) in self._shared:
            copy_file(source, staged, self._link)
        else:
            cut(source, staged, clip.start_s + part.rows.start / fps, len(part.rows), fps)
        return staged, Placement()

    @staticmethod
    def _misfit(part: Part, what: str) -> DatasetError:
        path = part.episode.dataset.root / part.episode.entry.data
        return DatasetError(f"Episode {part.episode.index}, in {path}, {what}. `recorder check` tells what to do.")


def _task_columns(dataset: Dataset, columns: dict[str, Array]) -> list[str]:
    """GR00T's annotation columns hold numbers of tasks too."""
    named = [entry.original_key for entry in dataset.modality.annotation.values()] if dataset.modality else []
    return [
        key
        for key, values in columns.items()
        if values.dtype.kind in "iu" and (key == "task_index" or key.startswith("annotation.") or key in named)
    ]

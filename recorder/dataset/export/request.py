"""The options of `recorder export` and `merge`, and the steps that carry them out."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

from recorder.dataset.columns.changes import ColumnChanges
from recorder.dataset.columns.reshape import in_views, reshaped
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export import exporter, new_folder, trim
from recorder.dataset.export.conversion import FrameConversion
from recorder.dataset.export.duplicates import as_episode
from recorder.dataset.export.frame_options import FrameOptions
from recorder.dataset.export.held_out import write_splits
from recorder.dataset.export.history import history_line, options_of
from recorder.dataset.export.label_columns import add_label_columns
from recorder.dataset.export.pieces import cut_and_split
from recorder.dataset.export.shift import shift_cameras, shifts_in_frames
from recorder.dataset.export.takes import chosen_takes
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.scores import check_scores
from recorder.dataset.read.waiting import waiting_notes
from recorder.errors import InputError
from recorder.meta.format.schema import Format
from recorder.meta.format.score_files import score_files
from recorder.meta.user_input import expanded
from recorder.text import Progress, Tell, counted
from recorder.writers.workspace.score_guard import guarded


class Written(NamedTuple):
    """What an export wrote."""

    version: Format
    episodes: int
    frames: int
    left_out: int  # the number of discarded episodes that were not copied


@dataclass(frozen=True)
class ExportRequest:
    sources: Sequence[Dataset]
    episodes: Sequence[Episode] | None  # only with a single source. None means all
    version: Format | None
    include: Sequence[str]  # discard reasons whose episodes are exported too
    link: bool
    labels: bool
    trim_idle: bool
    plain: bool
    raw: bool = False
    where: str | None = field(default=None, kw_only=True)
    given: Mapping[str, object] | None = field(default=None, kw_only=True)  # the options before any was carried out
    shift: Mapping[str, float] = field(default_factory=dict)  # each camera's lag, in milliseconds
    columns: ColumnChanges = field(default_factory=ColumnChanges)
    frames: FrameOptions = field(default_factory=FrameOptions)

    def write(self, output: Path, tell: Tell, progress: Progress, takes: Sequence[EpisodeCopy] = ()) -> Written:
        """`takes`, if given, are written in place of those that the request chooses. Reshape them first."""
        if self.columns:
            return self.with_reshaped_sources().write(output, tell, progress)
        if self.shift and self.raw:
            raise InputError(
                "--shift and --raw do not go together: the raw messages would no longer explain the rows. "
                "Leave out --raw, or set the camera's `latency_s` and use `recorder rebuild`, which keeps them."
            )
        shifts = shifts_in_frames(self.sources[0], self.shift, tell)
        reasons = exporter.check_reasons(self.sources, self.include)
        takes = takes or chosen_takes(self.sources, self.episodes, self.where, self.raw, tell)
        for source in self.sources:
            for note in waiting_notes(source):
                tell(note)
        copies = exporter.included(takes, reasons)
        version = self.version or exporter.nearest_format(self.sources[0])
        discarded = [take.record for take in takes if take.record.reason is not None]
        export = exporter.Export(self.sources, copies, version, self.link, discarded, self.raw)
        aside = [as_episode(take) for take in takes if take.record.reason is not None]
        export.history = history_line(self, self.sources, [copy.episode for copy in copies], aside)
        new_folder.require_free(output.expanduser().absolute(), self.sources)
        conversion = FrameConversion(self.frames, tell)
        target = exporter.checked_target(export, tell, self.plain, conversion)
        if self.trim_idle or self.frames.trim_only:
            trim.trim_idle(copies, self.frames.trim_only, tell)
        if shifts:
            shift_cameras(copies, shifts, tell)
        elif not self.raw and (with_raw := sum(copy.raw_from.raw is not None for copy in copies)):
            tell(f"Leaving out the raw messages of {counted(with_raw, 'episode')}; --raw adds them.")
        export.copies = cut_and_split(copies, self.sources, self.frames, tell)
        conversion.apply(export.copies)
        if self.labels:
            target = add_label_columns(export, target, tell)
        for root in write_splits(export, output, self.frames, tell, progress, target):
            _tell_of_unscored(root, tell)
        frames = sum(len(copy.rows) for copy in export.copies)
        return Written(version, len(export.copies), frames, len(takes) - len(copies))

    def with_reshaped_sources(self) -> ExportRequest:
        """The same request, on sources that read as if their columns had been changed already."""
        views = reshaped(self.sources, self.columns, self.episodes or ())
        episodes = None if self.episodes is None else in_views(self.episodes, views)
        return replace(self, sources=views, episodes=episodes, columns=ColumnChanges(), given=options_of(self))


def export_dataset(
    root: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    format: Format | None = None,  # noqa: A002
    episodes: Iterable[int | str] | None = None,
    where: str | None = None,
    include: Sequence[str] = (),
    link: bool = False,
    labels: bool = False,
    trim_idle: bool = False,
    plain: bool = False,
    raw: bool = False,
    shift: Mapping[str, float] = {},
    **options: Any,
) -> Written:
    """Copies a dataset, as `recorder export` does. The arguments match that command's options.

    Remarks go to the `recorder` logger. See docs/how-to/python.md.
    """
    if format not in (None, *get_args(Format)):
        raise InputError(f"{format!r} is not a format. Use {' or '.join(get_args(Format))}.")
    frames = FrameOptions.taken_from(options)
    with Dataset(root) as source:
        named = None if episodes is None else [source.find(str(name)) for name in episodes]
        reasons = [include] if isinstance(include, str) else include
        request = ExportRequest([source], named, format, reasons, link, labels, trim_idle, plain, raw, shift)
        request = replace(request, where=where, frames=frames, columns=ColumnChanges(**options))
        return request.write(expanded(output), logging.getLogger("recorder").warning, lambda *_: None)


def _tell_of_unscored(root: Path, tell: Tell) -> None:
    for name in (name for name in score_files(root) if not guarded(name, root / name)):
        with Dataset(root) as dataset:
            if unscored := check_scores(dataset, name, dataset.layout.episodes())[1]:
                tell(f"{name} lacks {unscored} of the frames, which RA-BC gives full weight. Score {root} again.")

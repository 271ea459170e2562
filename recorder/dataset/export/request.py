"""What `recorder export` and `merge` are asked for, and the steps that this takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from recorder.dataset.compose.features import Progress, Tell
from recorder.dataset.compose.parts import EpisodeCopy
from recorder.dataset.export import exporter, trim
from recorder.dataset.export.copies import apply_discards, group_copies, united
from recorder.dataset.export.label_columns import add_label_columns
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.overview import waiting_notes
from recorder.dataset.read.scores import fit_of_scores
from recorder.meta.format.schema import Format
from recorder.meta.format.score_files import score_files
from recorder.text import counted


class Written(NamedTuple):
    version: Format
    episodes: int
    frames: int
    left_out: int  # discarded episodes


@dataclass(frozen=True)
class ExportRequest:
    sources: Sequence[Dataset]
    episodes: Sequence[Episode] | None  # of the only source; None takes all
    version: Format | None
    include: Sequence[str]  # reasons for discarding
    link: bool
    labels: bool
    trim_idle: bool
    plain: bool

    def write(self, output: Path, tell: Tell, progress: Progress) -> Written:
        reasons = exporter.check_reasons(self.sources, self.include)
        if self.episodes is None:
            takes = [united(copies) for copies in _told_of(group_copies(self.sources), tell)]
            if gone := apply_discards(takes, self.sources):
                tell(f"Another source has discarded {counted(gone, 'take')} since, and no longer holds a copy.")
        else:
            takes = [EpisodeCopy.of(episode.judged) for episode in dict.fromkeys(self.episodes)]
        for source in self.sources:
            for note in waiting_notes(source):
                tell(note)
        parts = exporter.included(takes, reasons)
        version = self.version or exporter.nearest_format(self.sources[0])
        job = exporter.Export(self.sources, parts, version, plain=self.plain, link=self.link)
        job.discarded = [part.record for part in takes if part.record.reason is not None]
        if self.trim_idle:
            tell(f"Cutting off {counted(trim.trim_idle(job), 'idle frame')}.")
        if self.labels:
            add_label_columns(job, tell)
        exporter.write(job, output, tell, progress)
        _tell_of_unscored(output, tell)
        return Written(version, len(parts), sum(len(part.rows) for part in parts), len(takes) - len(parts))


def _told_of(takes: list[list[Episode]], tell: Tell) -> list[list[Episode]]:
    if doubled := [copies for copies in takes if len(copies) > 1]:
        example = " and ".join(f"episode {episode.index} of {episode.dataset.root}" for episode in doubled[0][:2])
        tell(
            f"Found more than one copy of {counted(len(doubled), 'take')}, such as {example}. "
            "Each take counts once, with its latest labels and verdict."
        )
    if disputed := [copies for copies in doubled if len({episode.judged.verdict for episode in copies}) > 1]:
        name = next(episode.id for episode in disputed[0] if episode.judged.reason)
        tell(f"Discarded in one copy and kept in another: {counted(len(disputed), 'take')}, such as {name}.")
    return takes


def _tell_of_unscored(root: Path, tell: Tell) -> None:
    for name in score_files(root):
        with Dataset(root) as dataset:
            if unscored := fit_of_scores(dataset, name, dataset.layout.episodes())[1]:
                tell(f"{name} lacks {unscored} of the frames, which RA-BC gives full weight. Annotate {root} again.")

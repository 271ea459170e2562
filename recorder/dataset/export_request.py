"""What `recorder export` and `merge` are asked for, and the steps that this takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from recorder.dataset import export, trim
from recorder.dataset.label_columns import add_label_columns
from recorder.dataset.reader import Dataset, Episode
from recorder.dataset.scores import fit_of_scores, score_files
from recorder.dataset.shape import Progress, Tell
from recorder.meta.schema import Format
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
    exact_time: bool

    def write(self, output: Path, tell: Tell, progress: Progress) -> Written:
        reasons = export.check_reasons(self.sources, self.include)
        parts = [part for source in self.sources for part in export.choose(source, self.episodes, reasons)]
        version = self.version or export.nearest_format(self.sources[0])
        job = export.Export(self.sources, parts, version, plain=self.plain, link=self.link)
        if self.trim_idle:
            tell(f"Cutting off {counted(trim.trim_idle(job), 'idle frame')}.")
        if self.labels:
            add_label_columns(job)
        if self.exact_time:
            export.with_exact_time(job)
        export.write(job, output, tell, progress)
        _tell_of_unscored(output, tell)
        considered = set(self.episodes or (episode for source in self.sources for episode in source.everything))
        return Written(version, len(parts), sum(len(part.rows) for part in parts), len(considered) - len(parts))


def _tell_of_unscored(root: Path, tell: Tell) -> None:
    for name in score_files(root):
        with Dataset(root) as dataset:
            if unscored := fit_of_scores(dataset, name, dataset.layout.episodes())[1]:
                tell(f"{name} lacks {unscored} of the frames, which RA-BC gives full weight. Annotate {root} again.")

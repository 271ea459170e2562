"""Brings an export's sources to one rate, image size and codec."""

from __future__ import annotations

from collections.abc import Sequence

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export.frame_options import FrameOptions
from recorder.dataset.export.images import ImagePlan
from recorder.dataset.export.rate import RatePlan
from recorder.dataset.read.dataset import Dataset
from recorder.meta.format.schema import Feature
from recorder.text import Tell


class FrameConversion:
    def __init__(self, options: FrameOptions, tell: Tell) -> None:
        self.fps = options.fps
        self._rate, self._images = RatePlan(options.fps, options.any_rate, tell), ImagePlan(options, tell)

    def converted(self, sources: dict[Dataset, dict[str, Feature]]) -> dict[Dataset, dict[str, Feature]]:
        return self._images.converted(self._rate.converted(sources))

    def apply(self, copies: Sequence[EpisodeCopy]) -> None:
        """Call it after `converted`, and after every cut."""
        self._rate.apply(copies)
        self._images.apply(copies)
        for copy in copies:
            if copy.record.raw and (copy.rows.step != 1 or copy.is_reframed):
                copy.record.raw = copy.record.raw.model_copy(update={"is_converted": True})

"""Measures the cameras' lags during a recording, from thumbnails, so that no video is decoded."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from recorder.dataset.check.sync.compare import ComparedRows, Comparer
from recorder.dataset.check.sync.remedy import latency_settings
from recorder.dataset.check.sync.report import Batch, Lag
from recorder.meta.format.arrays import Array
from recorder.writers.template import Template

_SAMPLE_S = 120
_TAKE_S = 30  # from the start of each take


class SessionSync:
    """Samples a run's first takes. Later takes cost nothing."""

    def __init__(self) -> None:
        self._clips: list[ComparedRows] = []
        self._seconds = 0.0
        self._latencies_s: dict[str, float] = {}
        self._comparer: Comparer | None = None
        self._fps = 0.0
        self._measured: Batch | None = None

    @property
    def wanted_s(self) -> float:
        """How much of the next take to keep thumbnails of."""
        return 0 if self._measured else _TAKE_S

    def add(
        self,
        template: Template,
        columns: Mapping[str, Array],
        thumbnails: Mapping[str, Sequence[Array]],
        latencies_s: Mapping[str, float],
    ) -> None:
        """`thumbnails` has the first rows of each camera."""
        length = min(map(len, thumbnails.values()), default=0)
        if self._measured or length <= template.info.fps:
            return
        comparer = Comparer(template.info.features, template.modality, template.info.fps)
        if latencies_s != self._latencies_s:  # the takes so far were left by an earlier run
            self._clips, self._seconds = [], 0
        self._comparer, self._fps, self._latencies_s = comparer, template.info.fps, dict(latencies_s)
        if set(comparer.columns) <= columns.keys():
            thinned = {key: images[: length : comparer.stride] for key, images in thumbnails.items()}
            self._clips.append(comparer.clip(columns, thinned, range(0, length, comparer.stride)))
        self._seconds += length / self._fps
        if self._seconds >= _SAMPLE_S:
            self._measured, self._clips = self._measure(comparer), []

    def warnings(self, root: Path) -> Iterator[tuple[str, str]]:
        """The name and a message for each camera whose lag is surely over half a frame."""
        if self._comparer is None:
            return
        batch = self._measured or self._measure(self._comparer)
        settings = latency_settings([batch], self._comparer.sources)
        for name, found in batch.delays.items():
            lag = Lag.of(found)
            if abs(lag.lag_ms or 0) - (lag.error_ms or 0) > 500 / self._fps:
                yield (
                    name,
                    (
                        f"The images of {name} are {lag.amount} {lag.direction} the state. "
                        + (f"In your profile, {'; '.join(settings)}. " if settings else "")
                        + f"`recorder check {shlex.quote(str(root))} --sync` shows how to repair the recorded takes."
                    ),
                )

    def _measure(self, comparer: Comparer) -> Batch:
        return Batch([], self._latencies_s, comparer.camera_delays(self._clips, comparer.cameras))

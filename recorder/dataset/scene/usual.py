"""What one camera usually sees of a task from one position: at the start, on the way and at the end."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recorder.dataset.scene.change import change_between
from recorder.dataset.scene.envelope import TAIL, Envelope, by_place
from recorder.dataset.scene.marks import MarkedFailures
from recorder.dataset.scene.outlines import UsualOutlines
from recorder.dataset.scene.pictures import TakePictures
from recorder.meta.format.arrays import Array

LEAST_TAKES = 6

_ODD = 0.55  # spreads outside the envelope
_ODD_OUTLINE = 3.3  # standard deviations
_FEW = 9  # the limit is doubled for so many takes, because few takes show little of the usual variety
_NOISY = 3.0  # the limit is at least so many times the median take's distance
_FIRST_TAIL, _REFITS = 0.25, 3
_OWN_WEIGHT = 0.65
_CLUTTER = 3.0
_STAGES, _STAGE_PICTURES, _STAGE_REACH = 12, 32, 0.12


class EndChanges(NamedTuple):
    """Clutter cancels out in the take's own change. The other two tell whether the start or the end is to blame."""

    own: Array  # from the take's start to its end
    start: Array  # from the usual start to the take's start
    end: Array  # from the usual start to the take's end


class UsualScene:
    """Each oddness is above 1 if it deserves a warning."""

    def __init__(self, camera: str, takes: Sequence[TakePictures], failures: Sequence[TakePictures]) -> None:
        self._camera = camera
        self.first_picture = np.median([take.cameras[camera].pictures[0] for take in takes], axis=0).astype(np.uint8)
        self._known: dict[TakePictures, EndChanges] = {}
        self._known = {take: self._changes(take) for take in takes}
        self._successes = [take for take in takes if take.success]
        self._stages: dict[int, tuple[Envelope, float] | None] = {}
        self._marked = MarkedFailures(
            {take.name: take.cameras[camera].change_at(-1) for take in failures},
            *([self._known[take].own for take in each] for each in (takes, self._successes)),
        )
        takes = [take for take in takes if self.like_failure(take)[1] <= 1]
        # Failures may be alike, so the fit begins with the most typical takes, and then admits those near them.
        self._takes = self._successes if failures and len(self._successes) >= LEAST_TAKES else list(takes)
        for refit in range(_REFITS + 1):
            self._fit(TAIL if refit else _FIRST_TAIL)
            apart = {take: _combined(*(each.max() for each in self._outside(take))) for take in takes}
            self._limit = _limit([apart[take] for take in self._takes])
            admitted = [take for take in takes if take.success or apart[take] <= self._limit]
            if len(admitted) < LEAST_TAKES - 1:
                admitted = sorted(takes, key=apart.__getitem__)[: LEAST_TAKES - 1]
            if refit == _REFITS or (refit and admitted == self._takes):
                break
            self._takes = admitted
        self._outlines = UsualOutlines([take.cameras[camera].outlines for take in self._takes])
        apart = {take: self._outlines.outside(take.cameras[camera].outlines) for take in self._takes}
        vouched = (1.2 * value for take, value in apart.items() if take.success)
        self._outline_limit = max([_limit(list(apart.values()), _ODD_OUTLINE), *vouched])

    def ends(self, take: TakePictures) -> tuple[float, float]:
        """The oddness of the take's start, and of its end."""
        own, start, end = (each / self._limit for each in self._outside(take))
        if start.max() > 2 * end.max() and start.max() > 0.7:
            return _combined(own.max(), start.max()), float(np.sqrt(own * end).max())
        return min(float(own.max()), float(start.max())), _combined(own.max(), end.max())

    def outline(self, take: TakePictures) -> float:
        return self._outlines.outside(take.cameras[self._camera].outlines) / self._outline_limit

    def is_backwards(self, take: TakePictures) -> bool:
        """Whether the take is far more usual with its start and its end exchanged."""
        seen, envelope = take.cameras[self._camera], self._envelopes[0]
        if self._outside(take)[1].max() < self._limit / 10:  # it starts as usual
            return False
        backwards = change_between(seen.pictures[-1], seen.pictures[0])
        return 2 * envelope.outside(backwards) < envelope.outside(seen.change_at(-1))

    def is_unchanged(self, take: TakePictures) -> bool:
        usual = np.median([self._known[each].own[0].sum() for each in self._takes])
        return bool(take.cameras[self._camera].change_at(-1)[0].sum() < usual / 2)

    @cached_property
    def shows_outcome(self) -> bool:
        """Whether a take that changed nothing would be odd. A wrist camera may see the same at both ends."""
        return bool(self._envelopes[0].outside(np.zeros_like(self._known[self._takes[0]].own)) > self._limit)

    def like_failure(self, take: TakePictures) -> tuple[str, float]:
        return self._marked.nearest(take.cameras[self._camera].change_at(-1))

    def on_the_way(self, take: TakePictures) -> dict[int, float]:
        """The oddness of each row between the start and the end that can be compared."""
        seen, found = take.cameras[self._camera], {}
        for number, progress in self._advancing(take):
            if (stage := min(int(progress * _STAGES), _STAGES - 1)) not in self._stages:
                self._stages[stage] = self._fit_stage((stage + 0.5) / _STAGES)
            if fitted := self._stages[stage]:
                found[seen.rows[number]] = fitted[0].outside(seen.change_at(number)) / fitted[1]
        return found

    def _changes(self, take: TakePictures) -> EndChanges:
        if take in self._known:
            return self._known[take]
        seen = take.cameras[self._camera]
        start, end = (change_between(self.first_picture, seen.pictures[number]) for number in (0, -1))
        return EndChanges(seen.change_at(-1), start, end)

    def _fit(self, tail: float) -> None:
        usual, vouched = ([self._known[take] for take in takes] for takes in (self._takes, self._successes))
        self._envelopes = [
            Envelope([each[kind] for each in usual], tail, [each[kind] for each in vouched]) for kind in range(3)
        ]

    def _outside(self, take: TakePictures) -> list[Array]:
        """For each of the take's `EndChanges`, by place. What is odd at both ends is new clutter, and not a failure."""
        own, start, end = (each.apart(seen) for each, seen in zip(self._envelopes, self._changes(take), strict=True))
        clutter = np.minimum(start, end)
        return [by_place(own) / (1 + _CLUTTER * by_place(clutter)), by_place(start - clutter), by_place(end - clutter)]

    def _advancing(self, take: TakePictures) -> list[tuple[int, float]]:
        """The number and progress of each picture on the way. In a retry, progress does not tell where the arm is."""
        if (progress := take.progress) is None:
            return []
        reach, last = max(1, len(progress) // 50), len(progress) - 1
        return [
            (number, float(progress[row]))
            for number, row in list(enumerate(take.cameras[self._camera].rows))[1:-1]
            if progress[max(row - reach, 0)] < progress[min(row + reach, last)]
        ]

    @cached_property
    def _way(self) -> list[tuple[TakePictures, int, float]]:
        return [(take, number, progress) for take in self._takes for number, progress in self._advancing(take)]

    def _fit_stage(self, progress: float) -> tuple[Envelope, float] | None:
        near = sorted(self._way, key=lambda each: abs(each[2] - progress))[:_STAGE_PICTURES]
        near = [each for each in near if abs(each[2] - progress) <= _STAGE_REACH]
        if len({take for take, _, _ in near}) < LEAST_TAKES:
            return None
        changes = [take.cameras[self._camera].change_at(number) for take, number, _ in near]
        envelope = Envelope(changes)
        return envelope, _limit([envelope.outside(change) for change in changes])


def _combined(own: float, *others: float) -> float:
    return float(own**_OWN_WEIGHT * max(*others, own / 20) ** (1 - _OWN_WEIGHT))


def _limit(usual: Sequence[float], least: float = _ODD) -> float:
    return max(least * (1 + (_FEW / len(usual)) ** 1.5), _NOISY * float(np.median(usual)))

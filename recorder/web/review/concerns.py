"""Joins all that may be wrong with an episode: damage, warnings, odd images, and what `recorder annotate` found."""

from __future__ import annotations

from dataclasses import dataclass

from recorder.dataset.read.dataset import Episode
from recorder.dataset.scene.compare import Oddity
from recorder.web.review.edits import success_of
from recorder.web.review.quality import QualityResults

# The most quality that is left, on annotate's scale.
_AFTER_WARNING, _AFTER_FAILURE, _AFTER_ODDITY = 0.8, 0.5, 0.3


@dataclass(frozen=True)
class Concerns:
    damage: list[str]
    warnings: list[str]  # with the oddities and annotate's reasons
    oddities: list[Oddity]
    kinds: list[str]  # without times, so that they can be counted
    is_clear: bool
    rank: float  # the worst is lowest

    @property
    def texts(self) -> list[str]:
        return [*self.damage, *self.warnings]


def concerns_of(episode: Episode, quality: QualityResults) -> Concerns:
    success, auto = success_of(episode), episode.labels.auto
    damage, measured = quality.damage.get(episode.id, []), quality.warnings.get(episode.id, [])
    oddities = [each for each in quality.oddities.get(episode.id, []) if not (success and each.is_failure)]
    reasons = [reason for reason in (auto.reasons if auto else []) if reason not in quality.of_all]
    unsaid = [each for each in oddities if not any(reason.startswith(each.what) for reason in reasons)]
    warnings = list(dict.fromkeys([*(each.reason(episode.dataset.fps) for each in unsaid), *reasons, *measured]))
    ranks = [auto.quality if auto else 1, _AFTER_WARNING ** len(measured), _AFTER_FAILURE if success is False else 1]
    rank = -1 if damage else min(*ranks, *(_AFTER_ODDITY / each.oddness for each in oddities))
    kinds = list(dict.fromkeys([*damage, *(each.what for each in oddities), *measured]))
    return Concerns(damage, warnings, oddities, kinds, not (damage or warnings or success is False), rank)

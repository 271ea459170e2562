"""Success rates and takes an hour."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import NormalDist, median
from typing import Any

from recorder.dataset.query.fields import folder_of
from recorder.dataset.query.outcomes import outcome_of
from recorder.dataset.read.dataset import Episode

BREAK_S = 600  # a longer pause between two takes is not working time
_Z = NormalDist().inv_cdf(0.975)


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% score interval."""
    centre = successes + _Z**2 / 2
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    low, high = ((centre + sign * half) / (trials + _Z**2) for sign in (-1, 1))
    return low if successes else 0.0, high if successes < trials else 1.0


def success_of(episodes: Iterable[Episode]) -> dict[str, Any]:
    """The rate among the takes that have an outcome, kept or not. `unmarked` counts the kept takes that have none.

    There is no rate if only failures were marked and other takes were kept: those may well be the successes.
    """
    counts = Counter(outcome_of(episode) or episode.verdict for episode in _one_for_each_take(episodes))
    successes, failures, unmarked = counts["success"], counts["failure"], counts["kept"]
    has_rate = bool(successes or (failures and not unmarked))
    return {
        "successes": successes,
        "failures": failures,
        "unmarked": unmarked,
        "success_rate": successes / (successes + failures) if has_rate else None,
        "success_interval": list(wilson_interval(successes, successes + failures)) if has_rate else None,
    }


def _one_for_each_take(episodes: Iterable[Episode]) -> list[Episode]:
    """A take counts by its last part, and by the piece that has its outcome. Other pieces of a success have none."""
    found: dict[object, Episode] = {}
    for episode in episodes:
        record, outcome = episode.record, outcome_of(episode)
        take = record.take if record.is_piece else episode
        if outcome == "success" or not (record.goes_on or (take in found and outcome_of(found[take]))):
            found[take] = episode
    return list(found.values())


def working_seconds(episodes: Sequence[Episode]) -> dict[Episode, float]:
    """Each dated take's length plus the reset after it. The last take before a break gets the usual reset.

    Pass every take, not only the chosen ones. Otherwise the others would count as resets.
    """
    stations = defaultdict(list)
    for episode in episodes:
        if at := episode.record.recorded_at:
            station = folder_of(episode), episode.collection.robot_id, episode.collection.operator
            stations[station].append((at.timestamp(), episode))
    found: dict[Episode, float] = {}
    for takes in stations.values():
        takes.sort(key=lambda pair: pair[0])
        pauses = {
            episode: max(0, following - start - episode.seconds) for (start, episode), (following, _) in pairwise(takes)
        }
        resets = {episode: pause for episode, pause in pauses.items() if pause <= BREAK_S}
        if resets:  # the pace of a lone take is unknown
            usual = median(resets.values())
            found |= {episode: episode.seconds + resets.get(episode, usual) for _, episode in takes}
    return found

"""Chooses the takes of an export or merge: each once, with its latest verdict and labels."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export.duplicates import apply_discards, as_episode, group_duplicates, merge_duplicates
from recorder.dataset.export.split_takes import without_overlaps
from recorder.dataset.query.choice import matching
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import InputError
from recorder.text import Tell, counted


def chosen_takes(
    sources: Sequence[Dataset], episodes: Sequence[Episode] | None, where: str | None, raw: bool, tell: Tell
) -> list[EpisodeCopy]:
    """Of `episodes`, or else of all, the takes that meet the condition. Discarded ones are among them."""
    if episodes is None:
        _tell_of_duplicates(groups := group_duplicates(sources), tell)
        takes = [merge_duplicates(group) for group in groups]
        if raw:
            _tell_of_unfitting_raw(groups, takes, tell)
        if gone := apply_discards(takes, sources):
            tell(f"Another source has discarded {counted(gone, 'take')} since, and no longer holds a copy.")
        takes = without_overlaps(takes, sources, tell)
    else:
        takes = [EpisodeCopy.of(episode.judged) for episode in dict.fromkeys(episodes)]
    if where is None:
        return takes
    others = [] if episodes is None else sources[0].everything
    if not (chosen := list(compress(takes, matching([as_episode(take) for take in takes], where, tell, others)))):
        raise InputError(f"None of the {counted(len(takes), 'take')} meets the condition: {where}")
    return chosen


def _tell_of_duplicates(takes: list[list[Episode]], tell: Tell) -> None:
    if doubled := [group for group in takes if len(group) > 1]:
        example = " and ".join(f"episode {episode.index} of {episode.dataset.root}" for episode in doubled[0][:2])
        tell(
            f"Found more than one copy of {counted(len(doubled), 'take')}, such as {example}. "
            "Each take counts once, with its latest labels and verdict."
        )
    if disputed := [group for group in doubled if len({episode.judged.verdict for episode in group}) > 1]:
        name = next(episode.id for episode in disputed[0] if episode.judged.reason)
        tell(
            f"Discarded in one copy and kept in another: {counted(len(disputed), 'take')}, such as {name}. "
            "A discard stands, unless the take was restored later."
        )


def _tell_of_unfitting_raw(groups: list[list[Episode]], takes: list[EpisodeCopy], tell: Tell) -> None:
    lacking = [group for group, take in zip(groups, takes, strict=True) if len(group) > 1 and not take.raw_from.raw]
    if files := [file for group in lacking for file in [e.raw for e in group if e.raw][:1]]:
        tell(f"Leaving out {counted(len(files), 'raw file')}, such as {files[0]}: a changed copy of the take is used.")

"""The one function behind every `--where`."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import InputError
from recorder.text import Tell, counted


def matching(
    episodes: Sequence[Episode], where: str | None, tell: Tell, also: Sequence[Episode] = (), strict: bool = True
) -> list[bool]:
    """For each episode, whether it meets the condition. Pass episodes that are `judged`.

    A name or a value that none of `episodes` and `also` has is a typo. Without `strict`, it is only told of.
    """
    if where is None:
        return [True] * len(episodes)
    if not isinstance(where, str):
        raise InputError(f"`where` must be text, such as \"operator = 'ana'\", not {where!r:.60}.")
    from recorder.dataset.query.where import WhereParser  # sqlglot takes 0.1 s to import

    ids = {episode.id for episode in episodes}
    known = [*episodes, *(episode for episode in also if episode.id not in ids or not episode.record.has_own_id)]
    parser = WhereParser(known, tell, _refuse if strict and known else tell)
    condition = parser.parse(where)
    if "warnings" in parser.named and (count := sum(not (e.record.measures or e.record.warnings) for e in episodes)):
        tell(f"No warnings are stored for {counted(count, 'take')}, which may have some: see `recorder check`.")
    return [condition.holds(lambda field, episode=episode: field.values(episode)) for episode in episodes]  # type: ignore[misc]


def episodes_where(datasets: Sequence[Dataset], where: str | None, tell: Tell) -> list[Episode]:
    """The matching episodes of these datasets, kept or discarded."""
    everything = [episode for dataset in datasets for episode in dataset.everything]
    fits = matching([episode.judged for episode in everything], where, tell)
    return [episode for episode, is_chosen in zip(everything, fits, strict=True) if is_chosen]


def select_episodes(dataset: Dataset | str | os.PathLike[str], where: str, *, discarded: bool = False) -> list[Episode]:
    """The kept episodes that meet the condition, and with `discarded` the others too. See docs/querying.md."""
    opened = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
    found = episodes_where([opened], where, logging.getLogger("recorder").warning)
    return [episode for episode in found if discarded or episode.judged.reason is None]


def _refuse(why: str) -> None:
    raise InputError(why)

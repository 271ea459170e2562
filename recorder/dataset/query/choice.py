"""The one function behind every `--where`."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Sequence

from recorder.dataset.quality.episodes import with_warnings
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import InputError
from recorder.text import Tell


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

    episodes = prepared_for(episodes, [where], tell)
    ids = {episode.id for episode in episodes}
    known = [*episodes, *(episode for episode in also if episode.id not in ids or not episode.record.has_own_id)]
    parser = WhereParser(known, tell, _refuse if strict and known else tell)
    condition = parser.parse(where)
    return [condition.holds(lambda field, episode=episode: field.values(episode)) for episode in episodes]  # type: ignore[misc]


def prepared_for(episodes: Sequence[Episode], typed: Iterable[str], tell: Tell) -> Sequence[Episode]:
    """Finds the warnings that are not stored, if a condition or a field's name asks for them. That decodes images."""
    unquoted = (re.sub(r"'[^']*'", "", text) for text in typed)
    is_asked = any(re.search(r"(?i)\bwarnings?\b", text) for text in unquoted)
    return with_warnings(episodes, tell) if is_asked else episodes


def episodes_where(datasets: Sequence[Dataset], where: str | None, tell: Tell) -> list[Episode]:
    """The matching episodes of these datasets, kept or discarded."""
    everything = [episode for dataset in datasets for episode in dataset.everything]
    fits = matching([episode.judged for episode in everything], where, tell)
    return [episode for episode, is_chosen in zip(everything, fits, strict=True) if is_chosen]


def select_episodes(dataset: Dataset | str | os.PathLike[str], where: str, *, discarded: bool = False) -> list[Episode]:
    """Returns the kept episodes that meet a condition. With `discarded`, it searches discarded episodes too.

    See docs/reference/queries.md.
    """
    opened = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
    found = episodes_where([opened], where, logging.getLogger("recorder").warning)
    return [episode for episode in found if discarded or episode.judged.reason is None]


def _refuse(why: str) -> None:
    raise InputError(why)

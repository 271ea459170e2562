"""Chooses a task's subtask names: from `--subtasks`, from the last run that had it, or from a person's marks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from recorder.dataset.read.dataset import Episode
from recorder.meta.labels import Span


def numbered(count: int) -> list[str]:
    return [f"subtask {number + 1}" for number in range(count)]


def names_of(spans: Sequence[Span]) -> list[str]:
    return [span.name for span in spans]


def asked_names(episodes: Iterable[Episode]) -> list[str]:
    """The `--subtasks` that most of these episodes were last annotated with."""
    return _commonest(episode.labels.auto.asked for episode in episodes if episode.labels.auto)


def names_in_use(asked: Sequence[str], marks: Mapping[Episode, Sequence[Span]]) -> list[str]:
    """Names that a person has marked since the last `--subtasks` replace that option's names.

    One episode is enough to rename subtasks. To add or remove one takes two, as one episode may just be unusual.
    """
    whole = {episode: names_of(spans) for episode, spans in marks.items() if _are_subtasks(spans, len(episode))}
    autos = [episode.labels.auto for episode in marks if episode.labels.auto]
    if not asked:
        earlier, counts = [names_of(auto.subtasks) for auto in autos], Counter(map(tuple, whole.values()))
        count = len(_commonest(earlier))
        lone = {names for names, n in counts.items() if n == 1 and len(names) != count and _has_numbered(names)}
        marked = _commonest(names for names in whole.values() if tuple(names) not in lone)
        # Partly numbered names came from a mark, and end with it.
        return marked or _commonest(names for names in earlier if not _has_numbered(names))
    since = Counter(
        tuple(names)
        for episode, names in whole.items()
        if names == asked or (episode.labels.auto and names != episode.labels.auto.overruled)
    )
    named = {names: n for names, n in since.items() if not _has_numbered(names)}
    rivals = {names: n for names, n in named.items() if len(names) == len(asked) or n > 1}
    return list(max(rivals, key=lambda names: (rivals[names], list(names) != asked), default=asked))


def _has_numbered(names: Sequence[str]) -> bool:
    return not {*names}.isdisjoint(numbered(len(names)))


def _commonest(sequences: Iterable[Sequence[str]]) -> list[str]:
    counts = Counter(tuple(names) for names in sequences if names)
    return list(max(counts, key=lambda names: (counts[names], len(names)), default=()))


def _are_subtasks(spans: Sequence[Span], length: int) -> bool:
    """Whether the marks split the task into subtasks. A single short mark only notes an event."""
    return len(spans) > 1 and sum(span.end - span.start for span in spans) > length / 2

"""Says which episodes got no subtasks, because the names do not fit them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from recorder.dataset.read.dataset import Dataset
from recorder.text import counted

_MOST_KINDS, _MOST_NUMBERS = 5, 8


def misfit_lines(dataset: Dataset) -> Iterator[str]:
    found: dict[str, list[str]] = defaultdict(list)
    for episode in dataset.kept:
        if (auto := episode.labels.auto) and auto.misfit and not episode.labels.subtasks:
            found[auto.misfit].append(str(episode.index))
    if found:
        yield f"The names do not fit {counted(sum(map(len, found.values())), 'episode')}, so those have no subtasks:"
        for misfit, numbers in sorted(found.items(), key=lambda each: -len(each[1]))[:_MOST_KINDS]:
            more = f" and {len(numbers) - _MOST_NUMBERS} more" * (len(numbers) > _MOST_NUMBERS)
            yield f"  {', '.join(numbers[:_MOST_NUMBERS])}{more}: {misfit}"
        yield "Give other --subtasks, or mark them in `recorder review`. For a whole task, one episode is enough."

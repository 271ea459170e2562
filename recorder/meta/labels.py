"""An episode's labels. The ledger keeps them, and they follow the episode through every edit."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt


class Span(BaseModel):
    """Rows of an episode. `end` is exclusive."""

    start: NonNegativeInt
    end: NonNegativeInt
    name: str = ""


def spans_within(spans: Iterable[Span], rows: Sequence[int]) -> list[Span]:
    """Clips the spans to these rising rows, sorts them, and counts by places among the rows."""
    cut = ((bisect_left(rows, span.start), bisect_left(rows, span.end), span.name) for span in spans)
    return [Span(start=a, end=b, name=name) for a, b, name in sorted(cut) if a < b]


class Automatic(BaseModel):
    """What `recorder annotate` found. Each run replaces it."""

    subtasks: list[Span] = []
    misfit: str = ""  # if the subtasks' names do not fit the episode: what it has instead
    asked: list[str] = []  # the last `--subtasks`
    overruled: list[str] = []  # the names that were marked then. Only names marked later carry to other episodes
    idle: list[Span] = []  # at the start and at the end
    quality: float  # from 0 to 1; episodes are ranked by it
    reasons: list[str] = []  # why the quality is below 1


class Labels(BaseModel):
    """People set every label except `auto`."""

    model_config = ConfigDict(extra="allow")

    success: bool | None = None
    subtasks: list[Span] = Field(default_factory=list)
    interventions: list[Span] = Field(default_factory=list)
    note: str = ""
    auto: Automatic | None = None

    @property
    def subtasks_in_force(self) -> list[Span]:
        return self.subtasks or (self.auto.subtasks if self.auto else [])

    def within(self, rows: Sequence[int]) -> Labels:
        """The labels of the episode after it is cut down to these rows."""
        return self._with_spans(lambda spans: spans_within(spans, rows))

    def renumbered(self, starts: Sequence[int]) -> Labels:
        """The labels after the rows are made again. `starts` has each old row's first new row, then the new length."""

        def new_row(row: int) -> int:
            return starts[min(row, len(starts) - 1)]

        def moved(spans: list[Span]) -> list[Span]:
            new = (Span(start=new_row(span.start), end=new_row(span.end), name=span.name) for span in spans)
            return [span for span in new if span.start < span.end]

        return self._with_spans(moved)

    def _with_spans(self, change: Callable[[list[Span]], list[Span]]) -> Labels:
        new = self.model_copy(deep=True)
        new.subtasks, new.interventions = change(new.subtasks), change(new.interventions)
        if new.auto:
            new.auto.subtasks, new.auto.idle = change(new.auto.subtasks), change(new.auto.idle)
        return new

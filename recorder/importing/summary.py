"""What an import did with each recording."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pydantic import BaseModel, Field

from recorder.meta.ledger.records import Record
from recorder.text import counted, minutes_seconds

_MOST_NOTES = 20


class ImportedTake(BaseModel):
    recording: str
    start_s: float | None  # of a cut
    take: str
    episode_index: int
    frames: int
    reason: str | None
    why: str | None
    warnings: list[str]

    @property
    def name(self) -> str:
        return self.recording + ("" if self.start_s is None else f" from {self.start_s:.1f} s")


class ImportSummary(BaseModel):
    output: str
    fps: int = Field(exclude=True)
    takes: list[ImportedTake] = []
    already: int = 0  # recordings that the dataset had
    refused: dict[str, str] = {}
    notes: list[str] = []

    def refuse(self, name: str, why: str) -> None:
        self.refused[name] = why

    def note(self, name: str, notes: Sequence[str], remarks: Sequence[str]) -> None:
        self.notes += [f"{name}: {note}." for note in notes]
        self.notes += [remark for remark in dict.fromkeys(remarks) if remark not in self.notes]

    def add(self, name: str, record: Record, why: str | None, notes: Sequence[str]) -> None:
        span = record.imported and record.imported.span_ns
        take = ImportedTake(
            recording=name,
            start_s=span[0] / 1e9 if span else None,
            take=record.id,
            episode_index=record.episode_index,
            frames=record.length,
            reason=record.reason,
            why=why,
            warnings=[text.rstrip(".") for text in (*notes, *record.problems_and_warnings)],
        )
        self.takes.append(take)

    def lines(self) -> Iterator[str]:
        kept = [take for take in self.takes if take.reason is None]
        aside = [take for take in self.takes if take.reason is not None]
        warned = (f"Episode {take.episode_index} ({take.name}): {text}." for take in kept for text in take.warnings)
        notes = [*self.notes, *warned]
        yield from notes[:_MOST_NOTES]
        if len(notes) > _MOST_NOTES:
            yield f"There are {len(notes) - _MOST_NOTES} more remarks. `recorder check` lists those about episodes."
        for take in aside:
            yield f"Set aside {take.name}, as {take.reason}{f': {take.why}' if take.why else ''}."
        by_cause = defaultdict[str, list[str]](list)
        for name, why in self.refused.items():
            by_cause[why].append(name)
        for why, names in by_cause.items():
            yield f"Refused {', '.join(names)}: {why}"
        frames = sum(take.frames for take in kept)
        amount = f", {frames} frames ({minutes_seconds(frames / self.fps)})," if kept else ""
        sentences = [f"Imported {counted(len(kept), 'episode')}{amount} into {self.output}."]
        sentences += [f"It had {counted(self.already, 'recording')} already."] if self.already else []
        sentences += [f"Set aside {counted(len(aside), 'take')}, which `recorder review` shows."] if aside else []
        sentences += [f"Refused {counted(len(self.refused), 'recording')}."] if self.refused else []
        yield " ".join(sentences)

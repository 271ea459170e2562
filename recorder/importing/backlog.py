"""The recordings that an import was given, and what most of them are like."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from recorder.errors import InputError
from recorder.importing.cut_list import read_cuts
from recorder.importing.identity import content_digest, state_digest
from recorder.importing.job import ListedRecording, refusal_for
from recorder.importing.opening import RecordingOpening
from recorder.meta.profile.profile import Profile
from recorder.plugins import RECORDINGS
from recorder.sources.recordings.base import Recording
from recorder.sources.recordings.search import find_recordings

T = TypeVar("T")
_MOST_COMPARED = 9
_WHOLE = 2  # what a recording without damage counts for
_MOST_NAMED = 5


class Backlog:
    def __init__(
        self, paths: Sequence[Path], cut_by: str | None = None, cut_at: str | None = None, rate_hz: int | None = None
    ) -> None:
        self._paths, self._cut_by = set(paths), cut_by
        self.recordings = {_name(each.path, each.part): each for each in find_recordings(paths, rate_hz)}
        if not self.recordings:
            raise InputError(f"{paths[0]} holds no demonstrations.")
        self._times, self.has_times = None, cut_at is not None
        if cut_at is not None:
            self._times = read_cuts(cut_at, {name: str(Path(name).absolute()) for name in self.recordings})

    def lacks_times(self, name: str) -> bool:
        return self._times is not None and name not in self._times

    def state(self, name: str) -> str:
        return state_digest(self.recordings[name], (self._cut_by, self._times and self._times.get(name)))

    def listed(self, name: str) -> ListedRecording:
        recording = self.recordings[name]
        typed = next(filter(self._paths.__contains__, (recording.path, *recording.path.parents)))
        return ListedRecording(
            format=next(each for each in RECORDINGS.names() if RECORDINGS.load(each, Recording) is type(recording)),
            path=recording.path.absolute(),
            part=recording.part,
            rate_hz=recording.rate_hz,
            # The folders above the typed one may name a person, and the ledger is shared with the dataset.
            file=_name(typed.resolve().name / recording.path.relative_to(typed)),
            state=self.state(name),
            times=(self._times and self._times[name]) or None,
            content=content_digest(recording) if recording.part else None,
        )

    def usual_opening(self, profile: Profile) -> RecordingOpening:
        return self.usual(lambda each: RecordingOpening(each, profile), lambda opening: repr(opening.shapes()))

    def usual(self, read: Callable[[Recording], T], kind_of: Callable[[T], Hashable]) -> T:
        """Reads recordings until one kind leads by two. Raises if none can be read."""
        counts, firsts, refusals = Counter[Hashable](), dict[Hashable, tuple[bool, T]](), []
        for name in self._spread():
            try:
                with (recording := self.recordings[name]).held_open():
                    kind = kind_of(value := read(recording))
            except Exception as error:  # as in a worker, which will name this recording
                refusals.append(f"Cannot import {name}: {refusal_for(error)}")
                continue
            counts[kind] += 1 if recording.damage else _WHOLE
            if kind not in firsts or (firsts[kind][0] and not recording.damage):
                firsts[kind] = bool(recording.damage), value
            most, second, *_ = *sorted(counts.values(), reverse=True), 0
            if most - second >= 2 * _WHOLE or counts.total() >= _MOST_COMPARED * _WHOLE:
                break
        if not counts:
            more = [f"The {len(refusals) - _MOST_NAMED} others cannot be imported either."]
            raise InputError("\n".join(refusals[:_MOST_NAMED] + (more if len(refusals) > _MOST_NAMED else [])))
        return firsts[counts.most_common(1)[0][0]][1]

    def _spread(self) -> Iterator[str]:
        """The first, the middle one, the quarters and so on, since the odd ones are often neighbours."""
        names = list(self.recordings)
        bits = (len(names) - 1).bit_length()
        return (names[n] for n in sorted(range(len(names)), key=lambda n: f"{n:0{bits}b}"[::-1]))


def _name(path: Path, part: str = "") -> str:
    return path_text(path) + (f"/{part}" if part else "")


def path_text(path: Path) -> str:
    """Bytes that are not UTF-8 are spelled out, so that two such names stay two."""
    return bytes(path).decode(errors="backslashreplace")

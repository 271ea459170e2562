"""Finds each episode's frames, even if the list is wrong.

A frame does not name its episode. But writers put each episode straight after the previous one, or at the start of
the next file. So if the episodes' lengths fill the videos exactly and in order, that shows where each episode is.
Only the ledger's signatures tell apart episodes of equal length.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.findings import TRAINERS
from recorder.dataset.check.reading.readings import Readings
from recorder.dataset.compose.splits import runs
from recorder.media.frame_times import FrameTimes
from recorder.meta.format.layouts.base import Clip
from recorder.meta.ledger.content import clip_signature, signature


def follow_ledger(readings: Readings, key: str) -> bool:
    """Points each episode with a missing or swapped video to the video in its record. True if any episode changed."""
    checked = readings.checked
    root, fps = checked.root, checked.fps
    stored = {
        n: record.content for n, record in checked.ledger.items() if record.content and key in record.content.videos
    }
    owners = {content.videos[key]: number for number, content in stored.items()}
    uses, files, has_moved = Counter(content.videos[key] for content in stored.values()), None, False
    for index in sorted(stored.keys() & checked.runs.keys() - checked.unlisted):
        entry, own = checked.entries[index], stored[index].videos[key]
        clip = entry.videos[key]
        now = clip_signature(clip.path, clip, fps, lambda path: readings.signature(Path(path)))
        if (
            now == own
            or uses[own] > 1
            or (now and now not in owners)
            or signature(root / entry.data) != stored[index].data
        ):
            continue
        files = files or {signature(root / path): path for path in checked.layout.video_files(key)}
        name, _, first = own.partition("@")
        if name in files and first.isdecimal():
            found = Clip(files[name], int(first) / fps, (int(first) + entry.length) / fps)
            checked.correct_clip(index, key, found, f"puts its video in {clip.path}, but it is in {found}")
            has_moved = True
        elif now:
            checked.mark_lost("frames", f"has the video of episode {owners[now]}", clip.path, index)
    return has_moved


class FrameRange(NamedTuple):
    path: Path
    start: int
    end: int

    def overlaps(self, other: FrameRange) -> bool:
        return self.path == other.path and self.start < other.end and other.start < self.end


class ClipLocator:
    """Searches the videos of one camera. A "claim" is the range of frames that the list gives an episode."""

    def __init__(self, checked: CheckedDataset, key: str, times: Callable[[Path], FrameTimes]) -> None:
        self._checked, self._key, self._times = checked, key, times
        self._lengths = {index: entry.length for index, entry in sorted(checked.entries.items())}
        self._clips = {n: checked.entries[n].videos[key] for n in self._lengths if n not in checked.unlisted}
        self._files = checked.layout.video_files(key)

    def find(self, rows_moved: bool, may_search: bool) -> None:
        """Corrects `checked.entries`. An unlisted episode whose frames are not found gets no clip."""
        if not self._lengths or (not rows_moved and not self._checked.unlisted and self._is_as_written()):
            return
        missing = {clip.path for clip in self._clips.values() if self._files and clip.path < self._files[-1]}
        self._files = sorted({*self._files, *missing})  # or the episodes after a lost file would move up
        self._claims = {number: self._claim(number) for number in self._clips}
        self._fitting: dict[Path, dict[int, FrameRange]] = defaultdict(dict)
        for number, span in self._claims.items():
            if 0 < span.end - span.start == self._lengths[number] and span.end <= self._frame_count(span.path):
                self._fitting[span.path][number] = span
        placed, lost = self._placed(rows_moved, may_search), self._checked.lost
        for number in self._lengths:
            if number in placed:
                self._correct(number, placed[number])
            elif (claim := self._claims.get(number)) and number in self._fitting[claim.path] and number not in lost:
                others = self._rivals(number) or [n for n, span in placed.items() if span.overlaps(claim)]
                whose = f"episode {min(others)}" if others else "an episode that is not its neighbour"
                message = f"is listed for it with the frames of {whose}, and its own cannot be found"
                self._checked.mark_lost("shared", message, claim.path, number)

    def _is_as_written(self) -> bool:
        """Whether the clips follow each other without gaps. Opens only the files that episodes share."""
        fps, files, path, end_s, frames = self._checked.fps, iter(self._files), None, 0.0, 0
        for number, clip in self._clips.items():
            if clip.path != path:
                path, end_s, frames = next(files, None), 0.0, 0
            errors = clip.start_s - end_s, clip.end_s - clip.start_s - self._lengths[number] / fps
            if clip.path != path or max(map(abs, errors)) * fps >= 0.5:
                return False
            frames += self._lengths[number]
            if end_s and self._times(clip.path).number_at(clip.end_s) != frames:
                return False
            end_s = clip.end_s
        return True

    def _frame_count(self, path: Path) -> int:
        return len(self._times(path))

    def _claim(self, number: int) -> FrameRange:
        clip = self._clips[number]
        times = self._times(clip.path)
        start, end = times.number_at(clip.start_s), times.number_at(clip.end_s)
        return FrameRange(clip.path, start, end if 0 < end <= len(times) else start + self._lengths[number])

    def _rivals(self, number: int) -> list[int]:
        claim = self._claims[number]
        return [n for n, span in self._fitting[claim.path].items() if n != number and span.overlaps(claim)]

    def _placed(self, rows_moved: bool, may_search: bool) -> dict[int, FrameRange]:
        claims = {n: span for spans in self._fitting.values() for n, span in spans.items()}
        edges = {(span.path, span.start) for span in self._claims.values()}
        edges |= {(path, self._frame_count(path)) for path in self._files}
        placed = {n: s for n, s in claims.items() if (s.path, s.end) in edges and not self._rivals(n)}
        if may_search:
            # A list may order the episodes freely. But if it has an error anywhere, trust the usual order over it.
            unplaced = (span for number, span in self._claims.items() if number not in placed)
            has_errors = rows_moved or any(self._frame_count(span.path) for span in unplaced)
            covered = sum(span.end - span.start for span in placed.values()) == sum(map(self._frame_count, self._files))
            everything = range(len(self._lengths))
            whole = self._filled(everything, [*self._between(None, None)]) if max(self._lengths) in everything else {}
            if (has_errors or not covered) and self._is_exact(whole, everything, None, None):
                return whole
            claims = {n: span for n, span in claims.items() if not has_errors or self._is_in_order(n)}
            placed = {n: span for n, span in placed.items() if n in claims}
        for run in runs(self._lengths.keys() - placed.keys()) if may_search else ():
            found = self._found_in_gap(run, placed.get(run[0] - 1), placed.get(run[-1] + 1))
            placed |= {n: span for n, span in found.items() if not any(map(span.overlaps, placed.values()))}
        for number in sorted(claims.keys() - placed.keys()):
            is_likeliest = all(self._neighbours(number) > self._neighbours(rival) for rival in self._rivals(number))
            if is_likeliest and not any(map(claims[number].overlaps, placed.values())):
                placed[number] = claims[number]
        return placed

    def _is_in_order(self, number: int) -> bool:
        """Whether the episode's claim touches a neighbour's, or lies between the neighbours and skips no frames."""
        if self._neighbours(number):
            return True
        before, own = self._claims.get(number - 1), self._claims[number]
        skips = (before or not number) and any(gap.start < gap.end for gap in self._between(before, own))
        spans = [self._claims[n][:2] for n in (number - 1, number, number + 1) if n in self._claims]
        return not skips and all(a < b for a, b in pairwise(spans))

    def _found_in_gap(self, run: range, before: FrameRange | None, after: FrameRange | None) -> dict[int, FrameRange]:
        """Places a run of consecutive episodes in the frames between `before` and `after`."""
        is_last = run[-1] == max(self._lengths)
        if (before is None and run[0]) or (after is None and not is_last):
            return {}
        gaps = list(self._between(before, after))
        found = self._filled(run, gaps)
        if self._is_exact(found, run, before, after):
            return found
        if len(found) == len(run) and not is_last:  # there are spare frames, and nothing shows which
            return {}
        # Stop at the first missing file. A crash may have left more frames after the last episode.
        paths = [before and before.path, *(gap.path for gap in gaps)]
        unbroken = next((n for n, pair in enumerate(pairwise(paths)) if not _is_same_or_next(*pair)), len(gaps))
        return self._filled(run, gaps[:unbroken], open_end=is_last)

    def _between(self, before: FrameRange | None, after: FrameRange | None) -> Iterator[FrameRange]:
        """The frames between two ranges, file by file. An unreadable file gives an empty range, which nothing fills."""
        for path in self._files:
            if (before is None or before.path <= path) and (after is None or path <= after.path):
                start = before.end if before and before.path == path else 0
                end = after.start if after and after.path == path else self._frame_count(path)
                if start < end or not self._frame_count(path):
                    yield FrameRange(path, start, end)

    def _filled(
        self, numbers: Sequence[int], gaps: Sequence[FrameRange], open_end: bool = False
    ) -> dict[int, FrameRange]:
        """Places these episodes in order, and stops at the first gap that they do not fill exactly."""
        found: dict[int, FrameRange] = {}
        for path, start, end in gaps:
            spans = {}
            for number in numbers[len(found) :]:
                if start >= end:
                    break
                spans[number] = FrameRange(path, start, start := start + self._lengths[number])
            as_listed = all(self._claims[n][::2] == span[::2] for n, span in spans.items() if n in self._claims)
            if not spans or not (start == end or (start < end and open_end and as_listed)):
                break
            found |= spans
        return found

    def _is_exact(
        self, found: dict[int, FrameRange], numbers: Sequence[int], before: FrameRange | None, after: FrameRange | None
    ) -> bool:
        files = {span.path for span in found.values()}
        return len(found) == len(numbers) and files == {gap.path for gap in self._between(before, after)}

    def _neighbours(self, number: int) -> int:
        """How many of the two neighbouring episodes' claims touch this episode's claim."""
        own, before, after = (self._claims.get(number + step) for step in (0, -1, 1))
        return sum(self._follows(a, b) for a, b in ((before, own), (own, after)) if b and (a or not number))

    def _follows(self, before: FrameRange | None, span: FrameRange) -> bool:
        if before and before.path == span.path:
            return before.end == span.start
        return not span.start and _is_same_or_next(before and before.path, span.path)

    def _correct(self, number: int, span: FrameRange) -> None:
        checked, times, listed = self._checked, self._times(span.path), self._clips.get(number)
        clip = Clip(span.path, times.seconds_at(span.start), times.seconds_at(span.end))
        if listed is None:
            checked.set_clip(number, self._key, clip)
            return
        is_there = listed.path == clip.path and abs(listed.start_s - clip.start_s) * checked.fps < 0.5
        if not is_there or times.number_at(listed.end_s) != span.end:
            message = f"puts its video in {listed}, but it is in {clip}"
            checked.correct_clip(number, self._key, clip, message, blocks=() if is_there else TRAINERS)


def _is_same_or_next(before: Path | None, path: Path | None) -> bool:
    last, number = (int("".join(re.findall(r"\d+$", each.stem)) or 0) if each else -1 for each in (before, path))
    return before == path or number == (last + 1 if before is None or (path and before.parent == path.parent) else 0)

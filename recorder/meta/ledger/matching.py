"""Matches the ledger's records to episodes by content. A doubtful record stays unmatched."""

from __future__ import annotations

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recorder.meta.format.layouts.base import Entry, Layout
from recorder.meta.format.schema import CAPTURE_PREFIX
from recorder.meta.format.stats import Histogram
from recorder.meta.ledger.content import Content, read_columns, read_contents, signature, video_signatures
from recorder.meta.ledger.records import Record, read_unmatched

_FEWEST_SHARED_ROWS = 2
_START_SLACK_S = 1.0  # between the key that began a take and its first row


class Matching:
    """Episodes are named by their position in `entries`, and records by their number in the ledger."""

    def __init__(self, layout: Layout, entries: Sequence[Entry], ledger: Mapping[int, Record]) -> None:
        self._layout, self._entries, self._ledger = layout, entries, ledger
        self._todo, self.unmatched = dict(enumerate(entries)), dict(ledger)
        self._signature = lru_cache(64)(signature)  # neighbours may share their files
        self.records: dict[int, Record] = {}
        self.contents: dict[int, Content] = {}  # only for the episodes that had to be read
        self._contradicted: set[int] = set()  # records that do not belong to the episode with their number
        for position, entry in enumerate(entries):
            if (record := self.unmatched.get(entry.index)) and self._is_untouched(entry, record):
                self._accept(position, entry.index)
        if self._todo and any(record.content for record in self.unmatched.values()):
            self._match_by_content()
        if self._todo and self.unmatched:
            self._match_by_capture_time()
        if self._todo and any(not record.content for record in self.unmatched.values()):
            self._match_by_brightness()
        if self._todo and self.unmatched:
            self._match_by_position()
        if self._todo and (earlier := read_unmatched(layout.root)):
            self._match_set_aside(earlier)

    def _is_untouched(self, entry: Entry, record: Record) -> bool:
        content, layout = record.content, self._layout
        if not content or not content.data or record.length != entry.length:
            return False
        same_rows = self._signature(f"{layout.root}/{entry.data}") == content.data
        return same_rows and bool(content.rows or video_signatures(layout, entry, self._signature) == content.videos)

    def _accept(self, position: int, number: int) -> None:
        self.records[position] = self.unmatched.pop(number)
        del self._todo[position]

    def _read_todo(self) -> None:
        unread = [position for position in self._todo if position not in self.contents]
        self.contents |= zip(unread, read_contents(self._layout, [self._todo[n] for n in unread]), strict=True)

    def _match_by_content(self) -> None:
        """Rows alone, or videos alone, identify a take only if no other take has the same."""
        self._read_todo()
        known = {(_rows(each), _videos(each)) for each in (record.content for record in self._ledger.values()) if each}
        takes_with = Counter(key for pair in known for key in pair)
        keys: list[Callable[[Content], Hashable]] = [
            lambda content: (_rows(content), _videos(content)) if content.rows or content.videos else None,
            lambda content: _rows(content) if takes_with[_rows(content)] == 1 else None,
            lambda content: _videos(content) if takes_with[_videos(content)] == 1 else None,
        ]
        for key in keys:
            recorded = {number: key(record.content) for number, record in self.unmatched.items() if record.content}
            self._pair({position: key(self.contents[position]) for position in self._todo}, recorded)
        if self._todo and self.unmatched:
            self._match_shortened()

    def _match_shortened(self) -> None:
        owners: dict[bytes, list[int]] = defaultdict(list)
        for number, record in self._ledger.items():
            for row in record.content.row_hashes if record.content else ():
                owners[row].append(number)
        found = {}
        for position, entry in self._todo.items():
            content = self.contents[position]
            hits = Counter(owners[row][0] for row in content.row_hashes if len(owners.get(row, ())) == 1)
            for number, count in hits.most_common(1):
                record = self._ledger[number]
                is_excerpt = record.content and entry.length <= record.length and record.content.shared_rows(content)
                if is_excerpt and count >= _FEWEST_SHARED_ROWS:
                    found[position] = number
        pieces = Counter(found.values())
        self._pair({n: number for n, number in found.items() if pieces[number] == 1}, {n: n for n in self.unmatched})

    def _match_by_capture_time(self) -> None:
        started = {n: record.recorded_at.timestamp() for n, record in self.unmatched.items() if record.recorded_at}
        features = self._layout.info.features
        times = [key for key in features if key.startswith(CAPTURE_PREFIX) and key.endswith(".time_ns")]
        if started and times:
            rows = zip(self._todo, read_columns(self._layout, list(self._todo.values()), times), strict=True)
            self._match_by_start({n: max(each[0].max() for each in found) / 1e9 for n, found in rows if found}, started)

    def _match_by_brightness(self) -> None:
        """For old records without `content`. The image statistics in the list of episodes came from their pixels."""
        bare = {number: record for number, record in self._ledger.items() if not record.content and record.pixels}
        cameras = sorted({key for record in bare.values() for key in record.pixels})
        stored = self._layout.episode_stats(cameras) if cameras else {}
        listed = {n: _brightness(stored.get(entry.index, {}), cameras) for n, entry in self._todo.items()}
        recorded = {number: _brightness(_image_stats(record), cameras) for number, record in bare.items()}
        counts = Counter((key, bare[number].length) for number, key in recorded.items())
        whole = {n: key and (key, bare[n].length) for n, key in recorded.items() if counts[key, bare[n].length] == 1}
        episodes = {n: listed[n] and (listed[n], entry.length) for n, entry in self._todo.items()}
        self._pair(episodes, {number: key for number, key in whole.items() if number in self.unmatched})
        uses = Counter(recorded.values())
        for position, entry in list(self._todo.items()):
            if listed[position] and recorded.get(entry.index) and entry.index in self.unmatched:
                if listed[position] != recorded[entry.index]:
                    self._contradicted |= {entry.index} if listed[position] in uses else set()
                elif uses[listed[position]] == 1 and entry.length < bare[entry.index].length:
                    self._accept(position, entry.index)

    def _match_by_start(self, first_rows: Mapping[int, float], started: Mapping[int, float]) -> None:
        numbers, starts = np.array(list(started)), np.array(list(started.values()))
        for position, first_s in first_rows.items():
            entry = self._entries[position]
            is_due = abs(first_s - started.get(entry.index, np.inf)) < _START_SLACK_S
            if is_due and self._ledger[entry.index].length == entry.length and entry.index in self.unmatched:
                self._accept(position, entry.index)
        found = {}
        for position in first_rows.keys() & self._todo.keys():
            length, late_s = self._entries[position].length, first_rows[position] - starts
            cut_s = (np.array([self._ledger[n].length for n in started]) - length) / self._layout.info.fps
            fitting = numbers[(cut_s >= 0) & (late_s > -_START_SLACK_S) & (late_s < cut_s + _START_SLACK_S)]
            if len(free := [number for number in fitting.tolist() if number in self.unmatched]) == 1:
                found[position] = free[0]
        self._pair(found, {number: number for number in self.unmatched})

    def _match_by_position(self) -> None:
        """The last resort, where content cannot decide and nothing shows that episodes have moved."""
        ledger, entries = self._ledger, self._entries
        if any(record.episode_index != entries[position].index for position, record in self.records.items()):
            return
        lost_an_episode = entries[-1].index < max(ledger)
        lengths = Counter(record.length for record in self.unmatched.values())
        for position, entry in list(self._todo.items()):
            if (record := self.unmatched.get(entry.index)) is None:
                continue
            following = ledger.get(entry.index + 1)
            may_have_moved_up = lost_an_episode and following is not None and following.length == entry.length
            if entry.length > record.length or (may_have_moved_up and not self.records.get(position + 1)):
                return
            now = self.contents.get(position)
            can_tell = record.content and now and now.data and record.content.data and _is_distinct(record.content, now)
            may_be_swapped = lengths[entry.length] > 1 and not record.content and self._was_rewritten(entry, record)
            is_doubtful = can_tell or may_be_swapped or entry.index in self._contradicted
            if record.length == entry.length and not is_doubtful:
                self._accept(position, entry.index)

    def _was_rewritten(self, entry: Entry, record: Record) -> bool:
        """Whether another tool rewrote the rows of our take. Other tools write Parquet statistics, and we do not."""
        path = self._layout.root / entry.data
        with suppress(pa.ArrowException, OSError, IndexError):
            return record.has_own_id and path.is_file() and pq.read_metadata(path).row_group(0).column(0).is_stats_set
        return False

    def _match_set_aside(self, earlier: Iterable[Record]) -> None:
        """A record that was set aside returns when its episode returns."""
        self._read_todo()
        in_use = {record.id for record in self.records.values()}
        by_content = {(r.content.rows, _videos(r.content)): r for r in earlier if r.content and r.content.rows}
        for position in list(self._todo):
            record = by_content.get((self.contents[position].rows, _videos(self.contents[position])))
            if record and record.id not in in_use:
                in_use.add(record.id)
                self.records[position] = record
                del self._todo[position]

    def _pair(self, episodes: Mapping[int, Hashable], records: Mapping[int, Hashable]) -> None:
        """Pairs equal keys in order. If one of several equal takes is gone, none is paired: we cannot tell which."""
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, keys in enumerate((episodes, records)):
            for name, key in sorted(keys.items()):
                groups[key][side].append(name)
        for positions, numbers in (group for key, group in groups.items() if key is not None):
            if len(positions) > len(numbers):  # a copy was added. The original kept the record's number
                positions.sort(key=lambda position: self._entries[position].index not in numbers)
            for position, number in zip(positions, numbers, strict=False) if len(positions) >= len(numbers) else ():
                self._accept(position, number)


def _rows(content: Content) -> Hashable:
    return content.rows or None


def _videos(content: Content) -> Hashable:
    return tuple(sorted(content.videos.items())) or None


def _is_distinct(before: Content, now: Content) -> bool:
    return bool(before.rows or now.rows or before.videos)


def _image_stats(record: Record) -> dict[str, object]:
    with suppress(ValueError, zlib.error):
        return {key: Histogram.unpack(packed, record.length).stats() for key, packed in record.pixels.items()}
    return {}


def _brightness(stats: Mapping[str, object], cameras: Sequence[str]) -> Hashable:
    with suppress(KeyError, TypeError, ValueError):
        means = [np.ravel(stats[key]["mean"]).astype(float) for key in cameras]  # type: ignore[index]
        return tuple(np.concatenate(means).round(6).tolist())
    return None

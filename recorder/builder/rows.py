"""Turns a take's raw messages into an episode's rows."""

from __future__ import annotations

import json
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from recorder.builder.align import AlignedRow, Aligner, choose_lead
from recorder.builder.calibrations import TakeCalibrations
from recorder.builder.decoded import DecodedMessage
from recorder.builder.hooks import HookRunner, Sample
from recorder.builder.windows import SampleWindow
from recorder.journal.archive.records import NO_MESSAGE, StoredRows, StoredVideo
from recorder.journal.records import Mark, RawMessage, TakeHeader
from recorder.meta.format.arrays import Array
from recorder.meta.format.schema import IMAGE_PREFIX, capture_columns, window_times_column
from recorder.meta.ledger.records import StreamHealth
from recorder.meta.profile.rig import Hook
from recorder.sources.clocks import SECOND
from recorder.sources.fields import MalformedError
from recorder.sources.outages import OutageRule
from recorder.sources.rates import slowness
from recorder.sources.reader import is_down
from recorder.writers.episode import EpisodeBuffer

_ROWS_EVERY_NS = SECOND // 10
_NOTABLE_STALE_SHARE = 0.25
_LEAST_FOR_A_RATE = 5  # samples


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else repr(value)


class RowBuilder:
    """The same messages always give the same rows, whether they come live or all at once."""

    def __init__(self, header: TakeHeader, episode: EpisodeBuffer, trusted_hook: Hook | None) -> None:
        """Only the cameras that `episode` has a track for get their images."""
        profile = self._profile = header.setup.profile
        self._header, self._episode = header, episode
        self._streams = profile.streams()
        lead = profile.align_to or choose_lead(self._streams, header.periods_ns, profile.fps)
        limit_ns = header.start_ns + round(profile.max_take_s * SECOND)
        self._aligner = Aligner[DecodedMessage](
            profile.fps, self._streams, header.periods_ns, lead, header.start_ns, limit_ns
        )
        self._latencies = {name: stream.latency_ns for name, stream in self._streams.items()}
        self._spread = {*header.by_arrival, *(n for n, s in self._streams.items() if s.latched and s.rate_hz)}
        self._columns = {name: capture_columns(name) for name in self._streams}
        self._windows = {
            key: SampleWindow(key, profile.features[key], header.periods_ns[part.source])
            for key, _, part in profile.parts()
            if part.window
        }
        self._levels = dict.fromkeys(profile.controls.levels, False)
        self.intervening = bytearray()  # one flag per row, from the buttons that act by their level
        self.calibrations = TakeCalibrations(header)
        self._due_ns = 0
        self._followed = {key: vector.next for key, vector in profile.features.items() if vector.next is not None}
        self._waiting: dict[str, Any] | None = None  # the row that needs the next one's values
        self.sample_times_ns = {name: array("q") for name in self._streams}
        self.stale: dict[str, bytearray] = defaultdict(bytearray)  # one flag per row; the dataset may lack this column
        self.times_ns = array("q")  # the time of each row
        self.shown = {camera: array("q") for camera in profile.cameras}  # each row's message, by its number
        self.undecoded: dict[str, list[int]] = {}  # the messages whose image did not decode
        self.marks: list[Mark] = []
        self.counts: dict[str, StreamHealth] = {}  # from the latest `health` mark
        self.script_config = profile.script_config
        self._hook = HookRunner(profile, trusted_hook) if profile.hook else None

    def add_message(self, message: RawMessage, decoded: DecodedMessage) -> None:
        self.calibrations.add(message.source, message.received_ns, decoded)
        for stream, (stamp, _) in message.samples.items():
            self.add_sample(stream, message.time_ns(stream), message.received_ns, bool(stamp), decoded)

    def add_sample(self, stream: str, time_ns: int, received_ns: int, is_stamped: bool, of: DecodedMessage) -> None:
        """Call this in order of arrival. `time_ns` is on our clock, and the stream's latency is still in it."""
        if received_ns >= self._due_ns:
            self._due_ns = received_ns + _ROWS_EVERY_NS
            self._make_rows()
        time_ns -= self._latencies[stream]
        self.sample_times_ns[stream].append(time_ns)
        self._aligner.add(stream, time_ns, received_ns, of)
        if stream in self._spread and not is_stamped:
            self._aligner.spread_burst(stream)
        for window in self._windows.values():
            if window.source == stream:
                window.add(time_ns, is_stamped, of)
        if stream == self._profile.script_config_from:
            plain = json.loads(json.dumps(of.fields, skipkeys=True, default=_as_json), parse_constant=str)
            self.script_config = plain | self._profile.script_config

    def add_mark(self, mark: Mark) -> None:
        if mark.kind == "health":
            self.counts = mark.health
        else:
            self.marks.append(mark)
            if mark.kind == "stop":
                self._aligner.stop_ns = mark.at_ns

    def make_last_rows(self) -> None:
        """A take that lacks its `stop` or `end` mark was cut short, and ends where its samples end."""
        if not {"stop", "end"} <= {mark.kind for mark in self.marks}:
            self._aligner.cut_short()
        self._make_rows(final=True)
        if self._waiting:
            self._store(self._waiting)  # the last row has no next, and stands in for it

    def drop_undecoded(self, camera: str, numbers: Collection[int], columns: Mapping[str, Array]) -> None:
        """An image that did not decode is a missing sample, in every row that was to show it."""
        shown, bad = self.shown[camera], set(numbers)
        self.undecoded[camera] = sorted(bad)
        times, flags = (columns.get(name) for name in capture_columns(camera))
        for row in [row for row, number in enumerate(shown) if number in bad] if bad else ():
            self.stale[camera][row], shown[row] = 1, shown[row - 1] if row else NO_MESSAGE
            if times is not None and flags is not None:
                times[row], flags[row] = times[max(0, row - 1)], 1

    def keep(self, rows: slice) -> None:
        """Forgets the other rows."""
        self.times_ns, self.intervening = self.times_ns[rows], self.intervening[rows]
        self.shown = {camera: numbers[rows] for camera, numbers in self.shown.items()}
        self.stale = {stream: flags[rows] for stream, flags in self.stale.items()}

    def health(self) -> dict[str, StreamHealth]:
        health = deepcopy(self.counts)
        for camera, numbers in self.undecoded.items():
            if numbers:
                health.setdefault(camera, StreamHealth()).rejected += len(numbers)
        for stream, stale in self.stale.items():
            if any(stale):
                health.setdefault(stream, StreamHealth()).stale_rows = sum(stale)
        return health

    def outage(self) -> str | None:
        """The first required stream that had an outage, if any."""
        for name, stream in self._streams.items():
            rule = OutageRule(stream, self._header.periods_ns[name])
            if stream.required and rule.in_rows(self.stale[name], self._profile.fps):
                return name
        return None

    def problems(self) -> Iterator[str]:
        yield from (mark.name for mark in self.marks if mark.kind == "problem")
        for name, stream in self._streams.items():
            times, usual_ns = self.sample_times_ns[name], self._header.usual_periods_ns.get(name, 0)
            first, end = (bisect_left(times, self.times_ns[row]) for row in (0, -1))
            period_ns: float = self._header.periods_ns[name] if end > first else 0
            if end - first >= _LEAST_FOR_A_RATE:
                period_ns = (times[end - 1] - times[first]) / (end - first - 1)
            per_message = max([1, *(w.samples_per_message for w in self._windows.values() if w.source == name)])
            if slow := slowness(stream, period_ns, usual_ns, self._profile.fps, per_message):
                yield f"{name} was slow: {slow}"
            if (share := sum(self.stale[name]) / len(self.times_ns)) > _NOTABLE_STALE_SHARE:
                yield f"{name} is stale in {share:.0%} of the rows"
        for key, window in self._windows.items():
            if window.lost:
                yield f"{key} lacks {window.lost} samples between its rows, which needed `window: {window.needed}`"
        yield from self.calibrations.problems()

    def stored(self, clipping: Mapping[str, str | None]) -> StoredRows:
        """`clipping` has what each camera's track says of its depth range."""
        videos = {
            camera: StoredVideo(
                numbers=shown.tolist(), undecoded=self.undecoded.get(camera, []), clipping=clipping.get(camera)
            )
            for camera, shown in self.shown.items()
        }
        setup, problems = self._header.setup, [*self.problems(), *self._episode.problems()]
        return StoredRows(setup=setup, times_ns=self.times_ns.tolist(), videos=videos, problems=problems)

    def _make_rows(self, final: bool = False) -> None:
        """Adds to the episode the rows that no later message can change."""
        for row in self._aligner.rows(final):
            self.times_ns.append(row.time_ns)
            self._store(self._values(row))
            for button in self._levels:
                if pick := row.picks[button.source]:
                    with suppress(MalformedError):  # capture has reported it, and the level holds
                        self._levels[button] = is_down(button, pick.value.fields)
            self.intervening.append(any(self._levels.values()))

    def _store(self, values: dict[str, Any]) -> None:
        if not self._followed:
            self._episode.add(values, self._header.task)
            return
        if self._waiting:
            following = {key: values[followed] for key, followed in self._followed.items()}
            self._episode.add(self._waiting | following, self._header.task)
        self._waiting = values

    def _values(self, row: AlignedRow[DecodedMessage]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for stream, pick in row.picks.items():
            time_ns, stale = self._columns[stream]
            values[time_ns], values[stale] = (pick.time_ns, pick.stale) if pick else (0, True)
            self.stale[stream].append(values[stale] and not self._streams[stream].latched)
        for camera, shown in self.shown.items():
            pick, key = row.picks[camera], IMAGE_PREFIX + camera
            is_new = pick and key in self._episode.tracks and not (shown and shown[-1] == pick.value.number)
            values[key] = pick.value.image(camera) if pick and is_new else None
            shown.append(pick.value.number if pick else NO_MESSAGE)
        for key, vector in self._profile.features.items():
            if window := self._windows.get(key):
                values[key], values[window_times_column(key)] = window.at(row.time_ns)
                continue
            values[key] = []
            for name, part in vector.parts.items():
                pick = row.picks[part.source]
                values[key] += pick.value.parts[key, name] if pick else [0] * part.width
            if len(vector.shape) > 1:
                values[key] = np.array(values[key], object).reshape(vector.shape).tolist()
        if self._hook and self._profile.hook:
            values |= self._hook({source: _sample(row, source) for source in self._profile.hook.sources})
        return values


def _sample(row: AlignedRow[DecodedMessage], source: str) -> Sample | None:
    pick = row.picks[source]
    return Sample(pick.value.fields, (row.time_ns - pick.time_ns) / SECOND, pick.stale) if pick else None

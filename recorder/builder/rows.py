"""Turns a take's raw messages into an episode's rows."""

from __future__ import annotations

import json
from array import array
from collections import defaultdict
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np

from recorder.builder.align import AlignedRow, Aligner, Pick, choose_lead
from recorder.builder.hooks import HookRunner, Sample
from recorder.journal.records import Mark, RawMessage, TakeHeader
from recorder.meta.format.schema import IMAGE_PREFIX, capture_columns
from recorder.meta.ledger.records import StreamHealth
from recorder.meta.profile.rig import Hook
from recorder.sources.clocks import SECOND
from recorder.sources.fields import Fields
from recorder.sources.image_transforms import SharedImage, TransformedDepth, TransformedImage
from recorder.sources.images import DepthMap
from recorder.sources.outages import OutageRule
from recorder.sources.protocols.payloads import Payload
from recorder.sources.reader import SourceReader
from recorder.writers.camera_track import FrameImage
from recorder.writers.episode import EpisodeBuffer, FinishedEpisode


class DecodedMessage:
    """A message that is decoded on first use. Most messages of a fast stream are never used by a row."""

    def __init__(self, reader: SourceReader, frames: list[Payload]) -> None:
        self.reader = reader
        self._frames = frames
        self._mosaics: dict[tuple[str, bool | None], SharedImage] = {}

    @cached_property
    def fields(self) -> Fields:
        return self.reader.unpack(self._frames) or {}

    @cached_property
    def parts(self) -> dict[tuple[str, str], list[Any]]:
        return self.reader.parts(self.fields)

    def image(self, name: str) -> FrameImage:
        camera = self.reader.cameras[name]
        image = self.reader.image(self.fields, name)[0]
        if camera.depth and isinstance(image, DepthMap):
            return TransformedDepth(image, camera, camera.depth.unit_m)
        if not (camera.crop or camera.rotate or camera.resize):
            return image
        origin = self.reader.origin(name)
        if sum(self.reader.origin(other) == origin for other in self.reader.cameras) == 1:
            return TransformedImage(image, camera)
        return TransformedImage(self._mosaics.setdefault(origin, SharedImage(image)), camera)


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else repr(value)


class RowBuilder:
    def __init__(self, header: TakeHeader, episode: EpisodeBuffer, trusted_hook: Hook | None) -> None:
        profile = self._profile = header.setup.profile
        self._header, self._episode = header, episode
        self._streams = profile.streams()
        self._readers = {stream.source: SourceReader(profile, stream.source) for stream in self._streams.values()}
        lead = profile.align_to or choose_lead(self._streams, header.periods_ns, profile.fps)
        limit_ns = header.start_ns + round(profile.max_take_s * SECOND)
        self._aligner = Aligner[DecodedMessage](
            profile.fps, self._streams, header.periods_ns, lead, header.start_ns, limit_ns
        )
        self.stale: dict[str, bytearray] = defaultdict(bytearray)  # one flag per row; the dataset may lack this column
        self.times_ns = array("q")  # the time of each row
        self.marks: list[Mark] = []
        self.health: dict[str, StreamHealth] = {}  # from the latest `health` mark
        self.script_config = profile.script_config
        self._shown: dict[str, DecodedMessage] = {}  # the message of each camera's latest image
        self._hook = HookRunner(profile, trusted_hook) if profile.hook else None

    def add(self, item: RawMessage | Mark) -> None:
        if isinstance(item, RawMessage):
            self._add_message(item)
        elif item.kind == "health":
            self.health = item.health
        else:
            self.marks.append(item)
            if item.kind == "stop":
                self._aligner.stop_ns = item.at_ns

    def make_rows(self, final: bool = False) -> None:
        """Adds to the episode the rows that no later message can change."""
        for row in self._aligner.rows(final):
            self.times_ns.append(row.time_ns)
            self._episode.add(self._values(row), self._header.task)

    def make_last_rows(self) -> None:
        """A take that lacks its `stop` or `end` mark was cut short, and ends where its samples end."""
        if not {"stop", "end"} <= {mark.kind for mark in self.marks}:
            self._aligner.cut_short()
        self.make_rows(final=True)

    def finish(self) -> FinishedEpisode:
        """Finishes the videos, and adds stale rows to `health`. An image that did not decode is a missing sample."""
        health = self.health = deepcopy(self.health)  # the caller's mark must not change
        contents = self._episode.finish()
        for camera in self._profile.cameras:
            undecoded = self._episode.tracks[IMAGE_PREFIX + camera].undecoded
            times, flags = (contents.columns.get(name) for name in capture_columns(camera))
            for row in undecoded:
                self.stale[camera][row] = 1
                if times is not None and flags is not None:
                    times[row], flags[row] = times[max(0, row - 1)], 1
            if undecoded:
                health.setdefault(camera, StreamHealth()).rejected += len(undecoded)
        for stream, stale in self.stale.items():
            if any(stale):
                health.setdefault(stream, StreamHealth()).stale_rows = sum(stale)
        return contents

    def outage(self) -> str | None:
        """The first required stream that had an outage, if any."""
        for name, stream in self._streams.items():
            rule = OutageRule(stream, self._header.periods_ns[name])
            if stream.required and rule.in_rows(self.stale[name], self._profile.fps):
                return name
        return None

    def _add_message(self, message: RawMessage) -> None:
        decoded = DecodedMessage(self._readers[message.source], message.frames)
        for stream, time_ns in message.times.items():
            self._aligner.add(stream, time_ns, message.received_ns, decoded)
            if stream in self._header.by_arrival:
                self._aligner.spread_burst(stream)
        if message.source == self._profile.script_config_from:
            plain = json.loads(json.dumps(decoded.fields, skipkeys=True, default=_as_json), parse_constant=str)
            self.script_config = plain | self._profile.script_config

    def _values(self, row: AlignedRow[DecodedMessage]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for stream, pick in row.picks.items():
            time_ns, stale = capture_columns(stream)
            values[time_ns], values[stale] = (pick.time_ns, pick.stale) if pick else (0, True)
            self.stale[stream].append(values[stale] and not self._streams[stream].latched)
        for camera in self._profile.cameras:
            values[IMAGE_PREFIX + camera] = self._image(camera, row.picks[camera])
        for key, vector in self._profile.features.items():
            values[key] = []
            for name, part in vector.parts.items():
                pick = row.picks[part.source]
                values[key] += pick.value.parts[key, name] if pick else [0] * part.width
        if self._hook and self._profile.hook:
            values |= self._hook({source: _sample(row, source) for source in self._profile.hook.sources})
        return values

    def _image(self, camera: str, pick: Pick[DecodedMessage] | None) -> FrameImage | None:
        if pick is None or pick.value is self._shown.get(camera):
            return None
        self._shown[camera] = pick.value
        return pick.value.image(camera)


def _sample(row: AlignedRow[DecodedMessage], source: str) -> Sample | None:
    pick = row.picks[source]
    return Sample(pick.value.fields, (row.time_ns - pick.time_ns) / SECOND, pick.stale) if pick else None

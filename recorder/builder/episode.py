"""Builds one take's messages and marks into one episode, wherever they come from."""

from __future__ import annotations

import itertools
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import datetime, timezone
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from recorder.builder import quality
from recorder.builder.decoded import DecodedMessage
from recorder.builder.rows import RowBuilder
from recorder.builder.video_cameras import VideoCamera, transcoding_notices
from recorder.journal.archive.writer import ArchiveWriter
from recorder.journal.records import Mark, RawMessage, TakeHeader
from recorder.journal.reports import Building, Notice, Report
from recorder.meta.format.arrays import runs
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.meta.labels import Labels, Span
from recorder.meta.ledger.records import Record
from recorder.meta.profile.rig import Hook
from recorder.sources.outages import is_overruled_by_outage
from recorder.sources.reader import SourceReader
from recorder.writers.episode import EpisodeBuffer, FinishedEpisode
from recorder.writers.store import Store, UsedFiles

Batches = Iterable[Iterable[RawMessage | Mark]]


class MadeEpisode(NamedTuple):
    contents: FinishedEpisode
    record: Record
    remarks: list[Notice]  # that hold for a whole run, and are worth saying only once


class BuiltEpisode(NamedTuple):
    record: Record  # as stored in the ledger, with the verdict and the episode's index
    stored_rate: float | None  # bytes per second of recording


def build_episode(
    header: TakeHeader,
    batches: Batches,
    store: Store,
    report: Callable[[Report], None],
    *,
    trusted_hook: Hook | None = None,
    used_files: Callable[[], UsedFiles] = dict,
) -> BuiltEpisode | None:
    """Commits the take to `store`. If the take has no rows, changes nothing and returns None.

    `used_files` is called after the last batch, and the commit deletes or moves those files in the same atomic step.
    """
    template = store.adopt(header.setup.dataset_schema())
    with closing(store.new_episode(template)) as episode:
        if not (made := make_episode(header, batches, episode, report, trusted_hook)):
            return None
        store.workspace.require_in_place()
        for remark in (remark for remark in made.remarks if remark.message not in _told(store)):
            _told(store).add(remark.message)
            report(remark)
        quality.assess(store, template, made.contents, made.record)
        stored_rate = made.contents.stored_rate(header.setup.profile.fps)  # before the commit moves the videos
        in_place = header.setup.profile.discards == "flag"
        store.commit(episode.plan, template, made.contents, made.record, in_place=in_place, used=used_files())
        return BuiltEpisode(made.record, stored_rate)


def make_episode(
    header: TakeHeader,
    batches: Batches,
    episode: EpisodeBuffer,
    report: Callable[[Report], None],
    trusted_hook: Hook | None,
) -> MadeEpisode | None:
    """Fills and finishes `episode`. Returns None if the take has no rows.

    `batches` are in order of arrival, and may block while the take is being recorded. A take without a verdict
    mark is discarded as `recovered`. `report` receives progress and warnings.
    """
    profile = header.setup.profile
    readers = {source: SourceReader(profile, source) for source in profile.heard_sources()}
    with ExitStack() as held:
        rows, archive, numbers = RowBuilder(header, episode, trusted_hook), None, itertools.count()
        if profile.raw != "none":
            archive = held.enter_context(closing(ArchiveWriter(episode.plan.new_file(), header, readers)))
        videos = {
            name: VideoCamera(name, profile, header.periods_ns[name], episode.template.videos[IMAGE_PREFIX + name])
            for name in profile.cameras
        }

        def add(message: RawMessage) -> None:
            decoded = DecodedMessage(readers[message.source], message.frames, next(numbers))
            if message.fields:
                decoded.fields = message.fields
            for camera in decoded.reader.cameras:
                if not videos[camera].add(decoded, message.received_ns):  # the journal lacks a frame that capture had
                    message = message._replace(samples={s: t for s, t in message.samples.items() if s != camera})
            if archive:
                archive.add(message, decoded.number, lambda: decoded.fields)
            rows.add_message(message, decoded)

        def report_progress() -> None:
            stale = {stream: flags.count(1) for stream, flags in rows.stale.items()}
            report(Building(take=header.take, seconds=len(episode) / profile.fps, stale=stale))

        reported = 0
        for batch in batches:
            for item in batch:
                if isinstance(item, RawMessage):
                    add(item)
                else:
                    rows.add_mark(item)
            if len(episode) - reported >= profile.fps:
                reported = len(episode)
                report_progress()
        rows.make_last_rows()
        if not len(episode):
            return None

        contents = episode.finish()
        for camera, shown in rows.shown.items():
            undecoded = [shown[row] for row in episode.tracks[IMAGE_PREFIX + camera].undecoded]
            rows.drop_undecoded(camera, undecoded, contents.columns)
        if archive:
            archive.finish(
                [*rows.marks, Mark(kind="health", at_ns=header.start_ns, health=rows.counts)],
                rows.stored({camera: episode.tracks[IMAGE_PREFIX + camera].clipping() for camera in profile.cameras}),
            )
            contents.raw = archive.path
        report_progress()
        for warning in _data_warnings(header, episode):
            report(warning)
        record = _record_of(header, rows)
        if is_overruled_by_outage(record.reason) and (stream := rows.outage()):
            record.reason = "outage"
            message = f"Not saved: too much of {stream} is missing from take {header.take}, so it is set aside."
            report(Notice(event="warning", message=message, stream=stream, take=header.take))
        return MadeEpisode(contents, record, list(transcoding_notices(videos, episode)))


@lru_cache(1)
def _told(store: Store) -> set[str]:
    return set()


def _data_warnings(header: TakeHeader, episode: EpisodeBuffer) -> Iterator[Notice]:
    for camera in header.setup.profile.cameras:
        if undecoded := episode.tracks[IMAGE_PREFIX + camera].undecoded:
            message = f"{len(undecoded)} images of {camera} could not be decoded. Their rows are stale."
            yield Notice(event="warning", message=message, stream=camera, take=header.take)
    for key, count in episode.overflows.items():
        dtype = episode.template.columns[key].dtype
        message = f"{count} rows of {key} are too large for {dtype}, and hold infinity. Check their source."
        yield Notice(event="warning", message=message, take=header.take)


def _record_of(header: TakeHeader, rows: RowBuilder) -> Record:
    return Record(
        id=header.take,
        reason=next((mark.reason for mark in reversed(rows.marks) if mark.kind == "verdict"), "recovered"),
        goes_on=any(mark.goes_on for mark in rows.marks),
        recorded_at=datetime.fromtimestamp(header.start_ns / 1e9, timezone.utc).astimezone(),
        profile=header.setup.profile.name,
        collection=header.setup.profile.collection,
        script_config=rows.script_config,
        labels=labels_of(rows.marks, rows.times_ns, rows.intervening),
        calibration=rows.calibrations.stored(),
        health=rows.health(),
        problems=list(rows.problems()),
        latencies_s=header.setup.profile.latencies_s(),
        scaling=header.setup.profile.scaling(),
    )


def labels_of(marks: Sequence[Mark], row_times_ns: Sequence[int], intervening: Sequence[int] = ()) -> Labels:
    """A span starts at the first row captured after its key press. A span without rows is left out.

    `intervening` has a flag for each row that is an intervention whatever the keys say.
    """
    rows = len(row_times_ns)
    subtasks = [mark for mark in marks if mark.kind == "subtask"]
    starts = [bisect_left(row_times_ns, mark.at_ns) for mark in subtasks]
    ends = [*starts[1:], rows]
    named = [Span(start=a, end=b, name=mark.name) for mark, a, b in zip(subtasks, starts, ends, strict=False)]
    edges = [bisect_left(row_times_ns, mark.at_ns) for mark in marks if mark.kind == "intervention"]
    interventions = [Span(start=a, end=b) for a, b in zip(edges[::2], [*edges[1::2], rows], strict=False)]
    if any(intervening):
        flags = np.array(intervening, bool)
        for span in interventions:
            flags[span.start : span.end] = True
        interventions = [Span(start=a, end=b) for a, b in runs(flags)]
    return Labels(
        success=next((mark.success for mark in marks if mark.kind == "verdict"), None),
        subtasks=[span for span in named if span.start < span.end],
        interventions=[span for span in interventions if span.start < span.end],
    )

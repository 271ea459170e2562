"""Rebuilds one take. docs/how-to/mend.md has the rules."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from recorder.builder.decoded import DecodedMessage
from recorder.builder.episode import labels_of
from recorder.builder.rebuild.origins import CannotRebuildError, ProfileOrigins
from recorder.builder.rebuild.samples import StreamSamples, TakeSamples
from recorder.builder.rebuild.videos import CameraVideo
from recorder.builder.rows import RowBuilder
from recorder.dataset.read.dataset import Episode
from recorder.journal.archive.reader import ArchiveReader
from recorder.journal.archive.records import NO_MESSAGE
from recorder.journal.records import Mark, TakeHeader
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.meta.labels import Labels
from recorder.meta.ledger.records import Record, StreamHealth
from recorder.meta.profile.profile import Profile
from recorder.meta.profile.setup import RecordingSetup
from recorder.sources.clocks import SECOND
from recorder.writers.episode import EpisodeBuffer, FinishedEpisode
from recorder.writers.template import Template
from recorder.writers.workspace.plan import Plan

_SLACK_NS = SECOND // 1000
_FASTER = 1.1  # a camera that is this much faster than the rows had images that were not stored


class NoRowsError(CannotRebuildError):
    pass


@dataclass
class RebuiltTake:
    contents: FinishedEpisode
    record: Record
    reused: dict[str, str]  # the old key of each video that was not encoded again
    rows_cut: int


class TakeRebuild:
    def __init__(self, episode: Episode, profile: Profile) -> None:
        """Raises CannotRebuildError if the profile asks for something that was not kept."""
        if episode.raw is None or episode.record.raw is None:
            raise CannotRebuildError(f"{episode.why_no_raw()}. Choose other episodes with --episodes")
        if episode.record.raw.is_converted:
            raise CannotRebuildError("an export changed its rate or its images. Rebuild the source of that export")
        self._episode, self._profile = episode, profile
        archive = self._archive = ArchiveReader(episode.raw)
        header, first = archive.take.header, episode.record.raw.first_row
        self._old_times_ns = archive.rows.times_ns[first : first + len(episode)]
        if header.take != episode.record.take or len(self._old_times_ns) != len(episode):
            raise CannotRebuildError(f"{episode.raw} is of another take. Choose other episodes with --episodes")
        recorded = header.setup.profile
        self._new, self._built, self._recorded = (
            ProfileOrigins(each, recorded) for each in (profile, archive.rows.setup.profile, recorded)
        )
        self._videos = {name: CameraVideo(name, episode, archive, self._new, self._built) for name in profile.cameras}
        self._samples = TakeSamples(archive, self._new, self._recorded)
        self._row_ns = SECOND // self._built.profile.fps  # of the stored rows
        for name, video in self._videos.items():
            period_ns = header.periods_ns.get(self._samples.was[name] or "") or self._row_ns
            if profile.fps > episode.dataset.fps and period_ns * _FASTER < self._row_ns and not video.has_raw_images:
                raise CannotRebuildError(
                    f"only {episode.dataset.fps:g} images a second of {name} were stored, too few for `fps: "
                    f"{profile.fps}`. Only a recording with `raw: all` allows that"
                )
        self.built_setup, self.has_raw_images = archive.rows.setup, recorded.raw == "all"

    def exchanged(self) -> tuple[str, ...]:
        """The streams that keep their names, but are now made from another source or image."""
        return tuple(name for name, origin in self._new.of.items() if self._built.of.get(name, origin) != origin)

    def checked_setup(self) -> RecordingSetup:
        """Also raises if a field that the profile names was not sent."""
        self._samples.require_fields()
        return RecordingSetup(profile=self._profile, sizes=self._samples.sizes)

    def run(self, template: Template, plan: Plan, link: bool) -> RebuiltTake:
        streams = self._samples.dated()
        moved = {name: self._moved_ns(name, samples) for name, samples in streams.items()}
        anchor = self._anchor()
        bounds = self._bounds(streams, moved, anchor)
        rows, buffer, kept = self._pair(streams, moved[anchor], bounds, template, plan, ())
        if short := [name for name, video in self._videos.items() if not video.can_show(rows.shown[name][kept])]:
            rows, buffer, kept = self._pair(streams, moved[anchor], bounds, template, plan, short)
        contents = buffer.finish()
        for name, video in self._videos.items():
            rows.drop_undecoded(name, video.undecoded, contents.columns)
        expected = round(self._episode.seconds * self._profile.fps)  # fewer than were made, if it was cut before
        rows_cut = max(0, min(len(buffer), expected) - (kept.stop - kept.start))
        rows.keep(kept)
        contents.columns = {key: values[kept] for key, values in contents.columns.items()}

        reused, clipping = {}, {}
        for name, video in self._videos.items():
            made, key = video.make(rows.shown[name].tolist(), template, plan.new_file(), link), IMAGE_PREFIX + name
            contents.videos[key], contents.histograms[key], clipping[name] = made.path, made.histogram, made.clipping
            rows.drop_undecoded(name, [*video.undecoded, *made.undecoded], contents.columns)
            if made.thumbnails is None:
                reused[key] = video.key
            else:
                contents.thumbnails[key] = made.thumbnails

        # Labels stay with the anchor's images, so the old rows are put on the new time line.
        old_times = np.add(self._old_times_ns, self._change_ns(anchor, moved))
        slack = min(self._row_ns, SECOND // self._profile.fps) // 2
        starts = np.searchsorted(rows.times_ns, old_times - slack).tolist()  # the first new row of each old row
        old_rows = np.clip(np.searchsorted(old_times, np.add(rows.times_ns, slack)) - 1, 0, None)
        texts = self._episode.dataset.tasks
        contents.tasks = [texts[number] for number in self._episode["task_index"].ravel()[old_rows].tolist()]
        self._read_calibrations(rows)
        stored = rows.stored(clipping)
        stored.moved_ns = moved
        stored.problems += [f"{name} {text}" for name, text in clipping.items() if text]
        stored.problems += [
            f"{count} rows of {key} are too large for its type" for key, count in buffer.overflows.items()
        ]
        stored.problems += [*self._samples.newly_rejected(streams), *self._new_outage(rows)]
        if self._profile.raw != "none":
            contents.raw = plan.new_file()
            self._archive.copy(contents.raw, stored)
        labels = self._episode.labels.renumbered([0, *starts[1:], len(rows.times_ns)])
        if self._profile.controls.levels not in ([], self._built.profile.controls.levels):
            labels.interventions = labels_of(rows.marks, rows.times_ns, rows.intervening).interventions
        return RebuiltTake(contents, self._record(rows, labels, stored.problems), reused, rows_cut)

    def _read_calibrations(self, rows: RowBuilder) -> None:
        for source in dict.fromkeys(rows.calibrations.sources.values()):
            for message in self._archive.messages({self._new.sources[source]}):
                decoded = DecodedMessage(self._new.readers[source], message.frames, message.number, message.is_stripped)
                rows.calibrations.add(source, message.received_ns, decoded)

    def _anchor(self) -> str:
        """The stream that the take's start and stop move with, so that its stored frames can be used again."""
        periodic = [name for name, stream in self._new.streams.items() if not stream.latched]
        cameras = sorted((name for name in periodic if name in self._videos), key=lambda n: not self._videos[n].frames)
        lead = self._profile.align_to
        return lead if lead and (lead in cameras or not cameras) else (cameras or periodic)[0]

    def _moved_ns(self, name: str, samples: StreamSamples) -> int:
        frames = self._videos[name].frames if name in self._videos else []
        return self._samples.moved_ns(name, samples, next((n for n in frames if n != NO_MESSAGE), None))

    def _change_ns(self, name: str, moved: dict[str, int]) -> int:
        """How much later than in the stored rows the stream is dated."""
        was = self._videos[name].was if name in self._videos else next(iter(self._built.named(self._new.of[name])), "")
        return moved[name] - self._archive.rows.moved_ns.get(was, 0)

    def _period_ns(self, name: str, samples: StreamSamples) -> int:
        if recorded := self._archive.take.header.periods_ns.get(self._samples.was[name] or ""):
            return recorded
        is_measured = not self._samples.was[name] and len(samples.times_ns) > 2
        return (samples.times_ns[-1] - samples.times_ns[1]) // (len(samples.times_ns) - 2) if is_measured else 0

    def _bounds(self, streams: dict[str, StreamSamples], moved: dict[str, int], anchor: str) -> tuple[int, int]:
        """The times for which every stream has data. A stream that had already fallen silent does not count."""
        first, last = self._old_times_ns[0] - _SLACK_NS, self._old_times_ns[-1] + _SLACK_NS
        spans = [(0, 2**63)]
        if self._episode.record.excerpt or len(self._old_times_ns) < len(self._archive.rows.times_ns):  # it was cut
            spans.append((first + self._change_ns(anchor, moved), last + self._change_ns(anchor, moved)))
        for name, samples in streams.items():
            stream, change = self._new.streams[name], self._change_ns(name, moved)
            if name in self._videos and not self._videos[name].has_raw_images:
                samples = self._stored_only(name, samples)
            if samples.times_ns and not stream.latched:
                reach = max(self._period_ns(name, samples), self._row_ns) // 2
                begin, end = (samples.times_ns[n] - stream.latency_ns for n in (0, -1))
                spans.append((min(begin - reach, first + change), max(end + reach, last + change)))
        return max(begin for begin, _ in spans), min(end for _, end in spans)

    def _stored_only(self, camera: str, samples: StreamSamples) -> StreamSamples:
        stored = set(self._videos[camera].frames)
        places = [place for place, number in enumerate(samples.numbers) if number in stored]
        columns = samples.numbers, samples.received_ns, samples.sent, samples.times_ns
        numbers, received_ns, sent, times_ns = ([column[place] for place in places] for column in columns)
        return StreamSamples(numbers, received_ns, sent, times_ns, samples.rejected)

    def _pair(
        self,
        streams: dict[str, StreamSamples],
        shift_ns: int,
        bounds: tuple[int, int],
        template: Template,
        plan: Plan,
        stored_only: Collection[str],
    ) -> tuple[RowBuilder, EpisodeBuffer, slice]:
        """Makes the rows, without images. The cameras in `stored_only` offer only the frames that were stored."""
        header = self._header(streams, shift_ns, stored_only)
        streams = {name: self._stored_only(name, s) if name in stored_only else s for name, s in streams.items()}
        buffer = EpisodeBuffer(replace(template, videos={}), plan)
        rows = RowBuilder(header, buffer, self._profile.hook)
        for mark in self._marks(streams, shift_ns):
            rows.add_mark(mark)
        arrivals = sorted(
            (number, order, name, time_ns, received, bool(sent))
            for order, (name, s) in enumerate(streams.items())
            for number, time_ns, received, sent in zip(s.numbers, s.times_ns, s.received_ns, s.sent, strict=True)
        )
        readers = {name: self._new.reader_of(name) for name in streams}
        messages = self._archive.messages({origin.source for origin in self._new.of.values() if not origin.image})
        message = None
        for number, _, name, time_ns, received, is_stamped in arrivals:
            if name in self._videos:
                decoded = DecodedMessage(readers[name], [], number)
            else:
                while message is None or message.number != number:
                    if (message := next(messages, None)) is None:
                        raise self._archive.damaged()
                decoded = DecodedMessage(readers[name], message.frames, number, message.is_stripped)
            rows.add_sample(name, time_ns, received, is_stamped, decoded)
        rows.make_last_rows()
        kept = slice(bisect_left(rows.times_ns, bounds[0]), bisect_right(rows.times_ns, bounds[1]))
        if kept.stop <= kept.start:
            raise NoRowsError("no row is left for which every stream has data. Check each `latency_s`")
        return rows, buffer, kept

    def _header(self, streams: dict[str, StreamSamples], shift_ns: int, stored_only: Collection[str]) -> TakeHeader:
        old, was = self._archive.take.header, self._samples.was
        periods = {name: self._period_ns(name, samples) for name, samples in streams.items()}
        usual = {name: old.usual_periods_ns.get(was[name] or "", 0) for name in streams}
        for name in stored_only:
            periods[name], usual[name] = max(periods[name], self._row_ns), 0
        counted = (name for name in streams if self._new.reader_of(name).source.counter_field)
        changes = {
            "start_ns": old.start_ns + shift_ns,
            "setup": RecordingSetup(profile=self._profile, sizes=self._samples.sizes),
            "periods_ns": periods,
            "usual_periods_ns": usual,
            "by_arrival": [name for name in counted if was[name] in old.by_arrival or not any(streams[name].sent)],
        }
        return old.model_copy(update=changes)

    def _marks(self, streams: dict[str, StreamSamples], shift_ns: int) -> Iterator[Mark]:
        for mark in self._archive.take.marks:
            if mark.kind == "health":
                counts: dict[str, StreamHealth] = {}
                for name, samples in streams.items():
                    health = mark.health.get(self._samples.was[name] or "", StreamHealth()).model_copy()
                    health.rejected = health.rejected if samples.rejected is None else samples.rejected
                    counts |= {name: health} if health != StreamHealth() else {}
                yield mark.model_copy(update={"health": counts})
            elif mark.kind != "problem" or self._samples.keeps_clocks:
                yield mark.model_copy(update={"at_ns": mark.at_ns + shift_ns})

    def _new_outage(self, rows: RowBuilder) -> list[str]:
        """The verdict stays, so a gap that would have set the take aside is stored as a problem."""
        stream = rows.outage() if self._episode.reason is None and self._profile != self._built.profile else None
        return [f"{stream} has a gap as long as an outage"] if stream else []

    def _record(self, rows: RowBuilder, labels: Labels, found: list[str]) -> Record:
        old = self._episode.record
        problems = [problem for problem in old.problems if problem not in self._archive.rows.problems] + found
        changes = {
            "profile": self._profile.name,
            "health": rows.health(),
            "problems": list(dict.fromkeys(problems)),
            "latencies_s": self._profile.latencies_s(),
            "scaling": self._profile.scaling(),
            "calibration": rows.calibrations.stored(),
            "raw": None,
            "pixels": {},
        }
        return old.amended(changes, also="rows").model_copy(update={"labels": labels})

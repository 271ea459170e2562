"""A worker's part of an import: it makes one recording's episodes, and leaves them in a shard."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property

from pydantic import BaseModel

from recorder.builder.episode import MadeEpisode, make_episode
from recorder.builder.shards import Shard, ShardWriter
from recorder.cluster.job import Job, JobPath
from recorder.errors import FULL_DISK, InputError, cause_of
from recorder.importing.cut_list import TimedCut
from recorder.importing.identity import content_digest, digest, episode_digest
from recorder.importing.opening import RecordingOpening, Shapes
from recorder.importing.pieces import Piece, RecordingPieces, TakeChoice, is_date
from recorder.importing.replay import Replay, ReplayedTake
from recorder.journal.reports import Building, Notice, Report
from recorder.meta.format.modality import DEFAULT_COLUMN
from recorder.meta.ledger.records import ImportedFrom, Record
from recorder.meta.profile.profile import Profile
from recorder.plugins import RECORDINGS
from recorder.sources.clocks import SECOND
from recorder.sources.recordings.base import Recording
from recorder.text import printable
from recorder.writers.episode import EpisodeBuffer
from recorder.writers.template import Template

Span = tuple[int, int | None] | None
DAMAGED = "damaged"
_MOST_LEFT_OUT = 0.25  # of a take, at its start


class ListedRecording(BaseModel):
    format: str
    path: JobPath
    part: str
    rate_hz: int | None
    file: str  # as the ledger gets it
    state: str  # see `state_digest`
    times: list[TimedCut] | None = None
    content: str | None = None  # see `content_digest`; given where many recordings share a file

    def opened(self) -> Recording:
        recording: Recording = RECORDINGS.load(self.format, Recording)(self.path, self.part)
        recording.rate_hz = self.rate_hz
        return recording


class ShardedTake(BaseModel):
    record: Record
    contents: str  # its name in the shard
    why: str | None = None  # it is set aside
    notes: list[str] = []


class ShardedRecording(BaseModel):
    takes: list[ShardedTake] = []
    known: int = 0  # takes that the dataset had already
    notes: list[str] = []
    remarks: list[str] = []  # that many recordings may share
    refusal: str | None = None
    is_disk_full: bool = False


class ImportJob(Job):
    profile: Profile
    template: Template
    choice: TakeChoice
    usual: Shapes
    usual_endpoints: list[str]
    shard_dir: JobPath
    recordings: dict[str, ListedRecording]
    imported: dict[str, list[Span]]  # what the dataset has, by each recording's `content_digest`
    kept: dict[str, list[Span]]  # of those, what is not set aside

    def shard(self, name: str) -> Shard:
        return Shard(self.shard_dir / digest(self._settings, self.recordings[name].model_dump_json()))

    def work(self, names: Sequence[str]) -> Iterator[str]:
        for name in names:
            if self.shard(name).about() is None:
                with self.shard(name).writing() as shard:
                    shard.finish(self._made(self.recordings[name], shard).model_dump_json())
            yield name

    @cached_property
    def _settings(self) -> str:
        """A shard that other settings made is not used."""
        return self.model_dump_json(include={"profile", "template", "choice", "usual"})

    def _made(self, listed: ListedRecording, shard: ShardWriter) -> ShardedRecording:
        try:
            with (recording := listed.opened()).held_open():
                return self._make(listed, recording, shard)
        except Exception as error:  # a damaged file can make its library raise anything, and must not stop the others
            is_full = isinstance(error, OSError) and error.errno in FULL_DISK
            return ShardedRecording(refusal=refusal_for(error), is_disk_full=is_full)

    def _make(self, listed: ListedRecording, recording: Recording, shard: ShardWriter) -> ShardedRecording:
        made = ShardedRecording()
        content = listed.content or content_digest(recording)
        earlier = self.imported.get(content, [])
        if earlier == [None] and listed.times is None and not self.choice.cut_by:
            return ShardedRecording(known=1)
        opening = RecordingOpening(recording, self.profile)
        opening.require_like(self.usual)
        pieces = RecordingPieces(opening, self.choice, listed.times)
        every = pieces.all()
        new = {"t" + digest(content, piece.span_ns)[:12]: piece for piece in every if piece.span_ns not in earlier}
        if any(_overlap(piece.span_ns, span) for piece in new.values() for span in self.kept.get(content, [])):
            raise InputError("it was imported before, with other cuts. Import it into another folder.")
        made.known = len(every) - len(new)
        for piece in new.values():
            piece.header_task = pieces.task_of(piece, piece.stop_ns or 2**63)
        for take, episode, notes in self._episodes(opening, new, shard):
            piece, (contents, record, remarks) = new.pop(take.header.take), episode
            stop_ns = piece.start_ns + len(contents.tasks) * SECOND // self.profile.fps
            contents.tasks = [pieces.task_of(piece, stop_ns)] * len(contents.tasks)
            record.recorded_at = record.recorded_at if is_date(piece.start_ns) else None
            record.imported = ImportedFrom(
                file=listed.file,
                part=listed.part,
                span_ns=piece.span_ns,
                content=content,
                rows=episode_digest(contents),
            )
            why = _judge(take, record, stop_ns, self.profile)
            made.takes.append(ShardedTake(record=record, contents=shard.add(contents), why=why, notes=notes))
            made.remarks += [remark.message for remark in remarks]
        for span in filter(None, (piece.span_ns for piece in new.values())):
            made.notes.append(f"it has no rows for the cut at {span[0] / SECOND:g} s")
        if not (made.takes or made.known):
            raise InputError(f"{'; '.join(made.notes[:3]) or 'it is too short for a row'}.")
        if more := [f.endpoint for f in opening.found if f.endpoint not in self.usual_endpoints and not f.left_out]:
            made.notes.append(f"unlike the others it also has {', '.join(more[:6])}, which is left out")
        if opening.rows_per_s not in (0, fps := self.profile.fps):
            made.remarks.append(f"Files of {opening.rows_per_s} rows a second were resampled to the profile's {fps}.")
        for each in made.takes if recording.damage else ():
            each.record.reason, each.why = DAMAGED, "; ".join(list(dict.fromkeys(recording.damage))[:3])
            each.record.problems.append(f"its recording is damaged: {each.why}")
        return made

    def _episodes(
        self, opening: RecordingOpening, pieces: dict[str, Piece], shard: ShardWriter
    ) -> Iterator[tuple[ReplayedTake, MadeEpisode, list[str]]]:
        replay, notes = Replay(opening, list(pieces.items()), shard.folder), list[str]()

        def report(report: Report) -> None:
            if isinstance(report, Building):
                shard.set_share_done(replay.share_done)
            elif isinstance(report, Notice):
                notes.append(report.message)

        for take, batches in replay.takes():
            notes = []
            with closing(EpisodeBuffer(self.template, shard.new_plan())) as buffer:
                if made := make_episode(take.header, batches, buffer, report, self.profile.hook):
                    yield take, made, notes


def refusal_for(error: Exception) -> str:
    return printable(f"{cause_of(error).rstrip('.')}.".replace("?.", "?"))


def _judge(take: ReplayedTake, record: Record, stop_ns: int, profile: Profile) -> str | None:
    """Adds what only a recording's take can lack to the record. Returns why the take is set aside."""
    piece = take.piece
    record.problems += piece.problems
    if piece.stop_ns and (short_ns := piece.stop_ns - stop_ns) > SECOND:
        record.problems.append(f"the recording ends {short_ns / SECOND:.1f} s before this cut does")
    if piece.late_ns > max(SECOND, _MOST_LEFT_OUT * (stop_ns - piece.start_ns + piece.late_ns)):
        record.reason = record.reason or "outage"
    if record.reason != "outage":
        return piece.problems[0] if piece.reason else None
    stalest = max(record.health, key=lambda name: record.health[name].stale_rows, default="a stream")
    is_late = piece.late_ns > SECOND and not take.outage
    why = take.outage or (piece.problems[-1] if is_late else f"too much of {stalest} is missing")
    why = "; ".join([why, *(text.rstrip(".") for text in take.complaints.values())])
    cause = take.silent or (piece.late_stream if is_late else stalest)
    is_command = {key for key, _, part in profile.parts() if part.source == cause} == {DEFAULT_COLUMN["action"]}
    if take.pause or not is_command:
        return take.pause or why
    if is_late:
        return f"{why}. If the robot was at rest until then, `recorder restore` keeps the take"
    return f"{why}. If {cause} sends only while the operator moves, give it `latched: true`, and use a new folder"


def _overlap(one: Span, other: Span) -> bool:
    if one is None or other is None:
        return True
    return (other[1] is None or one[0] < other[1]) and (one[1] is None or other[0] < one[1])

"""Builds one journal into one episode, whether its take is going on now or was cut short by a crash."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

from recorder.builder import quality
from recorder.builder.labels import labels_of
from recorder.builder.rows import RowBuilder
from recorder.journal.reader import JournalReader
from recorder.journal.records import Item, Mark, RawMessage, TakeHeader
from recorder.journal.reports import Building, Counted, Empty, Notice, Report, Unreadable
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.meta.ledger.records import Record, StreamHealth
from recorder.sources.outages import is_overruled_by_outage
from recorder.writers.episode import EpisodeBuffer
from recorder.writers.store import Store
from recorder.writers.workspace.journal_names import DAMAGED, take_of


class EpisodeBuilder:
    def __init__(
        self,
        journal: Path,
        store: Store,
        report: Callable[[Report], None],
        wait: Callable[[], None],
        trusted_hook: str | None = None,
    ) -> None:
        self._journal, self._store, self._report = journal, store, report
        self._trusted_hook = trusted_hook
        self._take = take_of(journal)
        self._aside = journal.with_suffix(DAMAGED)
        self._reader = JournalReader(journal, wait)
        self._reason: str | None = "recovered"  # until the journal shows a verdict
        self._health: dict[str, StreamHealth] = {}
        self._marks: list[Mark] = []

    def build(self) -> None:
        chunks = self._reader.chunks()
        header = next(chunks, [None])[0]
        if not isinstance(header, TakeHeader):
            self._drop()
            return
        template = self._store.adopt(header.setup.dataset_schema())
        with closing(self._store.new_episode(template)) as episode:
            rows = RowBuilder(header, episode, self._trusted_hook)
            self._follow(chunks, rows, episode)
            if len(episode):
                self._commit(header, rows, episode)
            else:
                self._drop()

    def _follow(self, chunks: Iterator[list[Item]], rows: RowBuilder, episode: EpisodeBuffer) -> None:
        reported, fps = 0, episode.template.info.fps
        for chunk in chunks:
            for item in chunk:
                if isinstance(item, RawMessage):
                    rows.add(item)
                elif isinstance(item, Mark):
                    self._note(item, rows)
            rows.make_rows()
            if len(episode) - reported >= fps:
                reported = len(episode)
                self._report_progress(rows, episode)
        if not {"stop", "end"} <= {mark.kind for mark in self._marks}:
            rows.aligner.cut_short()
        rows.make_rows(final=True)

    def _note(self, mark: Mark, rows: RowBuilder) -> None:
        if mark.kind != "health":
            self._marks.append(mark)
        if mark.kind == "stop":
            rows.aligner.stop_ns = mark.at_ns
        elif mark.kind == "verdict":
            self._reason = mark.reason
        elif mark.kind == "health":
            self._health = mark.health

    def _commit(self, header: TakeHeader, rows: RowBuilder, episode: EpisodeBuffer) -> None:
        profile = header.setup.profile
        contents = rows.finish(self._health)
        self._store.workspace.require_in_place()
        self._report_progress(rows, episode)
        for camera in profile.cameras:
            if undecoded := episode.tracks[IMAGE_PREFIX + camera].undecoded:
                self._warn(f"{len(undecoded)} pictures of {camera} would not decode. Their rows are stale.", camera)
        for key, count in episode.overflows.items():
            dtype = episode.template.columns[key].dtype
            self._warn(f"{count} rows of {key} are too large for {dtype}, and hold infinity. Check their source.")
        if is_overruled_by_outage(self._reason) and (stream := rows.outage()):
            self._reason = "outage"
            self._warn(
                f"Not saved: too much of {stream} is missing from take {self._take}, so it is set aside.", stream
            )
        record = Record(
            id=self._take,
            reason=self._reason,
            recorded_at=datetime.fromtimestamp(header.start_ns / 1e9, timezone.utc),
            profile=profile.name,
            collection=profile.collection,
            script_config=rows.script_config,
            labels=labels_of(self._marks, rows.times_ns),
            health=self._health,
        )
        quality.assess(self._store, episode, contents, record)
        rate = contents.stored_rate(profile.fps)
        if self._reader.damaged:
            episode.plan.put(self._aside, self._journal)
            self._warn(
                f"Part of the journal of take {self._take} is unreadable. The rest is stored. See {self._aside}."
            )
        in_place = profile.discards == "flag"
        committed = self._store.commit(episode, contents, record, in_place=in_place, used=[self._journal])
        self._report(
            Counted(
                episodes=self._store.episodes, stored_rate=rate, added=header.task if record.reason is None else None
            )
        )
        self._report(committed)
        for notice in quality.notices(record):
            self._report(notice)

    def _drop(self) -> None:
        if self._reader.damaged:
            self._report(Unreadable(take=self._take, kept_at=str(self._aside)))
            self._journal.replace(self._aside)
        else:
            self._report(Empty(take=self._take))
            self._journal.unlink()

    def _report_progress(self, rows: RowBuilder, episode: EpisodeBuffer) -> None:
        stale = {stream: flags.count(1) for stream, flags in rows.stale.items()}
        self._report(Building(take=self._take, seconds=len(episode) / episode.template.info.fps, stale=stale))

    def _warn(self, message: str, stream: str | None = None) -> None:
        self._report(Notice(event="warning", message=message, stream=stream, take=self._take))

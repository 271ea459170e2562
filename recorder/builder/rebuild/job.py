"""Rebuilds takes in several processes, through shards."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property

from pydantic import BaseModel

from recorder.builder.rebuild.take import RebuiltTake, TakeRebuild
from recorder.builder.shards import Shard
from recorder.cluster.job import Job, JobPath
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import RecorderError
from recorder.meta.ledger.content import signature
from recorder.meta.ledger.records import Record
from recorder.meta.profile.profile import Profile
from recorder.writers.template import Template
from recorder.writers.workspace.plan import Plan


class _Sharded(BaseModel):
    contents: str
    record: Record
    reused: dict[str, str]
    rows_cut: int


class RebuildJob(Job):
    root: JobPath
    profile: Profile
    template: Template
    link: bool
    shard_dir: JobPath

    @cached_property
    def episodes(self) -> dict[str, Episode]:
        return {episode.id: episode.judged for episode in Dataset(self.root).everything}

    def work(self, names: Sequence[str]) -> Iterator[str]:
        """A take that fails gets no shard. `take` then tries it again, and raises."""
        for name in filter(self.episodes.__contains__, names):
            if (shard := self._shard(self.episodes[name])).about() is None:
                with suppress(RecorderError, OSError), shard.writing() as writer, closing(writer.new_plan()) as plan:
                    take = TakeRebuild(self.episodes[name], self.profile).run(self.template, plan, self.link)
                    sharded = _Sharded.model_validate(vars(take) | {"contents": writer.add(take.contents)})
                    writer.finish(sharded.model_dump_json())
            yield name

    def take(self, episode: Episode, plan: Plan) -> RebuiltTake:
        """From its shard, or else made now."""
        if not self.shard_dir.exists() or (about := (shard := self._shard(episode)).about()) is None:
            return TakeRebuild(episode, self.profile).run(self.template, plan, self.link)
        sharded = _Sharded.model_validate_json(about)
        return RebuiltTake(shard.contents(sharded.contents, plan), sharded.record, sharded.reused, sharded.rows_cut)

    @cached_property
    def _settings(self) -> str:
        return self.model_dump_json(include={"root", "profile", "template", "link"})

    def _shard(self, episode: Episode) -> Shard:
        """An episode that is edited while a job waits gets another shard."""
        files = [signature(path) for path in (episode.raw, *map(episode.dataset.file, episode.entry.files)) if path]
        inputs = repr([self._settings, episode.record.line(), episode.task, files])
        return Shard(self.shard_dir / hashlib.sha256(inputs.encode()).hexdigest()[:24])

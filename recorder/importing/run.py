"""Imports a backlog: workers make the episodes, and this process commits them in the recordings' order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from recorder.builder import quality
from recorder.builder.hooks import HookRunner
from recorder.builder.shards import SHARDS, delete_shards, shards_done
from recorder.cluster.job import new_logs, split_evenly, work_folder
from recorder.cluster.processes import run_in_order
from recorder.errors import InputError, RecorderError
from recorder.importing.backlog import Backlog, path_text
from recorder.importing.identity import size_of
from recorder.importing.job import DAMAGED, ImportJob, ShardedRecording, Span
from recorder.importing.pieces import TakeChoice
from recorder.importing.summary import ImportSummary
from recorder.meta.ledger.discards import id_digest, read_discards
from recorder.meta.ledger.records import Record
from recorder.meta.profile.profile import Profile
from recorder.text import Progress, Tell
from recorder.writers.preflight import require_same_scaling, require_whole_numbers_fit
from recorder.writers.store import Store, open_store
from recorder.writers.workspace.plan import Plan
from recorder.writers.workspace.workspace import Workspace


class BacklogImport:
    def __init__(self, backlog: Backlog, output: Path, profile: Profile, choice: TakeChoice, tell: Tell) -> None:
        if profile.described:
            raise InputError("This profile waits for a publisher to describe itself. Leave out --profile.")
        if profile.hook:
            HookRunner(profile, profile.hook)
        self._backlog, self._profile, self._choice, self._tell = backlog, profile, choice, tell
        self._workspace = Workspace(output)
        self._folder = work_folder(self._workspace.root, "import")
        self._summary = ImportSummary(output=path_text(output), fps=profile.fps)
        self._ids: set[str] = set()
        self._rows: set[tuple[str, bool]] = set()  # each take's digest, and whether it is set aside as damaged
        self._discards: Container[str] = ()

    def run(self, workers: int, progress: Progress) -> ImportSummary:
        with self._store() as store:
            if job := self._job(store):
                committed = 0

                def report() -> None:
                    progress(min(100, int(100 * (committed + shards_done(job.shard_dir)) / len(job.recordings))), 100)

                with closing(run_in_order(job, list(job.recordings), workers, report)) as finished:
                    for name, failure in finished:
                        self._commit_recording(store, job, name, failure)
                        committed += 1
            delete_shards(self._folder / SHARDS)
        return self._summary

    def for_cluster(self, tasks: int) -> ImportJob | None:
        """None if nothing is new."""
        with self._store() as store:
            if job := self._job(store):
                sizes = {name: size_of(self._backlog.recordings[name]) for name in job.recordings}
                job.logs, job.shares = new_logs(self._folder / "logs"), split_evenly(sizes, tasks)
            return job

    @contextmanager
    def _store(self) -> Iterator[Store]:
        for recording in self._backlog.recordings.values():
            if self._workspace.root.is_relative_to(recording.path.resolve()):
                raise InputError(f"{self._workspace.root} is inside {recording.path}. Choose a folder outside it.")
        with self._workspace.claim(tell=self._tell), open_store(self._workspace, self._tell) as store:
            if self._workspace.journal_files():
                raise InputError(f"A crash left takes in {self._workspace.root}. First run `recorder recover` on it.")
            yield store

    def _job(self, store: Store) -> ImportJob | None:
        backlog, whole = self._backlog, set()
        imported, kept = defaultdict[str, list[Span]](list), defaultdict[str, list[Span]](list)
        for record in store.records().values():
            self._remember(record)
            if origin := record.imported:
                imported[origin.content].append(origin.span_ns)
                kept[origin.content] += [] if record.reason else [origin.span_ns]
                whole.add(origin.state)
        new = []
        for name in backlog.recordings:
            if backlog.lacks_times(name):
                self._summary.refuse(name, "--cut-at has no line for it.")
            elif backlog.state(name) in whole:
                self._summary.already += 1
            else:
                new.append(name)
        if not new:
            return None
        usual = backlog.usual_opening(self._profile)
        if not (self._choice.task or self._choice.task_topic or backlog.has_times or usual.recording.task()):
            raise InputError("These recordings do not name their task. Give one with --task, or --task-topic.")
        template = store.adopt(schema := usual.setup.dataset_schema())
        require_whole_numbers_fit(schema, template)
        require_same_scaling(self._workspace.root, self._profile.scaling())
        for note in template.notes:
            self._tell(note)
        self._discards = read_discards(self._workspace.root)
        return ImportJob(
            profile=self._profile,
            template=template,
            choice=self._choice,
            usual=usual.shapes(),
            usual_endpoints=[found.endpoint for found in usual.found],
            shard_dir=self._folder / SHARDS,
            recordings={name: backlog.listed(name) for name in new},
            imported=imported,
            kept=kept,
        )

    def _commit_recording(self, store: Store, job: ImportJob, name: str, failure: str | None) -> None:
        shard = job.shard(name)
        if (about := shard.about()) is None:
            self._summary.refuse(name, f"the process that read it {failure or 'left nothing'}. Run the command again.")
            return
        made = ShardedRecording.model_validate_json(about)
        if self._backlog.state(name) != job.recordings[name].state:
            made.refusal = "it is still being written. Run the command again when it is complete."
        if made.refusal:
            shard.delete()
            if made.is_disk_full:
                raise RecorderError(f"{made.refusal} Then run the command again: it goes on from {name}.")
            self._summary.refuse(name, made.refusal)
            return
        new = [take for take in made.takes if not self._is_known(take.record)]
        self._summary.already += not new
        self._summary.note(name, made.notes, made.remarks)
        for take in new:
            assert take.record.imported
            take.record.imported.state = job.recordings[name].state if take is new[-1] else ""
            with closing(Plan(self._workspace)) as plan:
                contents, in_place = shard.contents(take.contents, plan), self._profile.discards == "flag"
                quality.assess(store, job.template, contents, take.record)
                store.commit(plan, job.template, contents, take.record, in_place=in_place)
            self._remember(take.record)
            self._summary.add(name, take.record, take.why, take.notes)
        shard.delete()

    def _remember(self, record: Record) -> None:
        self._ids.add(record.id)
        if record.imported:
            self._rows.add((record.imported.rows, record.reason == DAMAGED))

    def _is_known(self, record: Record) -> bool:
        """A take from a damaged copy does not stand for the same take from a whole one."""
        rows = record.imported.rows if record.imported else ""
        is_repeated = not self._rows.isdisjoint({(rows, False), (rows, record.reason == DAMAGED)})
        return is_repeated or record.id in self._ids or id_digest(record) in self._discards

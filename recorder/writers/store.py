"""Commits episodes to a dataset and to its `discarded/` folder."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import Timeout

from recorder.meta.format.info import DISCARDED, INFO, STATS, read_info, read_modality
from recorder.meta.format.schema import Schema
from recorder.meta.format.summary import file_hashes
from recorder.meta.ledger.records import LEDGER, Committed, Record, read_ledger
from recorder.writers.appender import Appender
from recorder.writers.episode import EpisodeBuffer, FinishedEpisode
from recorder.writers.preflight import preflight, require_fit
from recorder.writers.template import Template, adopted_template, new_template
from recorder.writers.workspace.plan import Plan, finish_plan
from recorder.writers.workspace.workspace import Workspace

UsedFiles = Mapping[Path, Path | None]  # an episode's input files: where each is to move, or None to delete it


@contextmanager
def open_store(workspace: Workspace, tell: Callable[[str], None]) -> Iterator[Store]:
    """Waits for an earlier writer, then finishes or undoes whatever a crash interrupted."""
    lock = workspace.writer_lock()
    try:
        lock.acquire(timeout=1)
    except Timeout:
        tell("Waiting for the last run to finish saving its takes.")
        lock.acquire()
    try:
        if finish_plan(workspace):
            tell("Finished a commit that was interrupted.")
        shutil.rmtree(workspace.stage, ignore_errors=True)
        yield Store(workspace, tell)
    finally:
        lock.release()


def _metadata_hashes(root: Path) -> bytes:
    return file_hashes(root / name for name in (INFO, STATS, LEDGER))


class Store:
    def __init__(self, workspace: Workspace, tell: Callable[[str], None]) -> None:
        self.workspace = workspace
        self.opening_s = 0.0  # a new episode keeps a thumbnail of every image for this long
        self._root = workspace.root
        self._discarded = workspace.root / DISCARDED
        self._tell = tell
        self._appenders: dict[Path, Appender] = {}
        self._hashes: dict[Path, bytes] = {}  # of each folder's metadata files, as its appender last saw them
        # Each folder's summary from before its last episode. An undo of that episode then needs to read no rows.
        self.earlier_summaries: dict[Path, bytes] = {}

    @property
    def episodes(self) -> int:
        return read_info(self._root).total_episodes if (self._root / INFO).exists() else 0

    def records(self) -> dict[str, Record]:
        """The ledger records of the dataset and of `discarded/`, by take id."""
        return {record.id: record for root in (self._root, self._discarded) for record in read_ledger(root).values()}

    def adopt(self, schema: Schema) -> Template:
        """The template for new episodes of this schema. Raises, and changes nothing, if they do not fit the dataset."""
        existing = [root for root in (self._root, self._discarded) if (root / INFO).exists()]
        if not existing:
            return preflight(self.workspace, schema, new_template(schema), [])
        found = [(root, read_info(root), read_modality(root)) for root in existing]
        for root, info, modality in found:
            require_fit(schema, root, info, modality)
        template = adopted_template(schema, *found[0][1:])
        return preflight(self.workspace, schema, template, [self._appender(root, template).layout for root in existing])

    def new_episode(self, template: Template) -> EpisodeBuffer:
        return EpisodeBuffer(template, Plan(self.workspace), opening_s=self.opening_s)

    def commit(
        self,
        plan: Plan,
        template: Template,
        contents: FinishedEpisode,
        record: Record,
        *,
        in_place: bool = False,
        used: UsedFiles | None = None,
    ) -> Committed:
        """Stores a finished episode. The same atomic step deletes or moves the `used` files.

        A discarded episode goes to `discarded/`. With `in_place`, it goes to the dataset and is flagged there.
        """
        record.problems = list(dict.fromkeys([*record.problems, *contents.problems]))
        try:
            finish_plan(self.workspace)
            root = self._root if record.reason is None or in_place else self._discarded
            written = [root]
            if root != self._root and not (self._root / INFO).exists():
                written.append(self._root)
                empty = self._appender(self._root, template)  # so that the folder is a dataset from its first take
                empty.describe(record)
                empty.flush(plan, template.modality)
            appender = self._appender(root, template)
            self.earlier_summaries[root] = appender.packed_summary
            appender.add(plan, contents, record)
            appender.flush(plan, template.modality)
            for path, target in (used or {}).items():
                if target:
                    plan.put(target, path)
                else:
                    plan.delete(path)
            plan.commit()
            self._hashes |= {folder: _metadata_hashes(folder) for folder in written}
        except BaseException:
            self.drop_cache()
            raise
        return Committed.of(record)

    def drop_cache(self) -> None:
        """Drops the cached state. Call this after a failed commit, or after changing the dataset in another way."""
        self._appenders.clear()
        self.earlier_summaries = {}

    def _appender(self, root: Path, template: Template) -> Appender:
        """The folder's appender. It is replaced if another tool changed the folder between two takes."""
        if (hashes := _metadata_hashes(root)) != self._hashes.get(root) or root not in self._appenders:
            self._hashes[root] = hashes
            self._appenders.pop(root, None)
            info = read_info(root) if (root / INFO).exists() else template.info.model_copy(deep=True)
            self._appenders[root] = Appender.resume(root, info, root == self._discarded, self._tell)
        return self._appenders[root]

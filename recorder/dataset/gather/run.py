"""One gathering: what changed at the sources first, then the new takes."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import compress, islice
from pathlib import Path

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.edit.editor import Editor
from recorder.dataset.export.duplicates import as_episode, merge_duplicates
from recorder.dataset.export.exporter import check_reasons, included
from recorder.dataset.export.history import HISTORY, history_line, options_of
from recorder.dataset.export.request import ExportRequest
from recorder.dataset.gather.append import stage_first_takes, stage_takes
from recorder.dataset.gather.changes import CarriedChanges
from recorder.dataset.gather.options import earlier_options, lasting, require_gatherable, require_same
from recorder.dataset.gather.pairing import SourceTake, first_seen, source_takes, without_doubled_rows
from recorder.dataset.gather.seen import GATHERED, SeenTake, read_seen, said_of, stage_seen
from recorder.dataset.query.choice import matching
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.folder import holds_discards
from recorder.dataset.read.scores import default_repo_id, local_repo_id, rename_scored
from recorder.errors import BusyError, DatasetError, InputError, for_a_person
from recorder.meta.format.info import INFO
from recorder.meta.format.score_files import DEFAULT_SCORES
from recorder.text import Progress, Tell, canonical, counted
from recorder.writers.store import Store, open_store
from recorder.writers.workspace.plan import Plan
from recorder.writers.workspace.score_guard import default_scores
from recorder.writers.workspace.workspace import Workspace

_ATTEMPTS = 5


@dataclass
class Gathered:
    kept: int = 0  # new takes
    discarded: int = 0
    changed: set[str] = field(default_factory=set)  # earlier takes with a new verdict, task or label
    episodes: int = 0  # in the dataset now
    unread: dict[Path, str] = field(default_factory=dict)  # sources that could not be opened, and why


def gather(
    folders: Sequence[Path],
    into: Path,
    request: ExportRequest,
    tell: Tell,
    progress: Progress,
    new_options: bool = False,
) -> Gathered:
    """The request gives only the options. A source that cannot be opened does not hold up the others."""
    require_gatherable(options_of(request))
    workspace, done, tell = Workspace(into), Gathered(), cache(tell)
    roots = [root for root in dict.fromkeys(Workspace(folder).root for folder in folders) if root != workspace.root]
    if not roots:
        raise InputError(f"Name a dataset other than {workspace.root} to gather from.")
    if holds_discards(workspace.root) or any(map(workspace.root.is_relative_to, roots)):
        raise InputError(f"{workspace.root} is inside another dataset. Choose a folder outside it.")
    with workspace.claim(is_edit=True, tell=tell), open_store(workspace, tell) as store:
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                with ExitStack() as opened:
                    sources = [opened.enter_context(source) for source in _open(roots, done, tell)]
                    Gathering(store, replace(request, sources=sources), done, tell, progress).run(new_options)
                break
            except BusyError:  # an operator's undo, or an edit at a station
                if not attempts_left:
                    raise
        done.episodes = store.episodes
    return done


def _open(roots: Sequence[Path], done: Gathered, tell: Tell) -> list[Dataset]:
    sources, done.unread = [], {}
    for root in roots:
        if Workspace(root).folder.is_dir() and not (root / INFO).exists() and not Workspace(root).plan.exists():
            tell(f"{root} has no take yet.")
            continue
        try:
            source = Dataset(root)
            _ = source.everything
            sources.append(source)
        except BusyError:
            raise
        except (DatasetError, OSError) as error:
            if len(done.unread) == len(roots) - 1:
                raise
            done.unread[root] = for_a_person(error)
    return sources


class Gathering:
    def __init__(self, store: Store, request: ExportRequest, done: Gathered, tell: Tell, progress: Progress) -> None:
        self._store, self._request, self._done, self._tell, self._progress = store, request, done, tell, progress
        self._root, self._editor = store.workspace.root, Editor(store, tell)
        self._is_repeated = False  # the last run had the same options

    @property
    def _gathered(self) -> Dataset | None:
        return self._editor.dataset if (self._root / INFO).exists() else None

    @property
    def _repo_id(self) -> str:
        """For scores that come from a source. With the source's id, training or a push would go to that repository."""
        return local_repo_id(self._root) if self._gathered is None else default_repo_id(self._gathered)

    def run(self, new_options: bool) -> None:
        request, gathered, options = self._request, self._gathered, options_of(self._request)
        if gathered is not None:
            require_same(gathered, options, new_options)
        seen = {} if gathered is None else read_seen(gathered.file(GATHERED))
        own = {} if gathered is None else {episode.id: episode.judged for episode in gathered.everything}
        takes = source_takes(request.sources, gathered, seen)
        for copy in (take.latest for take in takes if request.columns.rename_task):
            copy.task = request.columns.new_task(copy.task or copy.episode.task) or copy.task
        # Once a condition has been accepted, a station that was emptied must not make it an error.
        is_repeated = self._is_repeated = earlier_options(gathered) == lasting(options)
        fits = matching(
            [as_episode(t.latest) for t in takes], request.where, self._tell, [*own.values()], not is_repeated
        )
        reasons = {word.strip().lower() for word in request.include}
        reasons |= set() if is_repeated else check_reasons(request.sources, request.include)
        included((take.latest for take in takes), reasons)

        changes, updated = self._changes(takes, own, seen)
        self._tell_of_strays([t for t, is_chosen in zip(takes, fits, strict=True) if not is_chosen], changes)
        self._commit_changes(changes, updated)
        new = [take for take in compress(takes, fits) if take.seen is None or _is_back(take, own)]
        new = without_doubled_rows(new, [*own.values()], request.sources, self._tell)
        _give_ids(new, {*own, *seen})
        if gathered is None:
            if not (first := [take for take in new if take.latest.record.reason is None]):
                return
            self._add(first)
            new = [take for take in new if take.latest.record.reason is not None]
        if new:
            self._add(new)
        elif gathered is not None and (changes.dates or not is_repeated):
            with self._editor.plan() as plan:
                plan.append(self._root / HISTORY, history_line(request, request.sources, []))

    def _changes(
        self, takes: Sequence[SourceTake], own: dict[str, Episode], seen: dict[str, SeenTake]
    ) -> tuple[CarriedChanges, list[SeenTake]]:
        changes, updated = CarriedChanges(), []
        known = [(take, take.seen) for take in takes if take.seen and take.seen.id in own]
        adopted = {each.id: each for each in first_seen([take for take, before in known if before.id not in seen])}
        outdated = 0
        for take, before in known:
            theirs, after = as_episode(take.latest), adopted.get(before.id, before)
            content = theirs.record.content
            outdated += len(theirs) != after.length or bool(content and content.rows != after.rows)
            if (now := said_of(theirs, take.is_waiting)) != before.said:
                after = after.model_copy(update={"said": changes.follow(own[before.id], theirs, now, before)})
            if not {*take.keys} <= {*after.keys}:
                after = after.model_copy(update={"keys": sorted({*after.keys, *take.keys})})
            updated += [after] if after is not before and after != before else []
        held = {before.id for _, before in known}
        absent = [(own[name], seen.get(name) or SeenTake(id=name)) for name in own if name not in held]
        updated += changes.follow_discards(absent, self._request.sources)
        if outdated:
            self._tell(
                f"The rows of {counted(outdated, 'take')} have changed since. {self._root} keeps the earlier ones."
            )
        if changes.overruled:
            self._tell(f"Keeping later edits to {counted(len(changes.overruled), 'take')} that a source changed too.")
        return changes, updated

    def _tell_of_strays(self, unchosen: Sequence[SourceTake], changes: CarriedChanges) -> None:
        names = [take.seen.id for take in unchosen if take.seen and take.latest.record.reason is None]
        if names := [name for name in names if name in changes.dates]:
            self._tell(f"After their changes, these no longer meet the condition, but stay: {' '.join(names)}")

    def _commit_changes(self, changes: CarriedChanges, updated: Sequence[SeenTake]) -> None:
        changes.apply(self._editor, self._progress)
        self._done.changed |= changes.dates.keys()
        if not updated:
            return
        with self._editor.plan() as plan:
            if changes.dates:
                dates = {e.id: e.record.edited for e in self._editor.dataset.everything}
                amended = {name: {"edited": dates[name] | carried} for name, carried in changes.dates.items()}
                self._editor.stage_amendments(plan, amended)
            if any("auto" in carried for carried in changes.dates.values()):
                self._stage_scores(plan)
            stage_seen(plan, self._root, updated)

    def _stage_scores(self, plan: Plan) -> None:
        """Once a source is annotated, the gathered dataset is scored with its options, and that is kept up to date."""
        scores = (folder / DEFAULT_SCORES for folder in (self._root, *(each.root for each in self._request.sources)))
        if (found := next(filter(None, map(default_scores, scores)), None)) and found.path != plan.last_scores:
            plan.last_scores = plan.new_file()
            found.copy(plan.last_scores, found.withheld, empty=True)
            rename_scored(plan.last_scores, self._repo_id)
        plan.write(self._root / INFO, (self._root / INFO).read_bytes())  # the commit takes the totals from it

    def _add(self, takes: Sequence[SourceTake]) -> None:
        """One commit, which also notes that they were gathered."""
        (request, copies), seen = _reshaped(self._request, takes, self._is_repeated), first_seen(takes)
        for take, each in zip(takes, seen, strict=True):
            each.said = said_of(as_episode(take.latest), take.is_waiting)
        with self._editor.plan() as plan:
            stage_seen(plan, self._root, seen)
            plan.append(self._root / HISTORY, history_line(request, request.sources, [copy.episode for copy in copies]))
            if (gathered := self._gathered) is None:
                stage_first_takes(plan, self._root, request, copies, self._tell, self._progress)
            else:
                stage_takes(plan, self._store, gathered, request, copies, self._tell, self._progress)
            for name in (name for name in plan.scores() if not (self._root / name).exists()):
                rename_scored(plan.source_of(self._root / name), self._repo_id)
        self._done.kept += (kept := sum(copy.record.reason is None for copy in copies))
        self._done.discarded += len(copies) - kept


def _reshaped(
    request: ExportRequest, takes: Sequence[SourceTake], is_repeated: bool
) -> tuple[ExportRequest, list[EpisodeCopy]]:
    """The request with its columns changed, and the takes as its sources then have them."""
    request = replace(request, given=options_of(request))
    if is_repeated and (renames := request.columns.rename_task):  # a station may no longer list a task
        listed = {canonical(task) for source in request.sources for each in source.everything for task in each.tasks}
        renames = {old: new for old, new in renames.items() if canonical(old) in listed}
        request = replace(request, columns=replace(request.columns, rename_task=renames))
    if not request.columns:
        return request, [take.latest for take in takes]
    request = replace(request, episodes=[e for take in takes for e in take.copies]).with_reshaped_sources()
    views = iter(request.episodes or ())
    copies = [merge_duplicates(list(islice(views, len(take.copies)))) for take in takes]
    for copy, take in zip(copies, takes, strict=True):
        copy.record = copy.record.model_copy(update=take.latest.record.model_dump(include={"id", "reason", "edited"}))
    return request, copies


def _is_back(take: SourceTake, own: Collection[str]) -> bool:
    """A take that was deleted here stays deleted, unless a source has restored it since."""
    assert take.seen
    before, record = take.seen.said.get("verdict"), take.latest.record
    if take.seen.id in own or record.reason is not None or not (before and before.digest):
        return False
    return before.is_waiting or record.edited.get("verdict", before.at) > before.at


def _give_ids(takes: Sequence[SourceTake], used: set[str]) -> None:
    """Different takes from other tools can have the same id."""
    for take in takes:
        record = take.latest.record
        record.id = take.seen.id if take.seen else record.id
        while not take.seen and record.id in used:
            record.id = "e" + hashlib.sha256(f"{record.id} {take.keys[0]}".encode()).hexdigest()[:12]
        used.add(record.id)

"""Carries verdicts, tasks and labels that changed at a source over to the takes that were gathered before."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.edit.editor import Editor
from recorder.dataset.edit.subtask_columns import set_labels
from recorder.dataset.export.duplicates import LABELS_OF_ROWS, apply_discards, as_episode
from recorder.dataset.gather.seen import FOLLOWED, Said, SeenTake, digest_of, said_of
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.meta.format.picked_rows import PickedRows, step_between
from recorder.meta.labels import Labels
from recorder.text import Progress

_NOTHING = Said()


@dataclass
class CarriedChanges:
    """All are keyed by the take's id in the gathered dataset."""

    labels: dict[str, Labels] = field(default_factory=dict)
    verdicts: dict[str, str | None] = field(default_factory=dict)
    tasks: dict[str, str] = field(default_factory=dict)
    dates: dict[str, dict[str, datetime]] = field(default_factory=dict)  # of each value that is carried over
    overruled: set[str] = field(default_factory=set)  # a source's change lost against a later edit here

    def follow(self, own: Episode, theirs: Episode, now: Mapping[str, Said], seen: SeenTake) -> dict[str, Said]:
        """Notes what to change in `own`. Returns what the sources have said, for the next time."""
        said, ours, labels = dict(seen.said), said_of(own), _on_rows_of(own, theirs)
        for name in FOLLOWED:
            new, before, here = (each.get(name, _NOTHING) for each in (now, seen.said, ours))
            if new.at < before.at and not before.is_waiting:  # an older copy, such as a backup
                continue
            said[name] = new
            if new.digest in (before.digest, here.digest) or (name in LABELS_OF_ROWS and labels is None):
                continue
            if name == "verdict" and theirs.reason and own.reason and new.at == before.at:
                continue  # the same discard, from a list that has no reasons
            if new.at > here.at or (here.digest == before.digest and here.at <= before.at):
                self._carry(own, theirs, labels or theirs.labels, name)
                self.dates.setdefault(own.id, {})[name] = max(new.at, here.at)
            else:
                self.overruled.add(own.id)
        return {name: value for name, value in said.items() if value != _NOTHING}

    def follow_discards(self, absent: Sequence[tuple[Episode, SeenTake]], sources: Sequence[Dataset]) -> list[SeenTake]:
        """For takes that no source holds any more. A source's list of discards outlives its `discarded/` folder."""
        kept = [(own, seen) for own, seen in absent if not seen.said.get("verdict", _NOTHING).digest]
        copies = [
            EpisodeCopy.of(own, reason=None, edited={"verdict": seen.said.get("verdict", _NOTHING).at})
            for own, seen in kept
        ]
        apply_discards(copies, sources)
        changed = []
        for (own, seen), copy in zip(kept, copies, strict=True):
            if reason := copy.record.reason:
                verdict = Said(digest=digest_of(reason), at=copy.record.edited["verdict"])
                said = self.follow(own, as_episode(copy), seen.said | {"verdict": verdict}, seen)
                changed.append(seen.model_copy(update={"said": said}))
        return changed

    def apply(self, editor: Editor, progress: Progress) -> None:
        """Each step is one commit. After a crash, the next gathering finds what is left to do."""
        if self.labels:
            set_labels(editor, self.labels)
        if self.verdicts or self.tasks:
            discard = {name: reason for name, reason in self.verdicts.items() if reason is not None}
            restore = [name for name in self.verdicts if name not in discard]
            editor.apply(discard=discard, restore=restore, relabel=self.tasks, progress=progress)

    def _carry(self, own: Episode, theirs: Episode, labels: Labels, name: str) -> None:
        if name == "verdict":
            self.verdicts[own.id] = theirs.reason
        elif name == "task":
            self.tasks |= {own.id: theirs.task} if theirs.task else {}
        else:
            self.labels[own.id] = self.labels.get(own.id, own.labels).model_copy(update={name: getattr(labels, name)})


def _on_rows_of(own: Episode, theirs: Episode) -> Labels | None:
    """The source's labels at the gathered rate. None if either copy was cut, so that its rows are other rows."""
    rows = PickedRows(0, len(theirs), step_between(theirs.dataset.fps, own.dataset.fps))
    if len(rows) != len(own):
        return None
    return theirs.labels if rows.step == 1 else theirs.labels.within(rows)

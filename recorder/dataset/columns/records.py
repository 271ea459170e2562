"""Makes an episode's line in the ledger follow a step of a reshape."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

from recorder.dataset.columns.column_map import ColumnMap
from recorder.meta.ledger.records import RawLink, Record

Item = TypeVar("Item")


class RecordMapper:
    def __init__(self, step: ColumnMap) -> None:
        self._step = step
        self._keys = {old: new for old in step.before if (new := step.new_key(old)) != old}  # None if it is gone
        self._subjects = self._keys | step.streams

    def mapped(self, record: Record, tasks: list[str]) -> Record:
        """Leaves the digest of the rows, and the measures of motion, which need the rows themselves."""
        step, keys = self._step, self._keys
        changes: dict[str, object] = {}
        if self._subjects or step.slices:
            for name in ("pixels", "checksums", "calibration", "non_finite"):
                changes[name] = _rekeyed(getattr(record, name), keys)
            for name in ("health", "latencies_s"):
                changes[name] = _rekeyed(getattr(record, name), step.streams)
            changes |= {"scaling": dict(self._scaling(record.scaling)), "problems": list(self._problems(record))}
            if content := record.content:
                changes["content"] = content.model_copy(update={"videos": _rekeyed(content.videos, keys)})
            if record.raw:
                changes["raw"] = self._raw(record.raw)
        if measures := record.measures:
            task = step.tasks.get(measures.task, measures.task)
            changes["measures"] = measures.model_copy(
                update={"task": task, "cameras": _rekeyed(measures.cameras, keys)}
            )
        record = record.model_copy(update=changes)
        if any(step.tasks.get(task, task) != task for task in tasks):
            record = record.amended({}, also="task")
        return record.amended({}, also="rows") if step.functions.keys() & step.before.keys() else record

    def _raw(self, link: RawLink) -> RawLink:
        keys, earlier = self._keys, link.renamed
        renamed = {made: keys.get(now, now) if now else None for made, now in earlier.items()}
        renamed |= {old: new for old, new in keys.items() if old not in (*earlier, *earlier.values())}
        return link.model_copy(update={"renamed": {made: now for made, now in renamed.items() if made != now}})

    def _scaling(self, scaling: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        parts = {name.partition(".")[2]: new for name, new in self._step.slices.items()}
        for name, text in scaling.items():
            part, _, old = name.rpartition(" of ")
            if key := self._keys.get(old, old):
                yield f"{parts.get(part, part)} of {key}", text

    def _problems(self, record: Record) -> Iterator[str]:
        """A problem names its stream or feature first, and is dropped with it."""
        names = "|".join(map(re.escape, sorted(self._subjects, key=len, reverse=True))) or "(?!)"
        for problem in record.problems:
            if not (found := re.match(rf"(the calibration of |\d+ rows of )?({names})([ :'].*)", problem, re.DOTALL)):
                yield problem
            elif new := self._subjects[found[2]]:
                yield f"{found[1] or ''}{new}{found[3]}"


def _rekeyed(values: Mapping[str, Item], keys: Mapping[str, str | None]) -> dict[str, Item]:
    return {new: value for old, value in values.items() if (new := keys.get(old, old))}

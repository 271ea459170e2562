"""Checks the frame tables."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

import numpy as np

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.checks.timing import TimingCheck
from recorder.dataset.check.findings import BY_TIME, EVO, GROOTS, LEROBOT, LEROBOTS, OPENPI, TRAINERS
from recorder.dataset.check.reading.row_facts import RowFacts
from recorder.dataset.check.remedies import Remedy
from recorder.meta.format.info import INFO
from recorder.meta.format.layouts.base import Entry
from recorder.meta.format.modality import DEFAULT_COLUMN
from recorder.meta.format.schema import STANDARD, Feature, scalar

# The trainers that read each standard column. `task_index` is checked with the tasks.
_READERS = {"timestamp": BY_TIME, "episode_index": LEROBOTS, "index": (LEROBOT,), "frame_index": (LEROBOT,)}


class RowCheck:
    def __init__(self, checked: CheckedDataset, timing: TimingCheck) -> None:
        self._checked, self._timing = checked, timing
        self._declared = checked.info.columns | checked.info.stills
        self._seen: list[Entry] = []
        self._lacking: dict[str, list[Entry]] = defaultdict(list)
        self._undeclared: dict[str, list[Entry]] = defaultdict(list)
        self._misshapen: dict[str, list[Entry]] = defaultdict(list)
        self._stored: dict[str, list[Feature | None]] = defaultdict(list)  # of undeclared or misshapen columns
        self._types: dict[str, set[str]] = defaultdict(set)
        self._listed_scalars: dict[str, Path] = {}
        self._indices: dict[int, tuple[int, int]] = {}  # each episode's first and last
        self.absent: set[str] = set()  # declared columns that no episode holds
        self.has_new_list_type = False  # in the `huggingface` metadata, which the `datasets` of openpi rejects
        self.has_unmarked_stills = False  # that metadata does not mark the images, so openpi does not decode them

    def add(self, entry: Entry, facts: RowFacts) -> None:
        checked = self._checked
        self._seen.append(entry)
        self.has_new_list_type |= facts.has_new_list_type
        self.has_unmarked_stills |= facts.has_unmarked_stills
        for key in facts.lacking:
            self._lacking[key].append(entry)
        for entries, forms in (self._undeclared, facts.undeclared), (self._misshapen, facts.misshapen):
            for key, form in forms.items():
                entries[key].append(entry)
                if form not in self._stored[key]:
                    self._stored[key].append(form)
        for key, kind in facts.types.items():
            self._types[key].add(kind)
        self._listed_scalars |= dict.fromkeys(facts.listed_scalars, entry.data)
        if facts.order is not None:
            checked.corrections[entry.index].order = np.array(facts.order)
            checked.fault("index", "has its rows out of order", entry.data, entry.index)
        if facts.indices:
            self._indices[entry.index] = facts.indices
        for key, message in facts.misnumbered.items():
            checked.fault("index", message, entry.data, entry.index, blocks=_READERS[key])
        self._timing.add_rows(entry.index, entry.data, facts)

    def finish(self) -> None:
        checked = self._checked
        for key in STANDARD if self._seen else ():
            self._check_standard(key)
        for key in (key for key in self._declared if key not in STANDARD):
            self._check_presence(key)
            self._check_form(key)
        for key, entries in self._undeclared.items():
            if len(entries) == len(self._seen) and self._one_form(key):
                self._report_undeclared(key)
            else:
                self._drop(key, entries, f"has a column {key} that others lack, or that {INFO} cannot declare")
        for key, path in self._listed_scalars.items():
            if checked.has_format_for(LEROBOT) or key in ("task_index", "timestamp"):
                blocks = tuple(filter(checked.has_format_for, (LEROBOT, *GROOTS, EVO)))
                checked.fault("column", f"holds {key} as lists of one value", path, blocks=blocks)
        for index, (first, _) in self._indices.items():
            due = self._indices[index - 1][1] + 1 if index - 1 in self._indices else first if index else 0
            if first != due:
                message = f"has `index` from {first}, where {due} is expected"
                checked.fault("index", message, checked.entries[index].data, index, blocks=_READERS["index"])

    def _report_undeclared(self, key: str) -> None:
        report = self._checked.fault if self._checked.has_format_for(LEROBOT) else self._checked.warn
        report("column", f"does not declare the column {key}", INFO)

    def _one_form(self, key: str) -> Feature | None:
        return self._stored[key][0] if len(self._stored[key]) == 1 else None

    def _check_standard(self, key: str) -> None:
        """A repair can compute every standard column except `task_index` from the row's position."""
        checked, blocks, lacking = self._checked, _READERS.get(key, ()), self._lacking[key]
        if len(lacking) < len(self._seen):
            for entry in lacking:
                checked.fault("column", f"lacks the column {key}", entry.data, entry.index, blocks=(*blocks, OPENPI))
            if key not in self._declared:
                self._report_undeclared(key)
        elif key in self._declared:
            self.absent.add(key)
            checked.fault("column", f"declares {key}, which no episode holds", INFO, blocks=blocks)
        elif key == "frame_index":
            checked.warn("column", f"has no {key} column", INFO)
        else:
            checked.fault("column", f"has no {key} column", INFO, blocks=blocks)
        for entry in self._misshapen[key]:
            checked.corrections[entry.index].dropped.add(key)
            checked.fault("shape", f"does not hold {key} as one number a row", entry.data, entry.index)
        due, declared = np.dtype(STANDARD[key].dtype), self._declared.get(key, STANDARD[key])
        is_scalar = declared.is_numeric and declared.shape in ((1,), ())
        types = list(map(np.dtype, self._types[key]))
        if not is_scalar or any((kind.kind == "f") != (due.kind == "f") for kind in types):
            checked.features[key] = STANDARD[key].model_copy()
            checked.fault("column", f"does not have {key} as {due} [1]", INFO, blocks=LEROBOTS)
        if key == "timestamp" and (key not in checked.features or np.dtype("float64") in types):
            checked.features[key] = scalar("float64")  # a repair must not round them

    def _check_presence(self, key: str) -> None:
        """If some episodes lack a column, either they are set aside or the column is dropped: whichever loses less."""
        checked, lacking = self._checked, self._lacking[key]
        if lacking and len(lacking) == len(self._seen):
            self.absent.add(key)
            blocks = TRAINERS if key in DEFAULT_COLUMN.values() else (LEROBOT,)
            checked.fault("column", f"declares {key}, which no episode holds", INFO, blocks=blocks)
        elif 2 * len(lacking) > len(self._seen) and key not in DEFAULT_COLUMN.values():
            without = {entry.index for entry in lacking}
            del checked.features[key]
            self._drop(key, [e for e in self._seen if e.index not in without], f"has a column {key} that most lack")
        else:
            for entry in lacking:
                checked.mark_lost("column", f"lacks the column {key}", entry.data, entry.index)

    def _check_form(self, key: str) -> None:
        """Checks a column's type and shape. If all episodes agree with each other, `info.json` is wrong."""
        checked, declared, types = self._checked, self._declared[key], self._types[key]
        if key not in checked.features:
            return
        stored, wanted = None if types else self._one_form(key), f"{declared.dtype} {list(declared.shape)}"
        if types and (widest := np.result_type(*sorted(types))) != declared.dtype:
            loses_values = widest.kind == "f" and np.dtype(declared.dtype).kind != "f"
            if loses_values or (len(types) > 1 and not np.can_cast(widest, declared.dtype)):
                stored = declared.model_copy(update={"dtype": str(widest)})
        if stored:
            checked.features[key] = stored
            message = f"declares {key} as {wanted}, but the rows hold {stored.dtype} {list(stored.shape)}"
            checked.fault("shape", message, INFO, blocks=(LEROBOT,))
        for entry in self._misshapen[key] if types or not stored else ():
            checked.mark_lost("shape", f"does not hold {key} as {wanted}", entry.data, entry.index)

    def _drop(self, key: str, entries: list[Entry], message: str) -> None:
        checked = self._checked
        for entry in entries:
            checked.corrections[entry.index].dropped.add(key)
            checked.fault("odd column", message, entry.data, entry.index, remedy=Remedy.DROP_COLUMN, blocks=LEROBOTS)

"""A dataset that may be broken, and what has been found in it so far."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from recorder.dataset.check.findings import FORMATS, GROOTS, TRAINERS, Finding
from recorder.dataset.check.remedies import Remedy
from recorder.dataset.check.row_reader import RowRun, whole_numbers
from recorder.dataset.check.sharing import sharing_with
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import to_numpy
from recorder.meta.format.info import MODALITY, read_modality
from recorder.meta.format.layouts.base import Clip, Entry
from recorder.meta.format.layouts.list_damage import ListDamage
from recorder.meta.format.schema import STANDARD
from recorder.meta.ledger.pending import PENDING, read_moves
from recorder.meta.ledger.reconcile import reconcile
from recorder.meta.ledger.records import LEDGER, Record, checked_lines, is_header, readable_records

NO_TASK = -1
_LFS_POINTER = b"version https://git-lfs"
_UNCHECKED_FIELDS: dict[str, object] = {"measures": None, "pixels": {}, "script_config": {}, "health": {}}


@dataclass
class Correction:
    """What a repair changes in an episode's rows, besides their indices and timestamps."""

    dropped: set[str] = field(default_factory=set)  # columns
    tasks: dict[int, int] = field(default_factory=dict)  # the new `task_index` for each old one
    order: Array | None = None


class CheckedDataset(Dataset):
    """Opens any folder with a valid `info.json`, and writes nothing. `episodes` is empty until `build_episodes`."""

    def __init__(self, root: Path, whole_records: bool = False) -> None:
        """`whole_records` keeps the large fields of the ledger's records, which only a repair needs."""
        self.damage: ListDamage = ListDamage()
        self._read_description(root)
        self.findings: list[Finding] = []
        self.lost: set[int] = set()  # episodes that cannot be read correctly
        self.layout.require_right_paths()  # or every episode would seem to have lost its files
        self.listed = self.layout.episodes()
        self.unlisted: set[int] = set()  # episodes that a repair adds to the list
        self.runs: dict[int, RowRun] = {}  # where each episode's rows really are
        self.corrections: dict[int, Correction] = defaultdict(Correction)
        self.entries = {entry.index: entry for entry in reversed(self.listed)}  # corrected as the rows are read
        self.episodes, self.discarded = [], None
        try:
            self.modality = read_modality(root)
        except DatasetError as error:
            self.modality = None
            self.fault("modality", self._cause(error, MODALITY), MODALITY, remedy=Remedy.CORRECT_FILE, blocks=GROOTS)
        try:
            read_moves(self.file(PENDING))
        except DatasetError:
            self.waiting = {}
            message = "is damaged. It lists discards from the review page"
            self.fault("pending", message, PENDING, remedy=Remedy.CORRECT_FILE)
        self._dropped = {} if whole_records else _UNCHECKED_FIELDS

    @cached_property
    def ledger(self) -> dict[int, Record]:
        """Reports a damaged ledger when it is first used."""
        if not (path := self.root / LEDGER).exists():
            return {}
        try:
            with path.open("rb") as file:
                return self._by_number(record for _, record in checked_lines(file, path))
        except DatasetError as error:
            with path.open("rb") as lines:
                remedy = Remedy.REBUILD if is_header(lines.readline()) else Remedy.UPGRADE
            self.fault("ledger", self._cause(error, LEDGER), LEDGER, remedy=remedy, blocks=())
            return self._by_number(readable_records(self.root))

    def has_format_for(self, trainer: str) -> bool:
        return self.info.codebase_version in FORMATS[trainer]

    @property
    def rows_are_in_order(self) -> bool:
        places = (run.place for _, run in sorted(self.runs.items()))
        return all(before <= after for before, after in pairwise(places))

    def fault(self, code: str, message: str, file: Path | None = None, episode: int | None = None, **more: Any) -> None:
        """Takes the same arguments as `warn`. By default, a fault blocks every trainer."""
        more.setdefault("blocks", TRAINERS)
        self.warn(code, message, file, episode, **more)
        self.findings[-1].level = "fault"

    def warn(
        self,
        code: str,
        message: str,
        file: Path | None = None,
        episode: int | None = None,
        *,
        remedy: Remedy = Remedy.REBUILD,
        blocks: tuple[str, ...] = (),
        **values: str,
    ) -> None:
        """`values` fill the remedy's text."""
        finding = Finding(level="warning", code=code, message=message, episode=episode, kind=remedy, values=values)
        finding.file, finding.blocks = file.as_posix() if file else None, blocks
        self.findings.append(finding)

    def mark_lost(self, code: str, message: str, file: Path, episode: int, remedy: Remedy = Remedy.SET_ASIDE) -> None:
        self.lost.add(episode)
        self.fault(code, message, file, episode, remedy=remedy)

    def mark_unreadable(self, file: Path, episode: int) -> None:
        """Marks the episode as lost because this file cannot be read, and reports why."""
        code, message, remedy = self.obstacle(file) or ("damaged", "is cut short or damaged", Remedy.SET_ASIDE)
        if code == "damaged" and not os.access(self.root / file, os.R_OK):
            message, remedy = "may not be read by this user", Remedy.PUT_BACK
        elif code == "damaged" and self._is_lfs_pointer(file):
            message, remedy = "is only a Git LFS pointer (`git lfs pull` fetches the file)", Remedy.PUT_BACK
        self.mark_lost(code, message, file, episode, remedy)

    def correct_clip(
        self, episode: int, key: str, clip: Clip, message: str, blocks: tuple[str, ...] = TRAINERS
    ) -> None:
        """Reports that the list names the wrong video for an episode, and corrects the entry."""
        self.fault("place", message, self.layout.EPISODES, episode, blocks=blocks)
        self.set_clip(episode, key, clip)

    def set_clip(self, episode: int, key: str, clip: Clip) -> None:
        entry = self.entries[episode]
        self.entries[episode] = replace(entry, videos=entry.videos | {key: clip})

    def report_mismatch(self, code: str, message: str, episode: int, blocks: tuple[str, ...] = TRAINERS) -> None:
        """Reports an intact episode that cannot be trained on with the others. In `discarded/`, that is no fault."""
        if not self.holds_discards:
            self.fault(code, message, None, episode, remedy=Remedy.DISCARD_AS, blocks=blocks, reason=code)

    def obstacle(self, file: Path) -> tuple[str, str, Remedy] | None:
        """The code, message and remedy, if the file cannot even be opened."""
        if self._folder.is_plain_file(file):
            return None
        try:
            return None if self.file(file).is_file() else ("missing", "is missing", Remedy.SET_ASIDE)
        except (DatasetError, RuntimeError):
            if os.path.isfile(self.root / file):  # noqa: PTH113 - does not raise on a loop of links
                return "link", "is a link that leads outside the dataset", Remedy.COPY
            return "link", "is not a plain file, or a link to one", Remedy.PUT_BACK

    def rows_of(self, entry: Entry, names: Sequence[str] | None) -> pa.Table:
        """Reads the rows from where they really are, and applies their correction."""
        run, correction = self.runs[entry.index], self.corrections[entry.index]
        table = super().rows_of(replace(entry, length=run.file_rows), names).slice(run.start, run.length)
        table = table.drop_columns([name for name in table.column_names if name in correction.dropped])
        if correction.tasks and (names is None or "task_index" in names):
            old = np.full(run.length, NO_TASK)
            if "task_index" in table.column_names:
                old = whole_numbers(to_numpy(table["task_index"], STANDARD["task_index"]))
                table = table.drop_columns(["task_index"])
            columns = dict(zip(table.column_names, table.columns, strict=True))
            table = pa.table(columns | {"task_index": [correction.tasks[number] for number in old.tolist()]})
        return table if correction.order is None else table.take(correction.order)

    def build_episodes(self) -> None:
        entries = [self.entries[index] for index in sorted(self.entries)]
        found = self.reconciled = reconcile(self.layout, entries, self.ledger, self.holds_discards)
        pairs = list(zip(found.entries, found.records, strict=True))
        self.episodes = [Episode(self, entry, record) for entry, record in pairs if entry.index not in self.lost]
        found.unmatched += [record for entry, record in pairs if entry.index in self.lost]

    def _by_number(self, records: Iterable[Record]) -> dict[int, Record]:
        found, last = {}, None
        for record in records:
            vars(record).update(self._dropped)
            if self._dropped and last and record.content:
                sharing_with(last.content, record.content)
            last = found[record.episode_index] = sharing_with(last if self._dropped else None, record)
        return found

    def _is_lfs_pointer(self, file: Path) -> bool:
        with (self.root / file).open("rb") as content:
            return content.read(len(_LFS_POINTER)) == _LFS_POINTER

    def _cause(self, error: DatasetError, file: Path) -> str:
        """The error's message, without the file name at its start and the advice at its end."""
        return str(error).removeprefix(str(self.root / file)).rpartition(". ")[0].lstrip(", ")

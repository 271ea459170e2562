"""A dataset that may be broken, and what has been found in it so far."""

from __future__ import annotations

from pathlib import Path

from recorder.dataset.check.findings import GROOTS, REPAIR, SET_ASIDE, TRAINERS, Finding
from recorder.dataset.check.listing import ListingV2, ListingV3
from recorder.dataset.reader import Dataset, Episode
from recorder.errors import DatasetError
from recorder.meta.info import MODALITY, read_modality
from recorder.meta.layout import Entry
from recorder.meta.ledger import LEDGER, is_header, read_ledger, readable_records
from recorder.meta.reconcile import reconcile


class Suspect(Dataset):
    """It opens whatever has a valid `info.json`, and writes nothing. Its `episodes` are those given to `admit`."""

    layout: ListingV2 | ListingV3

    def __init__(self, root: Path) -> None:
        self._read_description(root)
        self.findings: list[Finding] = []
        self.lost: set[int] = set()  # episodes that cannot be read as they should be
        self.listed = self.layout.episodes()
        self.entries = {entry.index: entry for entry in reversed(self.listed)}  # corrected as the rows are read
        self.episodes, self.discarded = [], None
        try:
            self.modality = read_modality(root)
        except DatasetError as error:
            self.modality = None
            self.fault("modality", self._cause(error, MODALITY), MODALITY, remedy="Mend it", blocks=GROOTS)
        self._check_ledger()

    @property
    def is_v3(self) -> bool:
        return self.info.codebase_version == "v3.0"

    def fault(
        self,
        code: str,
        message: str,
        file: Path | None = None,
        episode: int | None = None,
        *,
        remedy: str = REPAIR,
        blocks: tuple[str, ...] = TRAINERS,
    ) -> None:
        self.warn(code, message, file, episode, remedy=remedy)
        self.findings[-1].level, self.findings[-1].blocks = "fault", blocks

    def warn(
        self, code: str, message: str, file: Path | None = None, episode: int | None = None, *, remedy: str = REPAIR
    ) -> None:
        name = file.as_posix() if file else None
        self.findings.append(
            Finding(level="warning", code=code, message=message, episode=episode, file=name, remedy=remedy)
        )

    def lose(self, code: str, message: str, file: Path, episode: int) -> None:
        self.lost.add(episode)
        self.fault(code, message, file, episode, remedy=SET_ASIDE)

    def obstacle(self, file: Path) -> tuple[str, str] | None:
        """The code and message, if the file cannot even be opened."""
        try:
            return None if self.file(file).is_file() else ("missing", "is missing")
        except (DatasetError, RuntimeError):
            return "link", "is a link that leads outside the dataset"

    def admit(self, whole_records: bool) -> None:
        """Only a repair needs the bulky parts of the records."""
        dropped: dict[str, object] = {} if whole_records else {"measures": None, "pixels": {}, "script_config": {}}
        entries: list[Entry] = [self.entries[index] for index in sorted(self.entries)]
        ledger = {record.episode_index: record.model_copy(update=dropped) for record in readable_records(self.root)}
        found = self.reconciled = reconcile(self.layout, entries, ledger, self.holds_discards)
        pairs = list(zip(found.entries, found.records, strict=True))
        self.episodes = [Episode(self, entry, record) for entry, record in pairs if entry.index not in self.lost]
        found.unmatched += [record for entry, record in pairs if entry.index in self.lost]

    def _new_layout(self) -> ListingV2 | ListingV3:
        return (ListingV3 if self.is_v3 else ListingV2)(self.root, self.info)

    def _check_ledger(self) -> None:
        try:
            read_ledger(self.root)
        except DatasetError as error:
            with (self.root / LEDGER).open("rb") as lines:
                is_ours = is_header(lines.readline())
            remedy = REPAIR if is_ours else "Upgrade the recorder, or move that file away"
            self.fault("ledger", self._cause(error, LEDGER), LEDGER, remedy=remedy, blocks=())

    def _cause(self, error: DatasetError, file: Path) -> str:
        """The error, less the file that it begins with and the advice that it ends with."""
        return str(error).removeprefix(str(self.root / file)).rpartition(". ")[0].lstrip(", ")

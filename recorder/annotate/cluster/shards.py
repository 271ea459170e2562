"""Results that wait for the merge: a file for each episode, stamped with all that it came from."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from recorder.annotate.digests import digest_of, method_digest, rows_digest
from recorder.annotate.scorer import Result, Scorer
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import BusyError, DatasetError

SUFFIX = ".shard"  # they are parquet, but LeRobot 0.3.3 counts every *.parquet under a dataset
_NAMED = 8


class Shards:
    """Shards of episodes that the dataset no longer has are left alone: a restore brings them back into use."""

    def __init__(self, folder: Path, dataset: Dataset, scorer: Scorer) -> None:
        self.folder, self._dataset, self._scorer = folder, dataset, scorer

    def to_do(self) -> list[Episode]:
        found = self._survey()
        return [episode for episode in self._dataset if not self._is_current(episode, found[episode.id])]

    def compute(self, episode: Episode) -> None:
        """The one way in which a shard comes to be, in this process, a worker or a cluster's job."""
        stamp, result = self._stamp(episode), self._scorer.score(episode)
        if stamp != self._stamp(episode):
            raise BusyError(f"Episode {episode.index} changed while it was scored. Run the command again.")
        header = {"episode": episode.id, "stamp": stamp, "facts": json.dumps(result.facts)}
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f".{uuid4().hex}.partial"
        try:
            with partial.open("wb") as file:
                pq.write_table(pa.table(result.signals, metadata=header), file, write_page_checksum=True)
            partial.replace(self._path(episode))
        finally:
            partial.unlink(missing_ok=True)

    def merged(self) -> Callable[[Episode], Result]:
        """Loads an episode's result. Refuses unless each episode has exactly one shard, and that is current."""
        found, faults = self._survey(), defaultdict[str, list[str]](list)
        for episode in self._dataset:
            its, own = found[episode.id], self._path(episode)
            names = f"{' and '.join(path.name for path in its or [own])} (episode {episode.index})"
            if len(its) > 1:
                faults["overlapping"].append(names)
            elif not its:
                faults["damaged" if own.exists() else "missing"].append(names)
            elif not self._is_current(episode, its):
                faults["stale"].append(names)
        if not faults:
            return lambda episode: _load(*next(iter(found[episode.id].items())))
        lines = [f"The shards in {self.folder} cannot be merged, and nothing was written."]
        for fault, named in faults.items():
            more = f", and {len(named) - _NAMED} more" if len(named) > _NAMED else ""
            lines.append(f"  {fault}: {', '.join(named[:_NAMED])}{more}")
        first = "Delete the overlapping ones, and run" if "overlapping" in faults else "Run"
        lines.append(f"{first} the command without --stage: it scores only what is missing or changed.")
        raise DatasetError("\n".join(lines))

    def _is_current(self, episode: Episode, stamps: Mapping[Path, str]) -> bool:
        return bool(stamps) and self._stamp(episode) in stamps.values()

    def _stamp(self, episode: Episode) -> str:
        return digest_of([method_digest(), rows_digest(episode), self._scorer.describe(), self._scorer.stamp(episode)])

    def _path(self, episode: Episode) -> Path:
        return self.folder / (quote(episode.id, safe="") + SUFFIX)

    def _survey(self) -> dict[str, dict[Path, str]]:
        """For each episode id, the stamp of every intact shard that claims it."""
        found = defaultdict[str, dict[Path, str]](dict)
        for path in sorted(self.folder.glob(f"*{SUFFIX}")):
            with suppress(DatasetError):
                episode, stamp, _ = _read(path)
                found[episode][path] = stamp
        return found


def _load(path: Path, checked: str) -> Result:
    _, stamp, result = _read(path)
    if stamp != checked:
        raise BusyError(f"{path} changed during the merge. Run the command again when no other job uses it.")
    return result


def _read(path: Path) -> tuple[str, str, Result]:
    try:
        with path.open("rb") as file:
            table = pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
        header = table.schema.metadata or {}
        result = Result({name: table[name].to_numpy() for name in table.column_names}, json.loads(header[b"facts"]))
        return header[b"episode"].decode(), header[b"stamp"].decode(), result
    except (pa.ArrowException, OSError, KeyError, ValueError):
        raise DatasetError(f"{path} is damaged. Run the command again, without --stage.") from None

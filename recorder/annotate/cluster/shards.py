"""Cached scores: one shard file per episode, with a fingerprint of everything that the scores depend on."""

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
from recorder.annotate.scorer import EpisodeScores, Scorer
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import BusyError, DatasetError

SUFFIX = ".shard"  # Parquet files, but LeRobot 0.3.3 counts every *.parquet under a dataset
_MOST_LISTED = 8


class ShardStore:
    """Never deletes the shard of an episode that left the dataset, because the episode may be restored."""

    def __init__(self, folder: Path, dataset: Dataset, scorer: Scorer) -> None:
        self.folder, self._dataset, self._scorer = folder, dataset, scorer

    def outdated(self) -> list[Episode]:
        found = self._scan()
        return [episode for episode in self._dataset if not self._is_current(episode, found[episode.id])]

    def compute(self, episode: Episode) -> None:
        """Scores the episode, and writes its shard atomically."""
        fingerprint, scores = self._fingerprint(episode), self._scorer.score(episode)
        if fingerprint != self._fingerprint(episode):
            raise BusyError(f"Episode {episode.index} changed while it was scored. Run the command again.")
        header = {"episode": episode.id, "stamp": fingerprint, "facts": json.dumps(scores.findings)}
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f".{uuid4().hex}.partial"
        try:
            with partial.open("wb") as file:
                pq.write_table(pa.table(scores.signals, metadata=header), file, write_page_checksum=True)
            partial.replace(self._path(episode))
        finally:
            partial.unlink(missing_ok=True)

    def merged(self) -> Callable[[Episode], EpisodeScores]:
        """Returns a function that loads an episode's scores. Raises unless each episode has one current shard."""
        found, faults = self._scan(), defaultdict[str, list[str]](list)
        for episode in self._dataset:
            shards, expected = found[episode.id], self._path(episode)
            names = f"{' and '.join(path.name for path in shards or [expected])} (episode {episode.index})"
            if len(shards) > 1:
                faults["overlapping"].append(names)
            elif not shards:
                faults["damaged" if expected.exists() else "missing"].append(names)
            elif not self._is_current(episode, shards):
                faults["stale"].append(names)
        if not faults:
            return lambda episode: _load(*next(iter(found[episode.id].items())))
        lines = [f"The shards in {self.folder} cannot be merged, and nothing was written."]
        for fault, named in faults.items():
            more = f", and {len(named) - _MOST_LISTED} more" if len(named) > _MOST_LISTED else ""
            lines.append(f"  {fault}: {', '.join(named[:_MOST_LISTED])}{more}")
        first = "Delete the overlapping shards, and run" if "overlapping" in faults else "Run"
        lines.append(f"{first} the command without --stage: it scores only what is missing or changed.")
        raise DatasetError("\n".join(lines))

    def _is_current(self, episode: Episode, fingerprints: Mapping[Path, str]) -> bool:
        return bool(fingerprints) and self._fingerprint(episode) in fingerprints.values()

    def _fingerprint(self, episode: Episode) -> str:
        scorer = self._scorer
        return digest_of([method_digest(), rows_digest(episode), scorer.describe(), scorer.fingerprint(episode)])

    def _path(self, episode: Episode) -> Path:
        return self.folder / (quote(episode.id, safe="") + SUFFIX)

    def _scan(self) -> dict[str, dict[Path, str]]:
        """Returns {episode id: {shard path: fingerprint}} for the shards that can be read."""
        found = defaultdict[str, dict[Path, str]](dict)
        for path in sorted(self.folder.glob(f"*{SUFFIX}")):
            with suppress(DatasetError):
                episode, fingerprint, _ = _read(path)
                found[episode][path] = fingerprint
        return found


def _load(path: Path, checked: str) -> EpisodeScores:
    _, fingerprint, scores = _read(path)
    if fingerprint != checked:
        raise BusyError(f"{path} changed during the merge. Run the command again when no other job uses it.")
    return scores


def _read(path: Path) -> tuple[str, str, EpisodeScores]:
    try:
        with path.open("rb") as file:
            table = pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
        header = table.schema.metadata or {}
        signals = {name: table[name].to_numpy() for name in table.column_names}
        scores = EpisodeScores(signals, json.loads(header[b"facts"]))
        return header[b"episode"].decode(), header[b"stamp"].decode(), scores
    except (pa.ArrowException, OSError, KeyError, ValueError):
        raise DatasetError(f"{path} is damaged. Run the command again, without --stage.") from None

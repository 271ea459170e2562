"""Work that is split among processes. A worker on another computer reads the job from a JSON file."""

from __future__ import annotations

import hashlib
import os
import tempfile
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, unquote_to_bytes

from pydantic import BaseModel, PlainSerializer, PlainValidator, ValidationInfo

from recorder.errors import RecorderError


def _path(value: str | Path, info: ValidationInfo) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(str(value))) if info.mode == "json" else value)


# JSON holds only Unicode, and a file's name may have any bytes.
JobPath = Annotated[Path, PlainValidator(_path), PlainSerializer(lambda path: quote(bytes(path)), str, "json")]


class Job(BaseModel):
    logs: JobPath = Path()  # a new folder for each run
    shares: list[list[str]] = []  # the names of each rank's items

    @abstractmethod
    def work(self, names: Sequence[str]) -> Iterator[str]:
        """Leaves each item's result in a file, and then yields its name."""

    def save(self) -> Path:
        (path := self.logs / "job.json").write_text(self.model_dump_json(indent=1), "utf-8")
        return path

    def file(self, rank: int, kind: str) -> Path:
        """The `done` file has one line per finished item. The `error` file says why the worker stopped."""
        return self.logs / f"worker-{rank}.{kind}"

    def step(self, _data: object, rank: int, _world_size: int) -> None:
        """The only step of the datatrove pipeline."""
        try:
            with self.file(rank, "done").open("a", 1, "utf-8") as done:
                for name in self.work(self.shares[rank]):
                    print(name, file=done)
        except (RecorderError, OSError) as error:
            self.file(rank, "error").write_text(str(error), "utf-8", "replace")
            raise SystemExit(f"Error: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned process gets the settings, and not the files that the job has opened."""
        return self.model_validate_json, (self.model_dump_json(),)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def split_evenly(sizes: dict[str, int], workers: int) -> list[list[str]]:
    """Gives each worker items of about the same total size, in their order. No share is empty."""
    loads, ranks = [0] * min(workers, len(sizes)), {}
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        ranks[name] = lightest = loads.index(min(loads))
        loads[lightest] += sizes[name] + 1
    shares = [list[str]() for _ in loads]
    for name in sizes:
        shares[ranks[name]].append(name)
    return shares


def work_folder(root: Path, command: str) -> Path:
    """A hidden folder beside a dataset: every node can reach it, and no scan or push of the dataset includes it."""
    beside = root.parent / f".{root.name}.{command}"
    if beside.exists() or not root.parent.exists() or os.access(root.parent, os.W_OK):
        return beside
    return cache_folder(command, root)


def cache_folder(command: str, root: Path) -> Path:
    """A command's place for one dataset, in the user's cache folder."""
    if not (cache := os.environ.get("RECORDER_CACHE")):
        cache = f"{os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache'}/teleop-recorder"
    return Path(cache, command, hashlib.sha256(bytes(root)).hexdigest()[:16])


def new_logs(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=folder))

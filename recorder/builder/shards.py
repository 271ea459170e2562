"""A shard is a folder with episodes that a worker has made. One process commits them, in order."""

from __future__ import annotations

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
from zlib_ng import zlib_ng

from recorder.files import link_or_copy
from recorder.meta.format.depth import DepthScale
from recorder.meta.format.stats import Histogram
from recorder.meta.ledger.content import checksum
from recorder.writers.episode import FinishedEpisode
from recorder.writers.workspace.plan import Plan
from recorder.writers.workspace.workspace import Workspace

SHARDS = "shards"  # their folder, in a command's `work_folder`
_INDEX, _PROGRESS = "index", "progress"
_ARRAY, _TEXTS, _HISTOGRAM, _FILE = range(4)


class ShardWriter:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._checksums: dict[str, str] = {}
        folder.mkdir(parents=True)

    def new_plan(self) -> Plan:
        """For the staged files of one episode. It is never committed."""
        return Plan(Workspace(self.folder))

    def add(self, contents: FinishedEpisode) -> str:
        """Moves the episode's files into the shard. Returns the name that `Shard.contents` takes."""
        (staged := self.folder / "contents").write_bytes(self._packed(vars(contents)))
        return self._keep(staged)

    def set_share_done(self, share: float) -> None:
        (self.folder / _PROGRESS).write_text(str(share))

    def finish(self, about: str) -> None:
        (self.folder / _PROGRESS).unlink(missing_ok=True)
        index = msgpack.packb([about, self._checksums])
        (self.folder / _INDEX).write_bytes(msgpack.packb([index, zlib_ng.crc32(index)]))

    def _keep(self, staged: Path) -> str:
        name = str(len(self._checksums))
        self._checksums[name] = checksum(staged.rename(self.folder / name))
        return name

    def _packed(self, value: object) -> bytes:
        packed: bytes = msgpack.packb(value, default=self._extension)
        return packed

    def _extension(self, value: Any) -> object:
        if isinstance(value, Path):
            return msgpack.ExtType(_FILE, self._packed(self._keep(value)))
        if isinstance(value, Histogram):
            depth = value.depth and value.depth.model_dump_json()
            return msgpack.ExtType(_HISTOGRAM, self._packed([value.counts, value.rows, depth]))
        if value.dtype == object:
            return msgpack.ExtType(_TEXTS, self._packed(value.tolist()))
        return msgpack.ExtType(_ARRAY, self._packed([value.dtype.str, value.shape, value.tobytes()]))


class Shard:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def writing(self) -> Iterator[ShardWriter]:
        """The shard appears whole or not at all."""
        partial = self.folder.with_suffix(f".{secrets.token_hex(4)}")
        try:
            yield ShardWriter(partial)
            self.delete()
            partial.rename(self.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def about(self) -> str | None:
        """What `ShardWriter.finish` was given. None if the shard is missing or damaged, as after a power cut."""
        with suppress(OSError, ValueError, TypeError):
            index, crc = msgpack.unpackb((self.folder / _INDEX).read_bytes())
            about, checksums = msgpack.unpackb(index)
            if crc == zlib_ng.crc32(index) and all(checksum(self._file(n)) == sum_ for n, sum_ in checksums.items()):
                return str(about)
        return None

    def contents(self, name: str, plan: Plan) -> FinishedEpisode:
        """Stages the episode's files in `plan`."""

        def unpacked(data: bytes) -> Any:
            return msgpack.unpackb(data, ext_hook=extension, strict_map_key=False)

        def extension(kind: int, data: bytes) -> object:
            value = unpacked(data)
            if kind == _FILE:
                link_or_copy(self._file(value), staged := plan.new_file())
                return staged
            if kind == _HISTOGRAM:
                return Histogram(value[0], value[1], value[2] and DepthScale.model_validate_json(value[2]))
            if kind == _TEXTS:
                return np.array(value, object)
            return np.frombuffer(value[2], value[0]).reshape(value[1]).copy()

        return FinishedEpisode(**unpacked(self._file(name).read_bytes()))

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _file(self, name: str) -> Path:
        return self.folder / str(int(name))


def shards_done(folder: Path) -> float:
    """How many shards there are. One that is being written counts by its share."""
    done = float(len(list(folder.glob(f"*/{_INDEX}"))))
    for path in folder.glob(f"*/{_PROGRESS}"):
        with suppress(OSError, ValueError):
            done += float(path.read_text())
    return done


def delete_shards(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # the work folder may hold logs
        folder.parent.rmdir()

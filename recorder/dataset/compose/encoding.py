"""Encodes the cameras that an export changes, on every core, ahead of the Composer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

import av
import numpy as np
import pyarrow as pa

from recorder.cluster.job import cores
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.errors import DatasetError
from recorder.media.stills import Still, as_stills, still_scale
from recorder.media.transcode import framed_stills, framed_video, reframe_stills, write_video
from recorder.meta.format.stats import Histogram
from recorder.meta.ledger.content import checksum
from recorder.writers.workspace.plan import Plan

Item = TypeVar("Item")


@dataclass
class EncodedCamera:
    histogram: Histogram
    video: Path | None = None  # staged
    checksum: str = ""
    stills: pa.ChunkedArray | None = None


class CameraEncoder:
    """Each job is one camera of one episode. FFmpeg and OpenCV release the GIL, so threads are enough."""

    def __init__(self, copies: Sequence[EpisodeCopy], plan: Plan) -> None:
        self._copies, self._plan, self._cores = copies, plan, cores()
        self._threads = -(-self._cores // max(1, sum(len(copy.images) for copy in copies)))  # of each job
        self._pool = ThreadPoolExecutor(self._cores)
        self._jobs: dict[int, dict[str, Future[EncodedCamera]]] = {}
        self._waiting = ((number, copy) for number, copy in enumerate(copies) if copy.images)
        self._is_closed = False

    def finished(self, number: int) -> dict[str, EncodedCamera]:
        """Waits for that copy's cameras. Call it for each copy in order."""
        # Episodes differ in length, so a short queue would leave cores idle behind a long one.
        while len(self._jobs) < 4 * self._cores and (waiting := next(self._waiting, None)):
            later, copy = waiting
            submit = self._pool.submit
            self._jobs[later] = {key: submit(self._encode, copy, key, self._plan.new_file()) for key in copy.images}
        return {key: job.result() for key, job in self._jobs.pop(number, {}).items()}

    def close(self) -> None:
        self._is_closed = True
        self._pool.shutdown(cancel_futures=True)

    def _encode(self, copy: EpisodeCopy, key: str, staged: Path) -> EncodedCamera:
        dataset, entry, change = copy.episode.dataset, copy.episode.entry, copy.images[key]
        rows, depth = np.asarray(copy.rows_of(key)), dataset.features[key].depth_scale
        clip = entry.videos.get(key)
        name = clip.path if clip else entry.data
        where = f"Episode {entry.index}'s {key}, in {dataset.root / name},"
        with dataset.reading(name):
            if clip:
                times = self._until_closed(iter((clip.start_s + rows / dataset.fps).tolist()))
                images = framed_video(dataset.file(name), dataset.fps, times, change.framing, depth is not None)
            else:
                stills = self._until_closed(self._stills(copy, key))
                if change.spec is None:
                    encoded, histogram = reframe_stills(stills, len(rows), where, change.framing, still_scale(depth))
                    return EncodedCamera(histogram, stills=as_stills(pa.chunked_array([pa.array(encoded)])))
                images = framed_stills(stills, where, change.framing, change.spec.depth)
            assert change.spec
            try:
                histogram = write_video(images, len(rows), staged, change.spec, self._threads)
            except av.FFmpegError as error:
                if isinstance(error, OSError):  # such as a full disk
                    raise
                raise DatasetError(f"{where} cannot be encoded ({error.strerror}). Try another --encoder.") from None
        return EncodedCamera(histogram, staged, checksum(staged))

    def _stills(self, copy: EpisodeCopy, key: str) -> Iterator[Still]:
        if key not in (table := copy.episode.table([key])).column_names:
            raise copy.error(f"lacks the column {key}")
        return (table[key][row].as_py() for row in copy.rows_of(key))

    def _until_closed(self, items: Iterator[Item]) -> Iterator[Item]:
        """So that Ctrl-C or an error need not wait for a long episode."""
        return takewhile(lambda _: not self._is_closed, items)

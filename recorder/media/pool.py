"""The pool of open videos. Opening a video reads its whole index, so every reader keeps its recent files here."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recorder.media.decode import VideoFile

MAX_SHARED_DECODERS = 16

_Recent = OrderedDict[Hashable, VideoFile]  # the least recently used comes first


class VideoPool:
    """Keeps up to `limit` videos open for each thread that is reading at the same time.

    A forked or unpickled copy starts empty, because a child would share the file positions with its parent.

    Use `share_decoders` to read at random from many files. Probing a file and starting a decoder cost twice as much
    as reaching a frame, so files are then opened without probing, and files that were encoded alike share a decoder.
    """

    def __init__(self, limit: int, share_decoders: bool = False) -> None:
        self._limit, self._share_decoders = limit, share_decoders
        # By process id: the files and decoders that no thread is using. `pop` and `append` are atomic, so there is
        # no lock that a fork could inherit while it is held.
        self._idle: dict[int, list[tuple[_Recent, _Recent]]] = {}

    def __reduce__(self) -> tuple[type[VideoPool], tuple[int, bool]]:
        return VideoPool, (self._limit, self._share_decoders)

    @contextmanager
    def video(self, path: Path, fps: float, slot: Hashable = None) -> Iterator[VideoFile]:
        """Lends the video to this thread alone. Each `slot`, such as a camera, keeps its own position and decoder."""
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            files, decoders = idle.pop()
        except IndexError:
            files, decoders = _Recent(), _Recent()
        try:
            video = _recent(files, (slot, path), lambda: VideoFile(path, fps, not self._share_decoders), self._limit)
            if self._share_decoders:
                owner = _recent(decoders, (slot, video.encoding), lambda: VideoFile(path, fps), MAX_SHARED_DECODERS)
                video.use_decoder_of(owner)
            yield video
        finally:
            idle.append((files, decoders))

    def close(self) -> None:
        """Closes the videos that no thread is reading. The pool can be used again."""
        idle = self._idle.get(os.getpid(), [])
        with suppress(IndexError):  # another thread took the last entry
            while idle:
                files, decoders = idle.pop()
                for video in (*files.values(), *decoders.values()):
                    video.close()


def _recent(videos: _Recent, key: Hashable, open_video: Callable[[], VideoFile], limit: int) -> VideoFile:
    video = videos[key] = videos.pop(key) if key in videos else open_video()
    if len(videos) > limit:
        videos.popitem(last=False)[1].close()
    return video

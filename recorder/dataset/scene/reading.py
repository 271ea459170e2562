"""Reads an episode's pictures with as little decoding as possible."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.scene.pictures import CameraPictures, shrink
from recorder.media.decode import DECODE_AHEAD, VideoFile, reading
from recorder.media.pool import VideoPool
from recorder.meta.format.arrays import Array

_SNAP_S = 0.25


def colour_cameras(dataset: Dataset) -> list[str]:
    return [key for key in dataset.stored_cameras if not dataset.features[key].is_depth]


def read_pictures(episode: Episode, camera: str, rows: Sequence[int], videos: VideoPool) -> CameraPictures:
    """`rows` are in order. Between the first and the last, a keyframe stands in for a row that is just after it."""
    dataset = episode.dataset
    if (clip := episode.entry.videos.get(camera)) is None:
        images = {row: shrink(episode.frame(camera, row)) for row in rows}
    else:
        with dataset.reading(clip.path), videos.video(dataset.file(clip.path), dataset.fps, camera) as video:
            images = {row: shrink(image) for row, image in _decoded(video, clip.start_s, rows)}
    return CameraPictures(list(images), list(images.values()))


def _decoded(video: VideoFile, start_s: float, rows: Sequence[int]) -> Iterator[tuple[int, Array]]:
    keyframes, done = [_keyframe_before(video, start_s, row) for row in rows], None
    for row, keyframe in zip(rows, keyframes, strict=True):
        if done is not None and keyframe <= done:  # a seek would decode the same frames again
            for passed in range(done, row, DECODE_AHEAD - 1):
                video.frame_at(start_s + passed / video.fps)
        elif done is not None and row != rows[-1] and 0 <= row - keyframe <= _SNAP_S * video.fps:
            row = keyframe
        yield row, video.pixels(video.frame_at(start_s + row / video.fps))
        done = row


def _keyframe_before(video: VideoFile, start_s: float, row: int) -> int:
    with reading(video.path):
        packet = next(video.packets(video.ticks_at(start_s + (row + 0.5) / video.fps)), None)
    if packet is None or packet.pts is None:
        return row
    return round((packet.pts - video.ticks_at(start_s)) * video.tick_s * video.fps)

"""Finds episodes whose rows are gone or damaged, which no edit can move."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from recorder.dataset.read.dataset import Episode
from recorder.errors import BusyError, DatasetError
from recorder.web.review.dataset_cache import DatasetVersion
from recorder.writers.adoption import needs_repair


@contextmanager
def unless_unreadable() -> Iterator[None]:
    """Suppresses the errors of a damaged file. A file that was replaced meanwhile is not damaged."""
    try:
        yield
    except BusyError:
        raise
    except (DatasetError, OSError, LookupError, ValueError):
        pass


def has_rows(episode: Episode) -> bool:
    with unless_unreadable():
        episode.table(["frame_index"])
        return True
    return False


def require_rows(version: DatasetVersion, episodes: Iterable[Episode]) -> None:
    for episode in episodes:
        if not has_rows(episode):
            problem = f"The rows of episode {version.number_of(episode)} cannot be read, so it cannot be moved"
            raise needs_repair(episode.dataset.root, problem, f"Put back {episode.entry.data}, or take the episode out")


@contextmanager
def explaining_damage(version: DatasetVersion) -> Iterator[None]:
    """An edit may have to renumber a damaged episode that it does not name."""
    try:
        yield
    except (DatasetError, FileNotFoundError):
        require_rows(version, version.episodes.values())
        for episode in version.episodes.values():
            for path in (path for path in episode.entry.files if not episode.dataset.has_file(path)):
                problem = f"Episode {version.number_of(episode)} has lost {path}, so it cannot be moved"
                raise needs_repair(
                    episode.dataset.root, problem, "Put that file back, or take the episode out"
                ) from None
        raise

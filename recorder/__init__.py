"""Records teleoperation into LeRobot datasets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recorder.dataset.reader import Dataset
    from recorder.errors import RecorderError
    from recorder.meta.collection import CollectionInfo
    from recorder.streams.publisher import Publisher
    from recorder.writers.dataset_writer import DatasetWriter

__all__ = ["CollectionInfo", "Dataset", "DatasetWriter", "Publisher", "RecorderError"]

# Imported on first use, so that `recorder --help` and the capture process load no codec and no Arrow.
_HOMES = {
    "CollectionInfo": "recorder.meta.collection",
    "Dataset": "recorder.dataset.reader",
    "DatasetWriter": "recorder.writers.dataset_writer",
    "Publisher": "recorder.streams.publisher",
    "RecorderError": "recorder.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'recorder' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

from .dataset.reader import Dataset as Dataset
from .errors import RecorderError as RecorderError
from .meta.collection import CollectionInfo as CollectionInfo
from .streams.publisher import Publisher as Publisher
from .writers.dataset_writer import DatasetWriter as DatasetWriter

from .dataset.export.request import export_dataset as export_dataset
from .dataset.read.dataset import Dataset as Dataset
from .errors import RecorderError as RecorderError
from .meta.collection import CollectionInfo as CollectionInfo
from .sources.protocols.base import WireProtocol as WireProtocol
from .sources.publisher import Publisher as Publisher
from .sources.transports.base import Transport as Transport
from .writers.python_api.dataset_writer import DatasetWriter as DatasetWriter

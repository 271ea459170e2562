from .batches import Loaders as Loaders
from .batches import collate as collate
from .batches import make_loaders as make_loaders
from .config import Config as Config
from .mixture import Mixture as Mixture
from .normaliser import Normaliser as Normaliser

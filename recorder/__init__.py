"""Records teleoperation into LeRobot datasets."""

from lazy_loader import attach_stub

# The names in __init__.pyi are imported on first use, so that `recorder --help` and capture load no codec and no Arrow.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)

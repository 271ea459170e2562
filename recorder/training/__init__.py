"""From recordings to training batches. See docs/how-to/train.md."""

from lazy_loader import attach_stub

# The names in __init__.pyi are imported on first use, so that a robot can load a normaliser without torch.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)

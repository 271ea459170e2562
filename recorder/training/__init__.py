"""From recordings to training batches. See docs/training.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recorder.training.batches import Loaders, collate, make_loaders
    from recorder.training.config import Config
    from recorder.training.mixture import Mixture
    from recorder.training.normaliser import Normaliser

__all__ = ["Config", "Loaders", "Mixture", "Normaliser", "collate", "make_loaders"]

# Imported on first use: only `batches` needs torch, so a robot can load a normaliser without it.
_HOMES = {
    "Config": "config",
    "Loaders": "batches",
    "Mixture": "mixture",
    "Normaliser": "normaliser",
    "collate": "batches",
    "make_loaders": "batches",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

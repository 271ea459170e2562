"""Changes a dataset in place."""

from recorder.dataset.edit.editor import editing

__all__ = ["editing"]

"""Datasets to and from the Hugging Face Hub. It needs the `hub` extra. See docs/how-to/hub.md."""

from recorder.dataset.hub.download import pull
from recorder.dataset.hub.upload import Push, push

__all__ = ["Push", "pull", "push"]

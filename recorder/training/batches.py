"""The torch layer: tensors, batches and DataLoaders."""

from __future__ import annotations

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from recorder.errors import InputError
from recorder.extras import require_extra
from recorder.training.config import Given
from recorder.training.mixture import Mixture
from recorder.training.normaliser import Normaliser
from recorder.training.samples import Draw, Sample, Samples, batch_edges

require_extra("training", "torch")

import torch  # noqa: E402
from torch.utils.data import DataLoader, DistributedSampler, default_collate, get_worker_info  # noqa: E402

Collator = Callable[[list[Sample]], Any]
_LOADER_OPTIONS = {
    "multiprocessing_context",
    "num_workers",
    "persistent_workers",
    "pin_memory",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
}


class _StackedSamples(list[Sample]):
    """Samples whose images are views of the batch's `images`, so that `collate` need not copy them."""

    images: torch.Tensor

    def is_unchanged(self) -> bool:
        """A caller may have replaced or reordered images before `collate`."""
        own = [sample.get("images") for sample in self]
        found = [(each.data_ptr(), each.shape, each.stride()) for each in own if isinstance(each, torch.Tensor)]
        return found == [(each.data_ptr(), each.shape, each.stride()) for each in self.images]


class Tensors:
    """A torch dataset of samples. A list of keys gives a list of samples."""

    def __init__(self, samples: Samples, stacks_images: bool = False) -> None:
        self.samples, config = samples, samples.config
        self._dtypes = {"images": config.image_dtype, "state": config.dtype, "action": config.dtype}
        self._dtypes |= dict.fromkeys(config.arrays, config.dtype)
        has_one_shape = not config.keep_aspect and all(samples.images_shape)
        self._stacks_images = stacks_images and has_one_shape and config.image_dtype in ("float32", "uint8")

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, key: int | Draw | list[Draw]) -> Any:
        if not isinstance(key, list):
            return self._tensors(self.samples[key])
        if not self._stacks_images:
            return [self[each] for each in key]
        images = _empty_batch((len(key), *self.samples.images_shape), self.samples.config.image_dtype)
        found = _StackedSamples(map(self._tensors, map(self.samples.read, key, images.numpy())))
        found.images = images
        return found

    def _tensors(self, sample: Sample) -> Sample:
        return {name: _tensor(value, self._dtypes.get(name)) for name, value in sample.items()}


def _empty_batch(shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    """In a worker it is in shared memory, as `default_collate` makes it. `share_memory_` would copy it there."""
    if get_worker_info() is None:
        return torch.from_numpy(np.empty(shape, dtype))  # NumPy asks for huge pages
    storage = torch.UntypedStorage._new_shared(prod(shape) * np.dtype(dtype).itemsize)
    return torch.empty(0, dtype=getattr(torch, dtype), device="cpu").set_(storage).view(shape)


def _tensor(value: Any, dtype: str | None) -> Any:
    if isinstance(value, list):
        return [_tensor(each, dtype) for each in value]
    if isinstance(value, str):
        return value
    return torch.as_tensor(np.asarray(value), dtype=dtype and getattr(torch, dtype))


def collate(samples: Sequence[Sample]) -> Sample:
    """Stacks tensors. Text, and images that keep their aspect, become lists with an item for each sample."""
    columns = {key: [sample[key] for sample in samples] for key in samples[0]}
    ready = {"images": samples.images} if isinstance(samples, _StackedSamples) and samples.is_unchanged() else {}
    return {
        key: ready[key] if key in ready else default_collate(each) if torch.is_tensor(each[0]) else each
        for key, each in columns.items()
    }


class EvenSampler(DistributedSampler):  # type: ignore[misc]
    """Yields whole batches. Unlike DistributedSampler, it repeats no sample and advances the epoch by itself."""

    epoch: int

    def __init__(self, tensors: Tensors, batch_size: int, rank: int, world_size: int) -> None:
        self._samples, self._share = tensors.samples, (batch_size, rank, world_size)
        self._count = len(batch_edges(len(self._samples.order(0)), *self._share, self._samples.training)) - 1
        super().__init__(tensors, world_size, rank, self._samples.training, self._samples.config.seed)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[list[Draw]]:
        epoch = self.epoch
        yield from self._samples.batches(epoch, *self._share)
        self.epoch = epoch + 1


@dataclass(frozen=True)
class Loaders:
    """What `make_loaders` returns: this rank's data loaders."""

    train: DataLoader
    validation: DataLoader
    mixture: Mixture

    @property
    def normaliser(self) -> Normaliser:
        """The scaling of states and actions. Save it with the policy."""
        return self.mixture.normaliser

    def set_epoch(self, epoch: int) -> None:
        """Chooses an epoch's order and augmentation. Without this call, each full pass starts the next epoch."""
        self.train.sampler.set_epoch(epoch)

    def episode(self, number_or_id: int | str, dataset: str | None = None, batch_size: int = 1) -> DataLoader:
        """Returns a loader of one episode's frames in order. Every rank gets all of them."""
        return _loader(self.mixture.episode(number_or_id, dataset), batch_size, 0, 1, collate_fn=self.train.collate_fn)


def make_loaders(
    config: Given | Mixture,
    batch_size: int = 32,
    *,
    collator: Collator = collate,
    normaliser: Normaliser | str | os.PathLike[str] | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    **options: Any,
) -> Loaders:
    """Returns loaders for training and validation. `config` is a dataset's folder, a YAML file or a dict.

    `options` are fields of the config, and arguments of `DataLoader` such as `num_workers`. By default, the rank and
    world size come from the process group, or else from `torchrun`'s variables.
    """
    passed_on = {name: options.pop(name) for name in _LOADER_OPTIONS & options.keys()}
    if isinstance(config, Mixture) and (options or normaliser):
        raise InputError(f"A Mixture is already configured. Give {next(iter(options), 'normaliser')} to Mixture().")
    mixture = config if isinstance(config, Mixture) else Mixture(config, normaliser, **options)
    group = torch.distributed if torch.distributed.is_available() and torch.distributed.is_initialized() else None
    if rank is None:
        rank = group.get_rank() if group else int(os.environ.get("RANK", 0))
    if world_size is None:
        world_size = group.get_world_size() if group else int(os.environ.get("WORLD_SIZE", 1))
    train, validation = (
        _loader(samples, batch_size, rank, world_size, collate_fn=collator, **passed_on)
        for samples in (mixture.train, mixture.validation)
    )
    return Loaders(train, validation, mixture)


def _start_method() -> str | None:
    """On Linux, `fork` replaces the default, which is `forkserver` from Python 3.14 on.

    That would run the user's script again, refuse a local collator, and copy all rows for each worker.
    """
    default = multiprocessing.get_all_start_methods()[0]
    is_default = multiprocessing.get_start_method(allow_none=True) in (None, default)
    return "fork" if is_default and default == "forkserver" and sys.platform == "linux" else None


def _loader(samples: Samples, batch_size: int, rank: int, world_size: int, **options: Any) -> DataLoader:
    tensors = Tensors(samples, stacks_images=options["collate_fn"] is collate)
    if options.get("num_workers") and options.get("multiprocessing_context") is None:
        options["multiprocessing_context"] = _start_method()
    return DataLoader(tensors, batch_size=None, sampler=EvenSampler(tensors, batch_size, rank, world_size), **options)

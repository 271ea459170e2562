"""State and action vectors, joined from columns and from slices of `modality.json`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod

from recorder.dataset.read.dataset import Dataset
from recorder.errors import DatasetError, InputError, suggest
from recorder.meta.format.arrays import Array
from recorder.meta.format.modality import DEFAULT_COLUMN
from recorder.training.config import DatasetConfig


class VectorColumns:
    def __init__(self, dataset: Dataset, section: str, config: DatasetConfig) -> None:
        """`section` is `state` or `action`."""
        widths = {key: prod(feature.shape) for key, feature in dataset.features.items() if feature.is_numeric}
        slices = dataset.modality.slices() if dataset.modality else {}
        own = [name for name in slices if name.startswith(f"{section}.")]
        known = slices | {key: (key, 0, width) for key, width in widths.items()}
        known |= {name.partition(".")[2]: slices[name] for name in own if name.partition(".")[2] not in known}
        names = _named(section, config, [DEFAULT_COLUMN[section]] if DEFAULT_COLUMN[section] in widths else own)
        if section == "action" and not names:
            raise InputError(f"{dataset.root} has no action. Name its columns under `action`. {suggest('', widths)}")
        for name in names:
            if name not in known:
                raise InputError(f"{dataset.root} has no column or slice {name!r}. {suggest(name, known)}")
            key, start, end = known[name]
            if not start < end <= widths.get(key, 0):
                raise DatasetError(f"{dataset.root}: {name} takes {start}:{end} of {key}, which has no such values.")
        self.chosen = list(names)
        self.parts = [known[name] for name in names]
        self.columns = [key for key, _, _ in self.parts]
        self.width = sum(end - start for _, start, end in self.parts)
        self.names = [name for key, a, b in self.parts for name in (dataset.features[key].flat_names() or [])[a:b]]

    def parts_of(self, columns: Mapping[str, Array], rows: int) -> list[Array]:
        return [columns[key].reshape(rows, -1)[:, start:end] for key, start, end in self.parts]

    def difference(self, other: VectorColumns) -> str | None:
        """Returns why the two vectors cannot share one normaliser, or None if they can."""
        if self.width != other.width:
            return f"have {self.width} and {other.width} values"
        if self.names != other.names and sorted(self.names) == sorted(other.names):
            return "have the same joints in different orders"
        if self.chosen != other.chosen and sorted(self.chosen) == sorted(other.chosen):
            return "have the same parts in different orders"
        return None


def _named(section: str, config: DatasetConfig, usual: Sequence[str]) -> Sequence[str]:
    if (names := config.state if section == "state" else config.action) is not None:
        return list(names)
    main, gripper = (getattr(config.suite_config, f"{section}_{part}") for part in ("key", "gripper_key"))
    return [*([main] if main else usual), *([gripper] if gripper else [])]

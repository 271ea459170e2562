"""Scales states and actions for a model, and its actions back for a robot."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, Literal
from uuid import uuid4

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from recorder.errors import InputError, suggest
from recorder.meta.format.arrays import Array, as_array
from recorder.meta.format.stats import Moments, column_stats
from recorder.meta.user_input import expanded
from recorder.training.config import Scaling

Section = Literal["state", "action"]
QUANTILE_ROWS = 50_000


class Scale(BaseModel):
    """A value is `centre + spread * scaled`. A constant dimension has no spread."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    centre: list[float]
    spread: list[float]

    @model_validator(mode="after")
    def _check(self) -> Scale:
        if len(self.centre) != len(self.spread) or min(self.spread, default=0) < 0:
            raise ValueError("centre and spread must have the same length, and no spread may be negative")
        return self

    @classmethod
    def fit(cls, blocks: Iterable[Array], rows: int, width: int, method: Scaling) -> Scale:
        """Quantiles come from a seeded sample of the rows, because every rank must get the same result."""
        if method == "none" or not width:
            return cls(centre=[0] * width, spread=[1] * width)
        moments, sample, random = Moments.of(np.empty((0, width))), [], np.random.default_rng(0)
        for values in blocks:
            moments = moments.merged(Moments.of((values if method == "normal" else _bounds(values)).astype(np.float64)))
            if method == "bounds_q99":
                sample.append(values[random.random(len(values)) < QUANTILE_ROWS / rows])
        low, high, mean, deviation = np.nan_to_num(moments.summary(), posinf=0, neginf=0)
        if sample:
            stats = column_stats(np.concatenate(sample))
            # A gripper that closes in under 1% of the rows is not constant.
            low, high = np.where(np.less(stats["q01"], stats["q99"]), [stats["q01"], stats["q99"]], [low, high])
        if method == "normal":
            return cls(centre=np.where(low < high, mean, low).tolist(), spread=(deviation * (low < high)).tolist())
        return cls(centre=((low + high) / 2).tolist(), spread=((high - low) / 2).tolist())


def _bounds(values: Array) -> Array:
    """Returns rows with the same finite minimum and maximum in each column, and only two rows if it can."""
    columns = np.ascontiguousarray(values.T)  # NumPy is slow along the first axis of a narrow array
    bounds = np.stack([columns.min(1), columns.max(1)])
    return bounds if np.isfinite(bounds).all() else values


class Normaliser(BaseModel):
    """Scales states and actions for a policy, and back again. It needs no torch.

    `embodiment` is a name, an `embodiment_id` or a batch of equal ids. Leave it out if there is only one.
    """

    method: Scaling
    embodiments: dict[str, dict[str, Scale]]  # in the order of their ids; by section, or by an array's feature

    def normalise(self, section: str, values: Any, embodiment: str | int | None = None) -> Array:
        """Scales a `state` or an `action`. The last axis is the robot's vector. NaN and infinity become 0."""
        centre, spread = self._scale(section, embodiment)
        raw = as_array(values, section)
        if raw.shape[-1:] != centre.shape:
            raise InputError(f"The {section} has shape {raw.shape}, but this robot has {len(centre)} values.")
        scaled: Array = np.divide(raw - centre, spread, out=np.zeros(raw.shape), where=np.isfinite(raw) & (spread > 0))
        return scaled.clip(-1, 1) if self.method.startswith("bounds") else scaled

    def invert(self, section: str, values: Any, embodiment: str | int | None = None) -> Array:
        """Converts scaled values back to the robot's units, and removes the padding."""
        centre, spread = self._scale(section, embodiment)
        scaled = as_array(values, section)
        if not scaled.ndim or scaled.shape[-1] < len(centre):
            raise InputError(f"The {section} has shape {scaled.shape}, but this robot has {len(centre)} values.")
        raw: Array = centre + spread * scaled[..., : len(centre)]
        return raw

    def embodiment_id(self, name: str) -> int:
        """Returns the id that batches give this embodiment."""
        if name not in self.embodiments:
            raise InputError(f"The normaliser has no embodiment {name!r}. {suggest(name, self.embodiments)}")
        return list(self.embodiments).index(name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON. Several ranks may save to one path."""
        target = expanded(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        staged = target.with_name(f".{target.name}.{uuid4().hex}")
        staged.write_text(self.model_dump_json(indent=1), encoding="utf-8")
        staged.replace(target)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Normaliser:
        """Reads a file that `save` wrote."""
        try:
            return cls.model_validate_json(expanded(path).read_bytes())
        except (OSError, TypeError, ValidationError) as error:
            why = getattr(error, "strerror", "it holds something else")
            raise InputError(f"{path} is not a normaliser ({why}). Give a file from `Normaliser.save`.") from None

    def _scale(self, section: str, embodiment: str | int | None) -> tuple[Array, Array]:
        names = list(self.embodiments)
        if embodiment is None and len(names) > 1:
            raise InputError(f"Say which embodiment this is. Choose from: {', '.join(names)}.")
        given = 0 if embodiment is None else embodiment
        ids = [self.embodiment_id(given)] if isinstance(given, str) else np.unique(as_array(given, "embodiment_id"))
        if len(ids) != 1:
            raise InputError(f"These values are of {len(ids)} embodiments. Scale each embodiment's values separately.")
        number = int(ids[0])
        if not 0 <= number < len(names) or (scale := self.embodiments[names[number]].get(section)) is None:
            raise InputError(f"The normaliser has no {section} for embodiment {number}. It has {', '.join(names)}.")
        return np.array(scale.centre), np.array(scale.spread)

"""The training config: which datasets to load, and how. It follows Evo-1's format."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, TypeAdapter, field_validator, model_validator

from recorder.errors import InputError
from recorder.meta.format.schema import MAX_IMAGE_SIDE
from recorder.meta.profile.rig import Side
from recorder.meta.user_input import UserInput, expanded, explained, read_yaml

Scaling = Literal["bounds", "bounds_q99", "normal", "none"]
MAX_VIEWS = 64
DEFAULT_EMBODIMENT = "default"

Names = Annotated[list[str], BeforeValidator(lambda typed: [typed] if isinstance(typed, str | int) else typed)]
Sides = Annotated[dict[str, Side], BeforeValidator(lambda one: one if isinstance(one, dict) else {"default": one})]
Shape = Annotated[tuple[Side, Side], BeforeValidator(lambda one: one if isinstance(one, list | tuple) else (one, one))]
Width = Annotated[int, Field(ge=1, le=10_000)]
Share = Annotated[float, Field(ge=0, le=1)]


class Augment(UserInput):
    crop: float = Field(0.95, gt=0, le=1)  # the smallest share of the area that is kept
    rotation: float = Field(5, ge=0, le=180)  # degrees, either way
    brightness: Share = 0.3
    contrast: Share = 0.4
    saturation: Share = 0.5
    hue: float = Field(0.08, ge=0, le=0.5)  # of a full turn


class KeepAspect(UserInput):
    long_side: Sides = {}  # by view or camera, or `default`; one number applies to all
    patch: Side = 28
    min_pixels: PositiveInt = 4 * 28 * 28
    max_pixels: PositiveInt = 16384 * 28 * 28

    @model_validator(mode="after")
    def _check_bounds(self) -> KeepAspect:
        if not self.min_pixels <= min(self.max_pixels, MAX_IMAGE_SIDE**2) or self.max_pixels < self.patch**2:
            raise ValueError("max_pixels is less than min_pixels or one patch. Raise it, or lower min_pixels or patch.")
        return self


class Rabc(UserInput):
    score: str | None = None  # the name of a file in scores/
    signal: str | None = None
    kappa: float = Field(default=0.01, ge=0)


class SuiteConfig(UserInput):
    """Evo-1's way to name columns."""

    state_key: str | None = None
    action_key: str | None = None
    state_gripper_key: str | None = None
    action_gripper_key: str | None = None
    gripper_indices: Any = None
    ee_pose_dims: Any = None


class DatasetConfig(UserInput):
    path: Path
    where: str | None = None
    view_map: dict[str, str | None] | None = None
    state: Names | None = None
    action: Names | None = None
    weight: float = Field(1, ge=0, le=1000)
    max_samples_per_episode: PositiveInt | None = None
    validation_episodes: Names | None = None  # numbers or ids, in place of `validation_share`
    use_delta_action: bool = False
    process_suite: str | None = None  # Evo-1's; values are taken as they are stored
    suite_config: SuiteConfig = SuiteConfig()

    @field_validator("use_delta_action")
    @classmethod
    def _refuse_deltas(cls, wanted: bool) -> bool:
        if wanted:
            raise ValueError("actions are loaded as they are stored. Remove this, and subtract in your collator.")
        return wanted


class Config(UserInput):
    """Which datasets to load, and how. The fields are in docs/reference/training.md."""

    data_groups: dict[str, dict[str, DatasetConfig]]
    where: str | None = None  # applies to every dataset, beside each one's own
    max_state_dim: Width | None = None  # these three default to the largest that any dataset needs
    max_action_dim: Width | None = None
    max_views: int | None = Field(None, ge=0, le=MAX_VIEWS)
    arrays: Names = []  # features of several axes, which keep their shape
    action_horizon: Width = 50
    normalization_type: Scaling = "bounds"
    dtype: Literal["float32", "bfloat16", "float16", "float64"] = "float32"
    image_dtype: Literal["float32", "bfloat16", "float16", "uint8"] = "float32"
    image_size: Shape = (448, 448)  # height, width; one number gives a square
    keep_aspect: KeepAspect | None = None
    augment: Augment | None = None
    rabc: Rabc | None = Rabc()
    validation_share: float = Field(0.05, ge=0, lt=1)
    max_samples_per_episode: PositiveInt | None = None
    seed: NonNegativeInt = 0
    datasets_manifest: Any = None  # these three set up Evo-1's caches, and have no effect
    decoder_cache_size: Any = None
    cache_shard_size_bytes: Any = None

    @property
    def output_size(self) -> tuple[int, int]:
        """`image_size` as (width, height), the order that the rest of the code uses."""
        return self.image_size[1], self.image_size[0]

    @field_validator("augment", "rabc", "keep_aspect", mode="before")
    @classmethod
    def _accept_a_switch(cls, typed: Any) -> Any:
        if isinstance(typed, dict | UserInput):
            return typed
        return {} if TypeAdapter(bool).validate_python(typed) else None

    @model_validator(mode="after")
    def _check_whole(self) -> Config:
        if not self.data_groups or not all(self.data_groups.values()):
            raise ValueError("data_groups needs an embodiment, and each embodiment a dataset. Add them.")
        if self.keep_aspect and "image_size" in self.model_fields_set:
            raise ValueError("image_size stretches images, and keep_aspect does not. Set only one of them.")
        return self


Given = Config | Mapping[str, Any] | str | os.PathLike[str]


def load_config(given: Given, **settings: Any) -> Config:
    """Reads a config from a dataset's folder, a YAML file or a dict. `settings` replace top-level fields."""
    origin, base = "The training config", Path.cwd()
    if isinstance(given, Config):
        typed: Any = {name: getattr(given, name) for name in given.model_fields_set} | {"rabc": given.rabc or False}
    elif isinstance(given, Mapping):
        typed = dict(given)
    elif not isinstance(given, str | os.PathLike):
        raise InputError(f"Give one dataset's folder, or a YAML file or dict with data_groups, not {given!r:.60}.")
    elif (path := expanded(given)).is_dir():
        of_dataset = DatasetConfig.model_fields.keys() - Config.model_fields.keys()
        own = {name: settings.pop(name) for name in settings.keys() & of_dataset}
        typed = {"data_groups": {DEFAULT_EMBODIMENT: {path.resolve().name: own | {"path": path}}}}
    elif path.is_file():
        origin, base, typed = str(path), path.absolute().parent, read_yaml(path)
    else:
        raise InputError(f"There is no {path}. Give a dataset's folder, or a YAML file with data_groups.")
    if isinstance(typed, dict):
        typed = {key: value for key, value in typed.items() if str(key).strip().lower() not in settings} | settings
    with explained(origin):
        config = Config.model_validate(typed)
    groups = {
        embodiment: {name: each.model_copy(update={"path": base / expanded(each.path)}) for name, each in group.items()}
        for embodiment, group in config.data_groups.items()
    }
    return config.model_copy(update={"data_groups": groups})

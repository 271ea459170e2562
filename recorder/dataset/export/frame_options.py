"""The options of `export` and `merge` that change which frames are written, and how. See docs/how-to/export.md."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, FiniteFloat, ValidationError, model_validator

from recorder.errors import InputError
from recorder.meta.format.schema import MAX_FPS, MAX_IMAGE_SIDE
from recorder.meta.user_input import UserInput

ALL = "*"  # in place of a camera's name
TRAIN = "train"

_Side = Annotated[int, Field(ge=2, le=MAX_IMAGE_SIDE)]
_Offset = Annotated[int, Field(ge=0)]


class Cut(NamedTuple):
    """Seconds, read like a Python slice."""

    episode: str | int | None  # None means every episode
    start_s: FiniteFloat | None
    end_s: FiniteFloat | None


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _by_name(given: Any, default: str) -> Any:
    """Accepts texts such as `NAME=VALUE`, in which the name is optional, a mapping, or a bare value."""
    given = _listed(given)
    if isinstance(given, Mapping):
        return given
    if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
        return {default: given}
    found: dict[str, str] = {}
    for name, _, value in (text.rpartition("=") for text in given):
        if (name := name.strip() or default) in found:
            raise ValueError("it is given twice" + ("." if name == ALL else f" for {name}."))
        found[name] = value
    return found


def _numbers(form: str, example: str) -> BeforeValidator:
    def parse(given: Any) -> Any:
        if not isinstance(given, str):
            return given
        numbers = re.split(r"\s*[x,]\s*", given.strip().lower())
        if len(numbers) != len(re.split("[x,]", form)) or not all(number.isdecimal() for number in numbers):
            raise ValueError(f"write {given!r} as {form}, such as {example}.")
        return numbers

    return BeforeValidator(parse)


def _cut(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    number = r"\s*(-?(?:\d+\.?\d*|\.\d+))?\s*"
    if not (found := re.fullmatch(rf"(?:(.+)=)?{number}:{number}", given)):
        raise ValueError(f"write {given!r} as EPISODE=START:END in seconds, such as 3=4.5:7.")
    return found.groups()


_Size = Annotated[tuple[_Side, _Side], _numbers("WIDTHxHEIGHT", "320x240")]
_Crop = Annotated[tuple[_Offset, _Offset, _Side, _Side], _numbers("LEFT,TOP,WIDTH,HEIGHT", "80,0,480,480")]
_ByCamera = BeforeValidator(lambda given: _by_name(given, ALL))
_Share = Annotated[FiniteFloat, Field(gt=0)]


class FrameOptions(UserInput):
    fps: Annotated[int, Field(ge=1, le=MAX_FPS)] | None = None
    any_rate: Annotated[list[str], BeforeValidator(_listed)] = []  # actions that are not steps, though they seem so
    resize: Annotated[dict[str, _Size], _ByCamera] = {}
    crop: Annotated[dict[str, _Crop], _ByCamera] = {}
    encoder: str | None = None
    encoder_options: dict[str, str] = {}
    to_video: bool = False
    cut: Annotated[list[Annotated[Cut, BeforeValidator(_cut)]], BeforeValidator(_listed)] = []
    trim_only: Literal["start", "end"] | None = None
    split_at: Annotated[list[Literal["subtasks", "interventions"]], BeforeValidator(_listed)] = []
    subtask_as_task: bool = False
    shortest: Annotated[FiniteFloat, Field(ge=0)] = 0  # seconds
    split: Annotated[dict[str, _Share], BeforeValidator(lambda given: _by_name(given, "test"))] = {}
    seed: int = 0
    hold_out_tasks: bool = False

    @model_validator(mode="after")
    def _check(self) -> FrameOptions:
        for name, share in self.split.items():
            if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,49}", name) or name == TRAIN:
                why = "gets the rest" if name == TRAIN else "cannot name a folder. Use a-z, digits, '_' and '-'"
                raise ValueError(f"The split {name!r} {why}. Write --split test=0.2")
            if share > 1 and share != int(share):
                raise ValueError(f"--split {name}={share:g} is neither a share below 1 nor a whole number.")
        for option, is_given, needed, has_it in (
            ("--subtask-as-task", self.subtask_as_task, "--split-at subtasks", "subtasks" in self.split_at),
            ("--shortest", self.shortest, "--split-at or --cut", self.split_at or self.cut),
            ("--hold-out-tasks", self.hold_out_tasks, "--split", self.split),
            ("--seed", self.seed, "--split", self.split),
            ("--any-rate", self.any_rate, "--fps", self.fps),
        ):
            if is_given and not has_it:
                raise ValueError(f"{option} does nothing without {needed}. Add that, or leave it out.")
        return self

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> FrameOptions:
        """Removes its own from the options. None means the default."""
        given = {name: value for name in cls.model_fields if (value := options.pop(name, None)) is not None}
        try:
            return cls.model_validate(given)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            option = "".join(f"--{str(name).replace('_', '-')}: " for name in error["loc"][:1])
            raise InputError(f"{option}{error['msg'].removeprefix('Value error, ').rstrip('.')}.") from None

"""The base class of models that people type, and the error messages for their mistakes."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from recorder.errors import InputError, suggest

_MAX_TYPED_BYTES = 1_000_000
# A special space pasted from a web page, in an indent or after a key. YAML accepts only a plain space there.
_ODD_SPACE = re.compile(r"(?:^[ -]*|^[^#]*:)[^\S \t]")


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for member in get_args(annotation) for choice in _choices(member)]


class UserInput(BaseModel):
    """Refuses unknown fields with a suggestion. Letter case in field names and fixed choices does not matter."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, typed: Any) -> Any:
        if not isinstance(typed, dict):
            return typed
        tidy = {}
        for key, value in typed.items():
            name = str(key).strip().lower()
            if name not in cls.model_fields:
                raise ValueError(f"unknown field {key!r}. {suggest(key, cls.model_fields)}")
            if name in tidy:
                raise ValueError(f"{name!r} is given twice. Keep one.")
            choices = _choices(cls.model_fields[name].annotation)
            if choices and isinstance(value, str | float):
                value = str(value).strip().lower()
                value = f"v{value}" if f"v{value}" in choices else value  # as in `format: 2.1`
                if value not in choices:
                    raise ValueError(f"{name} cannot be {value!r}. {suggest(value, choices)}")
            tidy[name] = value
        # `cameras:` with nothing under it is YAML's null, and means the same as leaving it out.
        return {name: value for name, value in tidy.items() if value is not None}


def _explain(error: ErrorDetails) -> str:
    where = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        what = "is missing. Add it."
    elif error["type"] == "value_error":
        what = str(error["ctx"]["error"])
    elif error["type"] in ("model_type", "dict_type"):
        what = f"expected `name: value` entries, not {error['input']!r:.40}."
    else:
        what = f"{error['msg'].replace('Input should', 'should')}, not {error['input']!r:.40}."
    return f"{where}: {what}" if where else what


@contextmanager
def explained(origin: object) -> Iterator[None]:
    """Turns a failed validation into one line for each mistake: its origin, the field and what to do."""
    try:
        yield
    except ValidationError as invalid:
        raise InputError("\n".join(f"{origin}: {_explain(error)}" for error in invalid.errors()[:5])) from None


def expanded(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises on a slip such as `~data`)


def require_small(path: Path) -> None:
    """Refuses a file that is too large to have been typed."""
    if path.stat().st_size > _MAX_TYPED_BYTES:
        raise InputError(f"{path} is over {_MAX_TYPED_BYTES // 1000} kB. Is it the right file?")


def read_lines(path: Path) -> list[str]:
    require_small(path)
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):
            return text.splitlines()
    raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")


def _explain_yaml(error: MarkedYAMLError, typed: bytes) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    for number, text in reversed(list(enumerate(typed.splitlines()[:line], 1))):  # the parser notices it lines later
        if _ODD_SPACE.match(text.decode(errors="replace")):
            return f"line {number}: it has a non-breaking or other special space. Type a plain one there."
    advice = "Indent with spaces." if "'\\t'" in str(error.problem) else "Check the YAML there."
    return f"line {line}: {error.problem!s:.200}. {advice}"


def read_yaml(path: Path) -> Any:
    """YAML 1.2, so that a joint called `no` stays text; a key given twice is an error."""
    require_small(path)
    typed = path.read_bytes()
    try:
        return YAML(typ="safe", pure=True).load(typed)
    except MarkedYAMLError as error:
        raise InputError(f"{path}, {_explain_yaml(error, typed)}") from None
    except (YAMLError, ValueError, RecursionError):
        raise InputError(f"{path} is not readable YAML. Save it as UTF-8 text.") from None

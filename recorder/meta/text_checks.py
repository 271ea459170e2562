"""Checks on text that goes into a dataset."""

import json
from typing import Any

from pydantic_core import to_jsonable_python

from recorder.errors import InputError
from recorder.text import canonical


def check_text(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{what} must be text, not {type(text).__name__}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{what} is not valid Unicode: {text!r:.60}. Pass it as UTF-8.") from None
    return text


def as_json(value: object, what: str) -> Any:
    """A copy that JSON can hold: arrays and tuples become lists, and paths text."""
    try:
        plain = to_jsonable_python(value, fallback=lambda array: array.tolist())
    except (AttributeError, ValueError) as error:
        raise InputError(f"{what} cannot be stored as JSON ({error}). Use text, numbers, lists and dicts.") from None
    check_text(json.dumps(plain, ensure_ascii=False), what)
    return plain


def check_task(task: object) -> str:
    """Returns its canonical text."""
    if not (text := canonical(check_text(task, "The task"))):
        raise InputError("The task is empty. Say in words what the robot is to do.")
    return text

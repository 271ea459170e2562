"""Checks on text that goes into a dataset."""

from recorder.errors import InputError


def check_text(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{what} must be text, not {type(text).__name__}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{what} is not valid Unicode: {text!r:.60}. Pass it as UTF-8.") from None
    return text


def check_task(task: object) -> str:
    if not check_text(task, "The task").strip():
        raise InputError("The task is empty. Say in words what the robot is to do.")
    return str(task)

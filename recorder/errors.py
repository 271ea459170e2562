"""Errors meant for a person: each message names the cause and the remedy."""

import errno
import shlex
from collections.abc import Iterable
from difflib import get_close_matches

FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
_REMEDIES = {
    (errno.EACCES, errno.EPERM, errno.EROFS): "Change its permissions, or use another place.",
    FULL_DISK: "Free some space, or use another disk.",
    (errno.ENOTDIR, errno.EEXIST): "A file is where a folder must be. Move it, or use another place.",
    (errno.ENOENT, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG): "Check the path.",
}


class RecorderError(Exception):
    """Base of every error that the command line prints without a traceback."""


class InputError(RecorderError, ValueError):
    """A profile, an argument or a frame is wrong."""


class DatasetError(RecorderError):
    """A folder cannot be read or written as the dataset that was asked for."""


class NeedsOptionsError(DatasetError):
    """The command would work with more options. The command line prints the whole command."""

    def __init__(self, lead: str, options: list[str]) -> None:
        super().__init__(lead, options)
        self.lead, self.options = lead, options

    def __str__(self) -> str:
        return f"{self.lead}: {shlex.join(self.options)}"


class BusyError(DatasetError):
    """Another process is writing the dataset."""


def for_a_person(error: RecorderError | OSError) -> str:
    """The error's message. An OSError also gets the usual remedy, if there is one."""
    if isinstance(error, RecorderError) or not error.strerror:
        return str(error)
    where = "" if error.filename is None else f"{error.filename}: "
    remedy = next((text for numbers, text in _REMEDIES.items() if error.errno in numbers), "")
    return f"{where}{error.strerror.rstrip('.')}. {remedy}".rstrip()


def explain(error: BaseException) -> str:
    """A library's error, short enough for a part of a sentence."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:300].rstrip(".: ")


def cause_of(error: BaseException) -> str:
    """A short message for any error."""
    return for_a_person(error) if isinstance(error, RecorderError | OSError) else explain(error)


def suggest(wrong: object, choices: Iterable[object]) -> str:
    """A sentence that offers the closest choice, or all of them."""
    names = {str(choice).lower(): str(choice) for choice in choices}
    spellings = [str(wrong).lower(), str(wrong).lower().replace("oo", "00")]  # as in GR00T
    if close := [name for name in spellings if name in names] or get_close_matches(spellings[0], names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    return f"Choose from: {', '.join(names.values())}." if names else "There are none."

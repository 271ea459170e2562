"""The interface of a recording's reader."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from recorder.meta.profile.rig import Source
from recorder.sources.discovery import FoundSource
from recorder.sources.protocols.payloads import Payload

# What a recording's own metadata may call them.
TASK_KEYS = ("task", "single_task", "language_instruction", "instruction", "task_description", "prompt", "task_name")
OUTCOME_KEYS = ("success", "succeeded", "is_success")


class RecordedMessage(NamedTuple):
    """One message that a `Recording` yields."""

    source: str  # its name in the profile
    frames: list[Payload]  # as a transport would give them
    received_ns: int  # Unix time on the recording computer, or any steady time if the file has no date


class Recording(ABC):
    """One recording: a file, a folder of files, or one demonstration in a file that holds many. It is only read.

    Making one reads nothing. A method that cannot read it at all raises an InputError that names the cause.
    """

    def __init__(self, path: Path, part: str = "") -> None:
        self.path = path
        self.part = part  # which one, if the file holds several
        self.rate_hz: int | None = None  # as the user states it, for a recording of rows that has no times
        self.seconds: float | None = None  # its length, if `sources` has found that out
        self.damage: list[str] = []  # what `messages` could not read, in a few words each

    @classmethod
    @abstractmethod
    def claims(cls, path: Path) -> bool:
        """Whether this file or folder is of this format. A folder that is claimed is not searched further."""

    @classmethod
    def parts(cls, path: Path) -> list[str]:
        """The names of the recordings in a path that `claims` accepted, in order."""
        return [""]

    def files(self) -> list[Path]:
        """The files whose content tells this recording from any other, in a fixed order."""
        return [self.path]

    @abstractmethod
    def sources(self) -> list[FoundSource]:
        """Every stream that it holds, as for `recorder probe`."""

    @abstractmethod
    def messages(self, sources: Mapping[str, Source]) -> Iterator[RecordedMessage]:
        """The messages of these sources, in order of arrival. A source that the recording lacks gives none.

        Memory does not grow with the recording. After damage it adds to `damage`, and goes on where it can.
        """

    def arrival_at(self, log_ns: int) -> int:
        """The `received_ns` of a moment on the file's own timeline, as a player shows it."""
        return log_ns

    def held_open(self) -> AbstractContextManager[object]:
        """For a caller that reads it several times. A format that is slow to open can keep its files open."""
        return nullcontext()

    def task(self) -> str | None:
        """The task in the recording's own metadata."""
        return None

    def succeeded(self) -> bool | None:
        """The outcome in the recording's own metadata."""
        return None

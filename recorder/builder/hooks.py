"""Runs a profile's hook: user code that computes features from a row's samples. Each take gets a new hook object."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recorder.errors import InputError, RecorderError
from recorder.meta.format.arrays import as_array, check_numbers
from recorder.meta.format.schema import Feature
from recorder.meta.profile.profile import Profile
from recorder.meta.profile.rig import Hook
from recorder.sources.fields import Fields
from recorder.user_code import describe_failure, load_named


@dataclass(frozen=True)
class Sample:
    """A hook gets one Sample for each of its sources, or None if the source has sent nothing yet."""

    fields: Fields  # the whole message, as sent; rows may share it, so do not change it
    age_s: float  # how long before the row it was captured; negative if after
    stale: bool


Samples = Mapping[str, Sample | None]


@contextmanager
def _working_in(folder: str | None) -> Iterator[None]:
    with ExitStack() as back:
        if folder:
            before = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))  # it may be renamed or deleted meanwhile
            back.callback(os.close, before)
            back.callback(os.fchdir, before)
            os.chdir(folder)
        yield


class HookRunner:
    """Runs a profile's hook for one take, and checks what it returns."""

    def __init__(self, profile: Profile, trusted: Hook | None) -> None:
        """A downloaded dataset may contain a journal, so only a built-in hook or the `trusted` hook is run."""
        assert profile.hook
        self._name = profile.hook.name
        is_trusted = trusted is not None and trusted.name == self._name
        if not is_trusted and not profile.hook.is_built_in:
            raise RecorderError(f"it was recorded with the hook {self._name}, so it needs `--profile` with that hook")
        self._folder = trusted.folder if trusted and is_trusted else None  # never the journal's: it holds code
        if self._folder and not Path(self._folder).is_dir():
            raise InputError(
                f"The hook's folder {self._folder} does not exist. "
                "Correct `folder:` in the profile, or remove it and put the hook beside the profile."
            )
        if self._folder and self._folder not in sys.path:
            sys.path.append(self._folder)
        self._features = {  # float64, so that EpisodeBuffer sees and reports a float32 overflow
            key: Feature(dtype=vector.dtype.replace("float32", "float64"), shape=(vector.width,))
            for key, vector in profile.features.items()
            if vector.is_from_hook
        }
        try:
            with _working_in(self._folder):
                self._hook = load_named(self._name)(**profile.hook.options)
        except Exception as error:
            raise InputError(f"The hook {self._name} cannot start: {describe_failure(error)}. Correct it.") from None

    def __call__(self, samples: Samples) -> dict[str, Any]:
        try:
            with _working_in(self._folder):
                derived = dict(self._hook(samples))
        except Exception as error:
            raise RecorderError(f"the hook {self._name} raised {describe_failure(error)}") from None
        if wrong := derived.keys() ^ self._features.keys():
            raise RecorderError(f"the hook {self._name} and the profile disagree on the feature {min(wrong)!r}")
        return {key: check_numbers(as_array(derived[key], key).ravel(), key, f) for key, f in self._features.items()}

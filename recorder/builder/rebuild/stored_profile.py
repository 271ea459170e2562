"""The profile that a dataset's takes were made with."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from datetime import datetime

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError
from recorder.journal.archive.reader import ArchiveReader
from recorder.meta.ledger.records import NEVER
from recorder.meta.profile.profile import Profile
from recorder.meta.profile.text import profile_text
from recorder.text import Tell, counted


def stored_profile(dataset: Dataset, episode: Episode | None, tell: Tell) -> str:
    """YAML. By default it is the latest take's."""
    episodes = [episode] if episode else dataset.everything
    profiles = profiles_by_age(episodes)
    if not (latest := next(profiles, None)):
        why = max(episodes, key=_age).why_no_raw() if episodes else "it has no episodes"
        raise DatasetError(f"{dataset.root} does not have its profile: {why}. Use the file that you recorded with.")
    profile = latest[1]
    if ids := [each.id for each, other in profiles if _pairing(other) != _pairing(profile)]:
        tell(f"This is the latest take's profile. {counted(len(ids), 'take')} had another: see --episode {ids[0]}")
    if (record := latest[0].record).earlier_rows or (record.raw and record.raw.renamed):
        tell("The dataset was reshaped after this take was recorded. Make the same changes in the profile.")
    settings = profile.model_dump(mode="json", exclude_defaults=True)
    if profile.hook and profile.hook.folder:  # so that one line says where the hook is
        settings["hook"]["name"] = profile.hook.name.removeprefix(profile.hook.folder + os.sep)
    return profile_text(settings)


def profiles_by_age(episodes: Iterable[Episode]) -> Iterator[tuple[Episode, Profile]]:
    """The latest first. Leaves out an episode that has no raw file."""
    for episode in sorted(episodes, key=_age, reverse=True):
        if path := episode.raw:
            yield episode, ArchiveReader(path).rows.setup.profile


def _age(episode: Episode) -> datetime:
    return episode.record.recorded_at or NEVER


def _pairing(profile: Profile) -> object:
    return profile.model_dump(exclude={"collection", "controls", "script_config"})

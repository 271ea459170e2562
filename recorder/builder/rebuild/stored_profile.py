"""The profile that a dataset's takes were made with."""

from __future__ import annotations

import os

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
    newest_first = sorted(episodes, key=lambda each: each.record.recorded_at or NEVER, reverse=True)
    if not (paths := [(each, path) for each in newest_first if (path := each.raw)]):
        why = newest_first[0].why_no_raw() if episodes else "it has no episodes"
        raise DatasetError(f"{dataset.root} does not have its profile: {why}. Use the file that you recorded with.")
    profile = ArchiveReader(paths[0][1]).rows.setup.profile
    others = (each for each, path in paths[1:] if _pairing(ArchiveReader(path).rows.setup.profile) != _pairing(profile))
    if ids := [each.id for each in others]:
        tell(f"This is the latest take's profile. {counted(len(ids), 'take')} had another: see --episode {ids[0]}")
    if (record := paths[0][0].record).earlier_rows or (record.raw and record.raw.renamed):
        tell("The dataset was reshaped after this take was recorded. Make the same changes in the profile.")
    settings = profile.model_dump(mode="json", exclude_defaults=True)
    if profile.hook and profile.hook.folder:  # so that one line says where the hook is
        settings["hook"]["name"] = profile.hook.name.removeprefix(profile.hook.folder + os.sep)
    return profile_text(settings)


def _pairing(profile: Profile) -> object:
    return profile.model_dump(exclude={"collection", "controls", "script_config"})

"""The profile for an import that was given none."""

from __future__ import annotations

from pathlib import Path

from recorder.builder.rebuild.stored_profile import profiles_by_age
from recorder.dataset.read.dataset import Dataset
from recorder.errors import InputError
from recorder.importing.backlog import Backlog
from recorder.meta.collection import CollectionInfo
from recorder.meta.profile.profile import Profile
from recorder.probe.endpoints import ProbedEndpoint
from recorder.probe.recordings import probe_recording
from recorder.probe.starter_profile import StarterProfile
from recorder.sources.recordings.base import Recording

Probed = tuple[Recording, list[ProbedEndpoint]]


def earlier_profile(root: Path) -> Profile | None:
    """That of the latest imported take, or else of a take from ROS topics. A new guess might differ from it."""
    with Dataset(root) as dataset:
        imported = [episode for episode in dataset.everything if episode.record.imported]
        if not (profile := next((profile for _, profile in profiles_by_age(imported or dataset.everything)), None)):
            return None
    if not imported and any(source.transport != "ros2" for source in profile.sources.values()):
        return None
    if profile.hook and not profile.hook.is_built_in:  # a dataset must not make us run code
        raise InputError(f"The takes in {root} were made with a hook. Give their profile with --profile.")
    return profile.changed(collection=CollectionInfo())  # other people may have recorded the new files


def probe_usual(backlog: Backlog, seconds: float = 3) -> Probed:
    """Of a recording that is like most."""
    return backlog.usual(lambda recording: (recording, probe_recording(recording, seconds)), _layout)


def _layout(probed: Probed) -> str:
    if not (profile := StarterProfile(probed[1]).profile()):
        raise InputError("it has no stream that can make rows.")
    parts = (part for feature in profile.get("features", {}).values() for part in feature["parts"].values())
    values = sorted(str(sorted(part.get("names", ())) or part.get("size")) for part in parts)
    return repr([profile.get("fps"), sorted(source["endpoint"] for source in profile["sources"].values()), values])

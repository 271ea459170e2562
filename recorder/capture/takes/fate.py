"""Says what became of a take."""

from __future__ import annotations

from typing import Literal, NamedTuple

from recorder.capture.events import TakeStatus
from recorder.text import minutes_seconds

_DISCARDS = {"operator": "discarded", "redo": "discarded for a redo", "failure": "set aside as a failure"}
_CAUSES = {
    "outage": "a stream had an outage",
    "recovered": "a crash cut it short",
    "interrupted": "the run ended during it",
    "disk_full": "the disk was full",
}


class Fate(NamedTuple):
    headline: str
    tone: Literal["good", "warn", "bad", "dim"]
    remark: str


def fate_of(take: TakeStatus) -> Fate:
    name = "Last run's take" if take.number is None else f"Take {take.number}"
    length = f"{minutes_seconds(round(take.seconds))} long"
    if take.state in ("empty", "failed"):
        why = (
            "Nothing of it is in the dataset." if take.state == "empty" else "It cannot be built. Its journal is kept."
        )
        return Fate(f"{name} was not saved", "bad", why)
    if take.state == "saving" and take.number is None:
        return Fate(f"{name} is being recovered", "dim", "")
    if take.reason is not None and take.reason not in _DISCARDS:
        cause = _CAUSES.get(take.reason, f"it is marked {take.reason}")
        return Fate(f"{name} was not saved", "bad", f"Set aside: {cause}. {length}.")
    verdict = _DISCARDS[take.reason] if take.reason else "saved as a success" if take.success else "saved"
    if take.state == "saving":
        return Fate(f"{name} is being {verdict}", "warn" if take.reason else "dim", f"{length}.")
    if take.reason:
        return Fate(f"{name} was {verdict}", "warn", f"{length}.")
    remark = " ".join([f"Episode {take.episode_index}, {length}.", *(f"{each.rstrip('.')}." for each in take.problems)])
    return Fate(f"{name} was {verdict}", "warn" if take.problems else "good", remark)

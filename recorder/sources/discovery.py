"""What transports and protocols can tell `recorder probe`, beyond the messages themselves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

# A `signal` is force, IMU or tactile data. An `extra` is a measurement that is not state, such as a temperature.
Role = Literal["state", "action", "signal", "audio", "extra", "button", "setting", "calibration"]


@dataclass(frozen=True)
class StatedPart:
    """A part of a feature, as a file's format defines it."""

    feature: str
    name: str
    path: str  # of a field
    names: Sequence[str] | None = None
    chosen: range | None = None  # of the field's values, if not all
    dtype: str = "float32"
    guess: str = ""  # the reason, if the format leaves a doubt


@dataclass(frozen=True)
class FoundSource:
    """One source that an endpoint stands for: a topic of a graph, or a device."""

    endpoint: str
    name: str = ""  # what to call it in the profile. Its words also tell a leader arm from a follower
    about: str = ""  # for the report: a message type, or a device's model
    settings: Mapping[str, Any] = field(default_factory=dict)  # more lines for the source in the profile
    left_out: str = ""  # a reason to list it without listening to it
    # The rest is for a recording that is rows already.
    rows_per_s: int = 0
    layout: Sequence[StatedPart] | None = None  # in order. With None, the probe guesses it
    is_simulated: bool = False  # if True, identical images are not an outage


@dataclass(frozen=True)
class Hints:
    """What a protocol knows about one message. A path also stands for the fields below it."""

    message_type: str = ""
    cameras: Sequence[str] | None = None  # the keys that `image` takes. With None, the fields are searched for images
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by path: one part, with these `names`
    roles: Mapping[str, Role] = field(default_factory=dict)  # by path; the probe guesses the others
    skipped: Sequence[str] = ()  # paths that hold no data: pixels, headers, and whatever the protocol itself reads
    sender: Sequence[str] = ()  # names that tell this publisher's messages from those of others on the topic
    knows_colors: bool = False  # whether the message states its order of colours

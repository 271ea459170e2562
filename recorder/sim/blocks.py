"""How a source with windows is sent: its rate, and its samples in blocks where they are too many to send singly."""

from collections.abc import Sequence
from typing import NamedTuple

from recorder.meta.profile.profile import Profile
from recorder.sim.fields import Signal
from recorder.sources.windows import ROWS_COVERED

_MOST_SINGLE_HZ = 1000
_BLOCKS_HZ = 100


class SampleRate(NamedTuple):
    hz: float  # samples a second
    block: int  # samples in a message


def sample_rate(profile: Profile, sources: Sequence[str]) -> SampleRate | None:
    """The stated rate, or else the highest at which the windows keep every sample. None if there is no window."""
    parts = [part for _, _, part in profile.parts() if part.source in sources]
    if not (windows := [part.window for part in parts if part.window]):
        return None
    hz = profile.sources[sources[0]].rate_hz or max(profile.fps, min(windows) * profile.fps // ROWS_COVERED)
    roots = {part.field.partition(".")[0] for part in parts if not part.window}
    are_whole = all(
        not {",", ":"} & {*part.field} and part.field.partition(".")[0] not in roots for part in parts if part.window
    )
    if hz <= _MOST_SINGLE_HZ or not are_whole:
        return SampleRate(min(hz, _MOST_SINGLE_HZ), 1)
    return SampleRate(hz, round(hz / _BLOCKS_HZ))


def block_of(signals: Sequence[Signal], rate: SampleRate) -> Signal:
    """A row for each sample. The last one is of the message's own time."""
    ages = [age / rate.hz for age in reversed(range(rate.block))]
    return lambda tick: [
        [signal(then) for signal in signals] for then in (tick._replace(stamp=tick.stamp - age) for age in ages)
    ]

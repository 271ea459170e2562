"""The steps that remove the cameras' lags. DIR stands for the dataset, and OUT for a new folder."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Sequence

from recorder.dataset.check.remedies import EXPORT
from recorder.dataset.check.sync.estimate import Delay, Doubt
from recorder.dataset.check.sync.report import Batch, Lag, agreed
from recorder.dataset.compose.splits import runs
from recorder.meta.profile.rig import MAX_LATENCY_S


def remedy(batches: Sequence[Batch], sources: Collection[str], fps: float, *, has_raw: bool) -> list[str]:
    if has_raw and (settings := latency_settings(batches, sources)):
        return [
            "recorder profiles DIR > rebuild.yaml",
            *(f"In rebuild.yaml, {setting}" for setting in settings),
            "recorder rebuild DIR --profile rebuild.yaml --output OUT",
        ]
    shifts = [_shifts(batch, fps) for batch in batches]
    if len(batches) == 1 or not any(shifts):
        return [EXPORT + shift for shift in shifts if shift]
    outputs = [f"OUT_{number + 1}" for number in range(len(batches))]
    exports = [
        f"recorder export DIR --episodes {ranges(batch.episodes)} --output {output}{shift}"
        for batch, output, shift in zip(batches, outputs, shifts, strict=True)
    ]
    return [*exports, f"recorder merge {' '.join(outputs)} --output OUT"]


def latency_settings(batches: Sequence[Batch], sources: Collection[str]) -> list[str]:
    """The changes to a profile that suit all batches. Empty if none is needed, or if no one profile suits them."""
    of_sources = {tuple(batch.latencies_s.get(source, 0) for source in sources) for batch in batches}
    if len(of_sources) != 1:
        return []
    totals, changed = {}, set()
    for camera in batches[0].delays:
        old = {batch.latencies_s.get(camera, 0) for batch in batches}
        measured = [(batch, delay) for batch in batches if isinstance(delay := batch.delays[camera], Delay)]
        if len(old) == 1 and not any(Lag.of(delay).is_hidden for _, delay in measured):
            totals[camera] = old.pop()
            continue
        total = agreed([Delay(d.hidden_ms + 1000 * b.latencies_s.get(camera, 0), d.error_ms) for b, d in measured])
        if isinstance(total, Doubt) or not measured:
            return []
        totals[camera] = total.lag_ms / 1000 if total.lag_ms > 0 or Lag.of(total).is_clear else 0
        changed.add(camera)
    # No latency is negative. If a camera needs one, every stream gets that much more.
    extra = -min([0, *totals.values()])
    new = [("camera", name, total + extra) for name, total in totals.items() if extra or name in changed]
    new += [("source", name, batches[0].latencies_s.get(name, 0) + extra) for name in sources if extra]
    if (extra and not sources) or any(seconds > MAX_LATENCY_S for *_, seconds in new):
        return []
    return [f"give the {kind} {name} this line: latency_s: {round(seconds, 3) + 0:g}" for kind, name, seconds in new]


def ranges(numbers: Collection[int]) -> str:
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs(numbers))


def _shifts(batch: Batch, fps: float) -> str:
    """An export moves whole frames, so it cannot reduce a lag of under half a frame."""
    lags = {camera: round(lag.lag_ms or 0) for camera, found in batch.delays.items() if (lag := Lag.of(found)).is_clear}
    return "".join(f" --shift {shlex.quote(f'{camera}={ms}')}" for camera, ms in lags.items() if abs(ms) > 500 / fps)

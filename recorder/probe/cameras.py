"""Chooses the rows' rate, and each camera's name and settings."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from recorder.meta.format.schema import MAX_FPS
from recorder.meta.profile.calibration import CalibrationSetting
from recorder.meta.profile.rig import Camera
from recorder.probe.contents import is_under
from recorder.probe.parts import ProbedPart
from recorder.probe.timing import ProbedTimes
from recorder.probe.topics import ProbedTopic
from recorder.probe.values import ProbedCamera
from recorder.probe.words import CALIBRATION, IMAGE, among, words_of
from recorder.sources.fields import MalformedError
from recorder.sources.intrinsics import given_calibration

_USUAL_RATES = (5, 10, 15, 20, 25, 30, 50, 60, 90, 120)
_SMOOTH_HZ = 24
_ZEROMQ = ("tcp:", "ipc:")  # the protocols of other transports know depth's unit, and have a default `key`
_FPS_WITHOUT_CAMERAS = 50  # at most
_SLOWER = 0.9  # of the rows' rate


@dataclass(eq=False)
class NamedCamera:
    name: str
    key: str
    topic: ProbedTopic
    probed: ProbedCamera
    timeline: ProbedTimes
    intrinsics: tuple[ProbedTopic, str] | None = None  # where they are sent
    guesses: list[str] = field(default_factory=list)


def camera_stem(topic: ProbedTopic, key: str) -> str:
    """Its key, unless that only says `image` or `depth`."""
    key = re.sub(r"^(observation[./])?(images[./])?", "", key)
    words = words_of(key)
    if not words or not all(among([word], IMAGE | {"depth"}) for word in words):
        return key
    if not topic.label and len(topic.cameras) > 1:
        return key
    place = topic.found.endpoint.rpartition(":")[2].rpartition("/")[2]
    is_depth = topic.cameras[key].is_depth if key in topic.cameras else False
    label = topic.label or f"camera {place}"
    return f"{label} depth" if is_depth and "depth" not in topic.words else label


def usual_rate(rate_hz: float) -> float:
    usual = min(_USUAL_RATES, key=lambda each: abs(each - rate_hz))
    return usual if abs(usual - rate_hz) < 0.08 * usual else round(rate_hz, 1 if rate_hz < 10 else None)


def choose_fps(of_cameras: Sequence[float], of_others: Sequence[float]) -> tuple[int, str]:
    """Returns it, and the reason. A slow camera does not hold the rows back, and a fast one does not hurry them."""
    counts = Counter(map(usual_rate, filter(None, of_cameras)))
    if smooth := [rate for rate in counts if rate >= _SMOOTH_HZ]:
        rate, why = max(smooth, key=lambda rate: (counts[rate], -rate)), "the cameras' most usual rate"
    elif counts:
        rate, why = max(counts), "the fastest camera's rate"
    else:
        rate = usual_rate(min(max(of_others, default=0), _FPS_WITHOUT_CAMERAS))
        why = f"with no camera, the fastest topic's rate, up to {_FPS_WITHOUT_CAMERAS}"
    return min(max(1, round(rate)), MAX_FPS), why


def is_slower(timeline: ProbedTimes, fps: int) -> bool:
    return 0 < timeline.rate_hz < _SLOWER * fps


def find_intrinsics(cameras: Sequence[NamedCamera], parts: Sequence[ProbedPart]) -> set[ProbedPart]:
    """Gives each camera the calibration that is sent with it or named like it. Returns the parts that are used."""
    used: set[ProbedPart] = set()
    places = list(_places(parts))
    for camera in cameras:
        scores = {place: _likeness(camera, *place) for place in places}
        best = [place for place, score in scores.items() if score == max(scores.values())]
        if len(best) != 1:
            continue
        # Another camera may have a better claim, unless both come in the message that has the calibration.
        rivals = [_likeness(other, *best[0]) for other in cameras if other is not camera]
        (topic, path), score = best[0], scores[best[0]]
        if all(rival < score for rival in rivals) or (topic is camera.topic and max(rivals) == score):
            camera.intrinsics = topic, path
            used |= {part for part in parts if part.topic is topic and is_under(part.field, path)}
    return used


def _places(parts: Sequence[ProbedPart]) -> Iterator[tuple[ProbedTopic, str]]:
    """The maps and matrices that the recorder can read as intrinsics. An empty path is the whole message."""
    found: list[tuple[ProbedTopic, str]] = []
    for part in parts:
        for path in (part.field.rpartition(".")[0], part.field):
            is_known = any(topic is part.topic and is_under(path, above) for topic, above in found)
            if not is_known and "extrinsic" not in path.lower() and _is_readable(part, path):
                found.append((part.topic, path))
                yield found[-1]


def _is_readable(part: ProbedPart, path: str) -> bool:
    camera = Camera(source="any", calibration=CalibrationSetting(source="any", field=path or None))
    try:
        given_calibration(camera, part.fields[0].message, (1, 1))
    except MalformedError:
        return False
    return True


def _likeness(camera: NamedCamera, topic: ProbedTopic, path: str) -> tuple[bool, float, bool]:
    def telling(words: Sequence[str]) -> set[str]:
        return {word for word in words if not among([word], IMAGE | CALIBRATION | {"info", "camera", "cam", "k"})}

    own, theirs = telling([*camera.topic.words, *words_of(camera.name)]), telling([*topic.words, *words_of(path)])
    if topic is camera.topic:
        own = {word for word in own if word != "depth" or word in theirs}  # depth that is aligned to the colour
    is_near = topic.found.endpoint == camera.topic.found.endpoint
    shared = len(own & theirs) / len(own | theirs) if own | theirs else 1  # `camera/color` has no telling word
    return topic is camera.topic, shared, is_near


def camera_entry(camera: NamedCamera, sources: dict[ProbedTopic, str], fps: int, is_latched: bool) -> dict[str, Any]:
    """The camera as a profile has it. Adds to its `guesses`."""
    topic, probed = camera.topic, camera.probed
    entry: dict[str, Any] = {"source": sources[topic]}
    if not topic.reader.ONLY_CAMERA and (camera.key != camera.name or not topic.found.endpoint.startswith(_ZEROMQ)):
        entry["key"] = camera.key
    if probed.is_depth:
        entry["depth"] = True
        scale = next((field for field in topic.fields.values() if field.words[-2:] == ["depth", "scale"]), None)
        if scale and scale.size == 1 and 0 < (unit_m := float(f"{scale.latest.item():.6g}")) < 1:
            entry["depth"] = {"unit_m": unit_m}
            camera.guesses.append(f"depth in units of {unit_m:g} m, from {scale.path}")
        elif topic.found.endpoint.startswith(_ZEROMQ):
            camera.guesses.append("depth in millimetres")
    elif not topic.hints.knows_colors:
        entry["colors"] = "swapped" if getattr(probed.latest, "swapped", False) else "normal"
        camera.guesses.append(f"colors: {entry['colors']}")
    if is_latched:
        entry["size"] = list(probed.size)
    elif is_slower(camera.timeline, fps) and camera.timeline.is_steady:
        entry["rate_hz"] = usual_rate(camera.timeline.rate_hz)
        camera.guesses.append(f"rate_hz: {entry['rate_hz']}, so rows repeat it")
    if camera.intrinsics:
        sender, path = camera.intrinsics
        entry["calibration"] = {"source": sources[sender]} if sender is not topic or not path else {}
        entry["calibration"] |= {"field": path} if path else {}
        camera.guesses.append(f"calibration from {' '.join(entry['calibration'].values())}")
    if probed.is_frozen or topic.found.is_simulated:
        entry["detect_freeze"] = False
    return entry

"""Which trainers can use a dataset as it is, and which steps make it ready for the others."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.findings import EVO, FORMATS, GROOT, GROOT_15, LEROBOT, OPENPI, Finding, Readiness
from recorder.dataset.check.remedies import DISCARD, EXPORT, REPAIR, Remedy
from recorder.dataset.check.scan import Scan
from recorder.dataset.read.folder import is_pattern_to_lerobot
from recorder.meta.format.info import MODALITY, STATS
from recorder.meta.format.modality import DEFAULT_COLUMN
from recorder.meta.format.schema import Feature

_EVO_WIDTH, _OPENPI_WIDTH = 24, 32
_ENVIRONMENT = "observation.environment_state"
_AS_VECTOR = "Record {} as one vector of at least two values"
_MANUAL_STEP = "Follow the remedies above, and check again"
_STATE, _ACTION = DEFAULT_COLUMN["state"], DEFAULT_COLUMN["action"]


class Need(NamedTuple):
    """A trainer's requirement that the dataset does not meet. If it has no steps, an export meets it."""

    why: str
    before: tuple[str, ...] = ()  # steps before the export, if there is one
    after: tuple[str, ...] = ()
    instead: tuple[str, ...] = ()  # steps that replace all others
    options: tuple[str, ...] = ()  # for the export


def readiness(scan: Scan) -> dict[str, Readiness]:
    return {trainer: _readiness(scan.checked, trainer, list(needs(scan))) for trainer, needs in _NEEDS.items()}


def _readiness(checked: CheckedDataset, trainer: str, needs: list[Need]) -> Readiness:
    faults = [finding for finding in checked.findings if finding.level == "fault"]
    if not checked.kept:
        steps = [_MANUAL_STEP if faults else "Record episodes, or restore discarded ones"]
        return Readiness(ready=False, why="there is no episode to train on", steps=steps)
    blocking = [finding for finding in faults if trainer in finding.blocks]
    takes = [finding for finding in checked.findings if trainer in finding.blocks and finding.level == "warning"]
    if not (blocking or takes or needs):
        return Readiness(ready=True, steps=list(_notes(checked, trainer)))
    exports = any(need == Need(need.why, options=need.options) for need in needs) or any(
        f.kind is Remedy.EXPORT_KEPT for f in blocking
    )
    faults = faults if exports or takes else blocking  # only a sound dataset can be edited or exported
    steps = _steps_for(faults, takes, checked)
    if steps != [_MANUAL_STEP]:
        steps += [step for need in needs for step in need.before]
        options = ["--format", FORMATS[trainer][-1], *(word for need in needs for word in need.options)]
        steps += [f"{EXPORT} {shlex.join(options)}"] if exports else []
        steps += [step for need in needs for step in need.after]
    steps = list(next((need.instead for need in needs if need.instead), steps))
    reasons = ["the faults above come first"] if faults else []
    reasons += [f"episode {take.episode} would spoil the training ({take.message})" for take in takes[:1]]
    why = "; ".join([*reasons, *(need.why for need in needs)])
    command = " && ".join(steps) if all(step.startswith("recorder ") for step in steps) else None
    return Readiness(ready=False, why=why, command=command, steps=steps)


def _steps_for(faults: list[Finding], takes: list[Finding], checked: CheckedDataset) -> list[str]:
    kinds = {fault.kind for fault in faults if not fault.repairable}
    if kinds - {Remedy.EXPORT_KEPT, Remedy.DISCARD_AS}:
        return [_MANUAL_STEP]
    repair = f"{REPAIR} --deep" if any(fault.kind is Remedy.SET_ASIDE_DEEP for fault in faults) else REPAIR
    steps = [repair] if any(fault.repairable for fault in faults) else []
    ids = dict.fromkeys(each.episode_id for each in (*faults, *takes) if each.kind in (Remedy.DISCARD_AS, Remedy.LOOK))
    if all(episode.id in ids for episode in checked.kept):
        return [*steps, "Record new takes"]
    return [*steps, DISCARD.replace("EPISODE", " ".join(ids))] if ids else steps


def _notes(checked: CheckedDataset, trainer: str) -> Iterator[str]:
    if trainer == OPENPI and (wide := _wider(checked, _OPENPI_WIDTH)):
        yield f"Its models take {_OPENPI_WIDTH} values, and {wide}: choose among them in your data config"
    if trainer == LEROBOT and len({checked.features[key].size for key in checked.cameras}) > 1:
        yield "Its diffusion policy needs cameras of one size: choose among them with --policy.input_features"


def _wider(checked: CheckedDataset, most: int) -> str:
    widths = {key: prod(checked.features[key].shape) for key in (_STATE, _ACTION) if key in checked.features}
    return " and ".join(f"{key} has {width}" for key, width in widths.items() if width > most)


def _lacking(checked: CheckedDataset, *columns: str) -> Iterator[Need]:
    for key in (key for key in columns if key not in checked.features):
        options = _making(checked, key)
        yield Need(
            f"needs the column {key}", instead=() if options else (f"Record a feature named {key}",), options=options
        )


def _making(checked: CheckedDataset, key: str) -> tuple[str, ...]:
    """The options that make the state or the action from columns such as `actions` or `action.left`, if it has any."""
    vectors = [name for name, feature in checked.features.items() if feature.is_numeric and len(feature.shape) == 1]
    word = key.rpartition(".")[2]
    if others := [name for name in vectors if name in (word, f"{word}s", f"{key}s")]:
        return "--rename", f"{others[0]}={key}"
    parts = [name for name in vectors if name.startswith((f"{key}.", f"{word}."))]
    return ("--join", f"{key}={','.join(parts)}") if parts else ()


def _not_vectors(checked: CheckedDataset) -> Iterator[Need]:
    for key in (key for key in (_STATE, _ACTION) if key in checked.features and len(checked.features[key].shape) > 1):
        yield Need(f"needs {key} as one vector, and it has several axes", instead=(_AS_VECTOR.format(key),))


def _lerobot(scan: Scan) -> Iterator[Need]:
    checked, features = scan.checked, scan.checked.features
    if not checked.has_format_for(LEROBOT):
        yield Need("needs v3.0 (LeRobot 0.3 reads this format)")
    elif is_pattern_to_lerobot(checked.root):
        yield Need("needs a path without [...] or ::, which it treats as a pattern", after=("Rename the folder",))
    yield from _lacking(checked, _STATE, _ACTION)
    yield from _not_vectors(checked)
    if _ACTION in features and features[_ACTION].shape == (1,):
        yield Need(
            "reads an action of one value as a scalar, on which its policies fail",
            instead=(_AS_VECTOR.format(_ACTION),),
        )
    texts = [key for key, feature in features.items() if key.startswith("observation") and feature.dtype == "string"]
    colour = [key for key in checked.cameras if not _has_one_channel(features[key])]
    if not colour and _ENVIRONMENT not in features:
        yield Need(f"its policies need a colour camera or {_ENVIRONMENT}", instead=("Record with one of them",))
    elif others := [*(key for key in checked.cameras if key not in colour), *texts]:
        kinds = {_STATE: "STATE", _ENVIRONMENT: "ENV"}
        inputs = {key: {"type": kind, "shape": features[key].shape} for key, kind in kinds.items() if key in features}
        inputs |= {key: {"type": "VISUAL", "shape": (3, *features[key].size[::-1])} for key in colour}
        flag = f"--policy.input_features={shlex.quote(json.dumps(inputs, separators=(',', ':')))}"
        kind = "every observation as numbers" if others[0] in texts else "every camera as RGB"
        yield Need(f"its policies read {kind}, and {others[0]} is not", after=(f"Train with {flag}",))


def _has_one_channel(camera: Feature) -> bool:
    """A grey video does not count, because it is decoded to three channels."""
    return camera.is_depth or (not camera.is_video and 3 not in camera.shape[::2])


def _v2(checked: CheckedDataset, trainer: str, needs_video: bool) -> Iterator[Need]:
    if not checked.has_format_for(trainer):
        yield Need("needs v2.1")
    if depth := [key for key, feature in checked.features.items() if feature.is_depth]:
        drops = tuple(word for key in depth for word in ("--drop", key))
        yield Need(f"{depth[0]} is depth, which v2.1 cannot hold", options=drops)
    if needs_video and all(feature.is_depth for feature in checked.info.videos.values()):
        yield Need("needs a camera in video files", instead=("Record with a colour camera",))


def _openpi(scan: Scan) -> Iterator[Need]:
    yield from _v2(scan.checked, OPENPI, needs_video=False)
    if scan.checked.has_format_for(OPENPI) and (scan.rows.has_new_list_type or scan.rows.has_unmarked_stills):
        yield Need("cannot read the tables with the `huggingface` metadata that they have")


def _exact_time(scan: Scan, trainer: str) -> Iterator[Need]:
    if scan.checked.has_format_for(trainer) and trainer in scan.timing.too_coarse_for:
        yield Need("needs exact float64 timestamps, or some rows get a neighbour's image")


def _evo(scan: Scan) -> Iterator[Need]:
    checked, info = scan.checked, scan.checked.info
    yield from _v2(checked, EVO, needs_video=True)
    yield from _lacking(checked, _STATE, _ACTION)
    yield from _not_vectors(checked)
    yield from _exact_time(scan, EVO)
    has_usual_paths = (info.data_path, info.video_path) == (checked.layout.DATA_PATH, checked.layout.VIDEO_PATH)
    if checked.has_format_for(EVO) and info.videos and not has_usual_paths:
        yield Need("needs LeRobot's usual paths")
    if wide := _wider(checked, _EVO_WIDTH):
        step = "Raise max_state_dim and max_action_dim in its config, and --state_dim and --per_action_dim with them"
        yield Need(f"takes {_EVO_WIDTH} values, but {wide}", after=(step,))


def _any_groot(scan: Scan, trainer: str) -> Iterator[Need]:
    checked, modality = scan.checked, scan.checked.modality
    yield from _v2(checked, trainer, needs_video=True)
    if not modality:
        if checked.has_format_for(trainer):
            yield Need(f"needs {MODALITY}")
        if not any(key.startswith(_ACTION) for key in checked.info.columns):
            yield from _lacking(checked, _ACTION)
    elif empty := [name for name in ("state", "action", "video") if not getattr(modality, name)]:
        yield Need(f"finds no {empty[0]} in {MODALITY}", before=(f'Add an entry under "{empty[0]}" in DIR/{MODALITY}',))


def _groot(scan: Scan) -> Iterator[Need]:
    yield from _any_groot(scan, GROOT)
    floats = {key: feature for key, feature in scan.checked.features.items() if "float" in feature.dtype}
    unsupported = [key for key, feature in floats.items() if len(feature.shape) > 1 or key in scan.rows.absent]
    yield from _own_statistics(scan, GROOT, unsupported)


def _own_statistics(scan: Scan, trainer: str, unsupported: list[str]) -> Iterator[Need]:
    """GR00T computes `stats.json` if it finds no usable one, and that fails on the `unsupported` columns."""
    if unsupported and scan.checked.has_format_for(trainer) and not scan.statistics.is_read_by(trainer):
        yield Need(f"needs {STATS}, which it cannot make for {unsupported[0]}")


def _groot_15(scan: Scan) -> Iterator[Need]:
    checked, modality, stats = scan.checked, scan.checked.modality, scan.statistics.stored or {}
    yield from _any_groot(scan, GROOT_15)
    yield from _exact_time(scan, GROOT_15)
    sliced = {key for key, _, _ in modality.slices().values() if key in checked.features} if modality else set()
    for key in sorted(key for key in sliced if len(checked.features[key].shape) > 1):
        yield Need(
            f"cannot slice {key}, which has several axes", before=(f"Delete the entries for {key} in DIR/{MODALITY}",)
        )
    if "av1" in scan.videos.codecs:
        yield Need("its decord backend cannot read AV1", after=("Train with --video-backend torchcodec",))
    if not checked.has_format_for(GROOT_15):
        return
    stored = {key: f for key, f in checked.features.items() if not f.is_video and key not in scan.rows.absent}
    yield from _own_statistics(scan, GROOT_15, [key for key, feature in stored.items() if len(feature.shape) > 1])
    if scan.statistics.is_read_by(GROOT_15) and any(key not in stats or "count" in stats[key] for key in sliced):
        yield Need(f"needs each sliced column in {STATS}, without `count`")
    for name, entry in modality.video.items() if modality else ():
        camera = checked.features.get(entry.original_key or name)
        if camera is None or not _is_described(camera):
            yield Need(f"cannot find the size and rate of video.{name}")


def _is_described(camera: Feature) -> bool:
    names = camera.names if isinstance(camera.names, list) else []
    sides = dict(zip(map(str, names), camera.shape, strict=False))
    if (sides.get("width"), sides.get("height")) != camera.size:
        return False
    older = "channel" in names and "video.fps" in ((camera.model_extra or {}).get("video_info") or {})
    return older or {"video.channels", "video.fps"} <= (camera.info or {}).keys()


_NEEDS: dict[str, Callable[[Scan], Iterator[Need]]] = {
    LEROBOT: _lerobot,
    GROOT: _groot,
    GROOT_15: _groot_15,
    OPENPI: _openpi,
    EVO: _evo,
}

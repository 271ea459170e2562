"""Finds the options of `export`, `merge` and `reshape` that make one set of features like another."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from recorder.meta.format.info import DISCARDED
from recorder.meta.format.modality import Modality
from recorder.meta.format.schema import CAPTURE_PREFIX, IMAGE_PREFIX, STANDARD, Feature, even

_ALIKE = 0.8  # of two spellings of one name
_ENCODING = {"--fps", "--resize", "--encoder", "--to-video"}
_SIDES = re.compile(r"left|right", re.IGNORECASE)


class Mends:
    """Collects options. With `both`, the wanted side may change too, as in a merge."""

    def __init__(self, *, both: bool, exact: bool = True, free_names: Collection[str] = ()) -> None:
        """A recording adapts to a codec or a float's width, so need not be `exact`. `free_names` stand for any name."""
        self._both, self._exact, self._free_names = both, exact, free_names
        self._rename: dict[str, str] = {}
        self._choose: dict[str, list[str]] = {}
        self._dtype: dict[str, str] = {}
        self._drop: dict[str, None] = {}
        self._sizes: dict[str, tuple[int, int]] = {}
        self._stretched: set[str] = set()
        self._settings: dict[str, str] = {}
        self.is_whole = True  # whether the options remove every difference

    @property
    def options(self) -> list[str]:
        pairs = [("--rename", f"{old}={new}") for old, new in self._rename.items()]
        pairs += [
            ("--choose", f"{key}={','.join(names)}") for key, names in self._choose.items() if key not in self._drop
        ]
        pairs += [("--dtype", f"{key}={dtype}") for key, dtype in self._dtype.items() if key not in self._drop]
        pairs += [("--drop", key) for key in self._drop]
        sizes = {key: size for key, size in self._sizes.items() if key not in self._drop}
        pairs += [("--resize", "{}={}x{}".format(key.removeprefix(IMAGE_PREFIX), *size)) for key, size in sizes.items()]
        return [word for pair in (*pairs, *self._settings.items()) for word in pair if word]

    @property
    def condition(self) -> str:
        """What the user must judge. It leads into a command."""
        doubts = ["each renamed pair is the same thing"] * bool(self._rename)
        doubts += ["you do not need what it drops"] * bool(self._drop or self._choose)
        doubts += ["its images may be stretched (else add --crop)"] * bool(self._stretched - self._drop.keys())
        return f"If {' and '.join(doubts)}, this command fixes it" if doubts else "This command fixes it"

    def fps(self, have: float, want: float) -> None:
        """A rate can only be lowered."""
        if have != want:
            lowest = min(have, want, int(self._settings.get("--fps", want)))
            self._settings["--fps"] = str(int(lowest))
            self.is_whole &= lowest >= 1 and (self._both or have > want)

    def robot_type(self, have: str | None, want: str | None) -> None:
        if have and want and have != want:
            self._settings["--robot-type"] = want

    def features(self, have: Mapping[str, Feature], want: Mapping[str, Feature]) -> None:
        have, want = ({k: f for k, f in each.items() if _is_compared(k)} for each in (have, want))
        spare, lacking = [key for key in have if key not in want], [key for key in want if key not in have]
        keys = {key: key for key in have if key in want}
        for old in spare:
            like = [new for new in lacking if _kind(want[new]) == _kind(have[old])]
            is_alone = len(like) == 1 == sum(_kind(have[key]) == _kind(have[old]) for key in spare)
            if new := _respelt(old, like, is_alone and have[old].is_camera):
                self._rename[old], keys[old] = new, new
                lacking.remove(new)
            else:
                self._drop[old] = None
        self._drop |= dict.fromkeys(lacking if self._both else ())
        self.is_whole &= self._both or not lacking
        for old, key in keys.items():
            (self._camera if have[old].is_camera or want[key].is_camera else self._column)(key, have[old], want[key])

    def slices(self, have: Modality, want: Modality, features: Mapping[str, Feature]) -> None:
        """Puts a vector's slices in the wanted order. If its values have names, those decide the order instead."""
        old, new = have.slices(), want.slices()
        for key in sorted({at[0] for name, at in new.items() if old.get(name, at) != at}):
            order = sorted((name for name in new if new[name][0] == key), key=new.__getitem__)
            feature, edges = features.get(key), [0, *(new[name][2] for name in order)]
            self._choose[key] = [name.partition(".")[2] for name in order]
            self.is_whole &= (
                feature is not None
                and not feature.flat_names()
                and edges == [*(new[name][1] for name in order), feature.shape[-1]]
                and all(n in old and (old[n][0], old[n][2] - old[n][1]) == (key, new[n][2] - new[n][1]) for n in order)
            )

    def resume_advice(self, root: Path) -> str:
        """What to do about a dataset that new episodes do not fit."""
        if not (self.is_whole and self.options):
            return "Use the settings that it was recorded with, or record into another folder."
        root = root.parent if root.name == DISCARDED.name else root
        advice = "Use the settings that it was recorded with, or change the dataset."
        return f"{advice} {self.condition}{mending_command(root, self.options)}"

    def _give_up(self, key: str) -> None:
        self._drop[key] = None
        self.is_whole &= self._both and key not in ("observation.state", "action")

    def _camera(self, key: str, have: Feature, want: Feature) -> None:
        if _kind(have) != _kind(want) or (self._exact and have.depth_scale != want.depth_scale):
            self._give_up(key)
            return
        if have.size not in (want.size, even(want.size)):
            sizes = [have.size, want.size, self._sizes.get(key, want.size)] if self._both else [want.size]
            self._sizes[key] = even(min(sizes, key=lambda size: size[0] * size[1]))
            if not math.isclose(have.size[0] * want.size[1], have.size[1] * want.size[0], rel_tol=0.02):
                self._stretched.add(key)
        if self._exact and have.dtype != want.dtype:
            self.is_whole &= self._both or want.is_video
            self._settings["--to-video"] = ""
        forms = [(have.video_info.get(name), want.video_info.get(name)) for name in ("video.codec", "video.pix_fmt")]
        if self._exact and (have.dtype != want.dtype or any(one and two and one != two for one, two in forms)):
            codec = want.video_info.get("video.codec") or have.video_info.get("video.codec")
            self._settings.setdefault("--encoder", codec if codec in ("h264", "hevc", "av1") else "h264")

    def _column(self, key: str, have: Feature, want: Feature) -> None:
        is_same_type = have.dtype == want.dtype or (not self._exact and _family(have) == _family(want))
        if not is_same_type and have.is_numeric and want.is_numeric:
            widest = np.result_type(have.dtype, want.dtype, self._dtype.get(key, want.dtype)).name
            self._dtype[key] = widest if self._both else want.dtype
        names, wanted = have.sample.flat_names(), want.sample.flat_names()
        if not (is_same_type or key in self._dtype) or have.shape[:-1] != want.shape[:-1]:
            self._give_up(key)
        elif names and wanted:
            self._values(key, names, wanted)
        elif have.shape != want.shape:
            self._give_up(key)

    def _values(self, key: str, names: Sequence[str], wanted: Sequence[str]) -> None:
        if len(names) == len(wanted):
            wanted = [a if b in self._free_names and b not in names else b for a, b in zip(names, wanted, strict=True)]
        lacking, names = [name for name in wanted if name not in names], list(names)
        for place, old in ((place, old) for place, old in enumerate(names) if old not in wanted):
            in_its_place = [name for name in wanted[place : place + 1] if name in lacking and len(names) == len(wanted)]
            if new := _respelt(old, in_its_place, is_alone=True) or _respelt(old, lacking, is_alone=False):
                self._rename[f"{key}:{old}"] = names[place] = new
                lacking.remove(new)
        if names != list(wanted):
            shared = self._choose[key] = [name for name in self._choose.get(key, wanted) if name in names]
            is_usable = len({*names}) == len(names) and not any("," in name for name in shared)
            if not shared or not is_usable or (lacking and not self._both):
                self._give_up(key)


def mending_command(root: Path, options: Sequence[str]) -> str:
    """The end of a sentence, and a command that applies the options to one dataset: in place, unless it encodes."""
    if _ENCODING.isdisjoint(options):
        return f":\n  {shlex.join(['recorder', 'reshape', str(root), *options])}"
    words = ["recorder", "export", str(root), "--output", f"{root}-mended", *options]
    return f", in a new folder to go on with:\n  {shlex.join(words)}"


def _is_compared(key: str) -> bool:
    return key not in STANDARD and not key.startswith(CAPTURE_PREFIX)


def _kind(feature: Feature) -> object:
    return ("camera", feature.is_depth) if feature.is_camera else (feature.is_numeric, feature.shape)


def _family(feature: Feature) -> str:
    return feature.dtype.rstrip("0123456789")


def _respelt(old: str, candidates: Sequence[str], is_alone: bool) -> str | None:
    """The candidate that is probably the same thing. A left one is never taken for a right one."""

    def likeness(new: str) -> float:
        one, two = (name.lower().removeprefix(IMAGE_PREFIX).removeprefix("observation.") for name in (old, new))
        return SequenceMatcher(None, one, two).ratio()

    def side(name: str) -> list[str]:
        return _SIDES.findall(name.lower())

    same_side = [new for new in candidates if not (side(old) and side(new)) or side(old) == side(new)]
    best = max(same_side, key=likeness, default=None)
    return best if best and (is_alone or likeness(best) >= _ALIKE) else None

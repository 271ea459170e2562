"""The times that `--cut-at` gives: typed on the command line, or in a file."""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel

from recorder.errors import InputError, suggest
from recorder.meta.user_input import expanded, read_lines
from recorder.sources.clocks import SECOND
from recorder.text import canonical

_COLUMNS = {"file": "file", "start": "start", "stop": "stop", "end": "stop", "task": "task"}
_NOTES = re.compile(r"((note|comment|remark)s?)?", re.IGNORECASE)  # columns that are passed over
_TIME = re.compile(r"(?:(?:(\d{1,3}):)?(\d{1,4}):)?(\d{1,10}(?:\.\d*)?|\.\d+)")


class TimedCut(BaseModel):
    """Nanoseconds since the recording's first message, or Unix time. With no stop, it runs to the end."""

    start_ns: int
    stop_ns: int | None
    task: str = ""


def read_cuts(typed: str, names: Mapping[str, str]) -> dict[str, list[TimedCut]]:
    """By recording. `names` has each recording's name, and the path that a `file` column must end like."""
    if re.fullmatch(r"[\d\s.,:-]+", typed):
        by_file = {"": _listed(typed.split(","), "--cut-at")}
    elif (path := expanded(typed)).is_file():
        by_file = _from_file(path)
    else:
        raise InputError(f"--cut-at {typed} is neither a file nor times such as 12.5,30 or 0-12.5,20-31.")
    cuts: dict[str, list[TimedCut]] = defaultdict(list)
    endings = _by_ending(names)
    for file, each in by_file.items():
        cuts[_recording_named(file, endings)] += each
    for name, each in cuts.items():
        each.sort(key=lambda cut: cut.start_ns)
        for first, second in pairwise(each):
            if first.stop_ns is None or first.stop_ns > second.start_ns:
                raise InputError(f"Two cuts of {name} overlap at {second.start_ns / SECOND:g} s. Correct one.")
    return dict(cuts)


def _recording_named(file: str, endings: Mapping[tuple[str, ...], list[str]]) -> str:
    fitting = endings.get(Path(file.replace("\\", "/")).parts, [])
    if len(fitting) == 1:
        return fitting[0]
    if not file:
        raise InputError("These times fit one recording. For several, give a CSV file with file, start and stop.")
    if fitting:
        raise InputError(f"--cut-at: {file} may be {fitting[0]} or {fitting[1]}. Give more of its path.")
    raise InputError(f"--cut-at names {file}, which is not among the recordings. {suggest(file, endings[()][:20])}")


def _by_ending(names: Mapping[str, str]) -> dict[tuple[str, ...], list[str]]:
    """The recordings whose paths end with these folders and name, with or without its suffix."""
    found = defaultdict(list)
    for name, path in names.items():
        forms = Path(path).parts, Path(path).with_suffix("").parts
        for ending in {parts[start:] for parts in forms for start in range(len(parts) + 1)}:
            found[ending].append(name)
    return found


def _from_file(path: Path) -> dict[str, list[TimedCut]]:
    lines = [(n, line) for n, line in enumerate(read_lines(path), 1) if line.strip(" \t,;") and line.lstrip()[0] != "#"]
    if not lines:
        raise InputError(f"{path} lists no times.")
    if not re.search(r"[a-zA-Z]", header := lines[0][1]):
        if any(re.search(r"[,;\t]", line.strip()) for _, line in lines):
            raise InputError(f"{path} has several columns, so it needs a first line such as: start,stop")
        return {"": _listed((line for _, line in lines), str(path))}
    delimiter = max(",;\t", key=header.count)
    rows = (
        (number, next(csv.reader([line + "\n"], delimiter=delimiter, skipinitialspace=True))) for number, line in lines
    )
    columns = [_COLUMNS.get(name.strip().lower(), name.strip()) for name in next(rows)[1]]
    for name in (name for name in columns if name not in _COLUMNS and not _NOTES.fullmatch(name)):
        raise InputError(f"{path} has the column {name!r}. {suggest(name, _COLUMNS)}")
    if "start" not in columns or "stop" not in columns:
        raise InputError(f"{path} needs the columns start and stop.")
    cuts: dict[str, list[TimedCut]] = defaultdict(list)
    for number, cells in rows:
        where = f"{path}, line {number}"
        if cells[-1].endswith("\n"):
            raise InputError(
                f"{where} has a cell with a line break, or a quote that is not closed. Keep it to one line."
            )
        if any(map(str.strip, cells[len(columns) :])):
            raise InputError(f"{where} has too many cells. Put a text that holds {delimiter!r} in double quotes.")
        row = defaultdict(str, zip(columns, map(str.strip, cells), strict=False))
        start, stop = (row[name].replace(",", ".") for name in ("start", "stop"))  # a spreadsheet's decimal comma
        cuts[row["file"]].append(_span(start, stop, where, canonical(row["task"])))
    if not cuts:
        raise InputError(f"{path} lists no times.")
    return cuts


def _listed(items: Iterable[str], where: str) -> list[TimedCut]:
    typed = [item.strip() for item in items if item.strip()]
    if all("-" in item for item in typed):
        return [_span(*item.partition("-")[::2], where=where) for item in typed]
    if any("-" in item for item in typed):
        raise InputError(f"{where} mixes times and spans. Write 12.5,30 or 0-12.5,20-31.")
    return list(_between(sorted({_time_ns(item, where) for item in typed} | {0})))


def _between(times_ns: list[int]) -> Iterator[TimedCut]:
    for start_ns, stop_ns in zip(times_ns, [*times_ns[1:], None], strict=True):
        yield TimedCut(start_ns=start_ns, stop_ns=stop_ns)


def _span(start: str, stop: str, where: str, task: str = "") -> TimedCut:
    cut = TimedCut(start_ns=_time_ns(start, where), stop_ns=_time_ns(stop, where) if stop.strip() else None, task=task)
    if cut.stop_ns is not None and cut.stop_ns <= cut.start_ns:
        raise InputError(f"{where}: the stop {stop} is not after the start {start}.")
    return cut


def _time_ns(typed: str, where: str) -> int:
    if not (time := _TIME.fullmatch(typed.strip())):
        raise InputError(f"{where}: {typed!r} is not a time. Write seconds, such as 75.5, or 1:15.5.")
    hours, minutes, seconds = (Decimal(part or 0) for part in time.groups())
    return int((3600 * hours + 60 * minutes + seconds) * SECOND)

"""The report of `recorder info`, which needs only a dataset's metadata."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.meta.format.info import DISCARDED
from recorder.meta.ledger.records import RAW, StreamHealth
from recorder.text import counted, minutes_seconds, printable
from recorder.writers.workspace.workspace import Workspace

_SHOWN = 10  # lines of a long list


def overview(dataset: Dataset, with_episodes: bool = False) -> dict[str, Any]:
    """Returns JSON facts. Tasks, operators and hours cover the kept episodes. Stream health covers all episodes."""
    everything = dataset.everything
    kept = dataset.episodes if dataset.holds_discards else dataset.unflagged
    health: dict[str, Counter[str]] = {}
    for episode in everything:
        for stream, counts in episode.record.health.items():
            health.setdefault(stream, Counter()).update(counts.model_dump(), episodes=any(dict(counts).values()))
    facts = {
        "root": str(dataset.root),
        "version": dataset.info.codebase_version,
        "robot_type": dataset.info.robot_type,
        "fps": dataset.fps,
        "episodes": len(dataset),
        "kept": len(kept),
        "frames": sum(map(len, kept)),
        "hours": sum(episode.seconds for episode in kept) / 3600,
        "bytes": _bytes_on_disk(dataset.root),
        "raw": _raw(dataset),
        "tasks": _count(episode.task for episode in kept),
        "operators": _count(episode.collection.operator for episode in kept),
        "cameras": {key: _camera(dataset, key) for key in dataset.cameras},
        "columns": {key: {"dtype": f.dtype, "shape": list(f.shape)} for key, f in dataset.info.columns.items()},
        "discards": _count(episode.reason for episode in everything),
        "warnings": _count(warning for episode in kept for warning in episode.record.problems_and_warnings),
        "recorded": sum(episode.record.profile is not None for episode in everything),  # only these have stream health
        "health": {stream: {name: int(n) for name, n in counts.items()} for stream, counts in health.items()},
        "unrecovered": len(Workspace(dataset.root).journal_files()),
        "waiting": _waiting(dataset),  # verdicts that are given and not yet applied
    }
    return facts | ({"episode_list": [_episode(dataset, episode) for episode in everything]} if with_episodes else {})


def waiting_notes(dataset: Dataset) -> Iterator[str]:
    """Yields notes on pending verdicts and unsaved takes, for commands that use the kept episodes."""
    if verdicts := _waiting(dataset):
        yield f"Using {counted(verdicts, 'verdict')} not applied yet, from the review page or an undo."
    if takes := len(Workspace(dataset.root).journal_files()):
        yield f"Leaving out {counted(takes, 'take')} not saved yet. After a crash, run `recorder recover` first."


def _waiting(dataset: Dataset) -> int:
    return len(dataset.waiting) + len(dataset.discarded.waiting if dataset.discarded else ())


def _raw(dataset: Dataset) -> dict[str, int]:
    """Covers `discarded/` too. `lost` counts the episodes whose raw file is missing or no longer fits."""
    linked = [episode for episode in dataset.everything if episode.record.raw]
    usable = sum(episode.raw is not None for episode in linked)
    size = sum(_bytes_on_disk(dataset.root / folder) for folder in (RAW, DISCARDED / RAW)) if linked else 0
    return {"episodes": usable, "lost": len(linked) - usable, "bytes": size}


def _raw_lines(raw: dict[str, int]) -> Iterator[str]:
    if raw["episodes"] or raw["bytes"]:
        yield f"{_format_bytes(raw['bytes'])}, for {counted(raw['episodes'], 'take')}"
    if raw["lost"]:
        yield f"missing or outdated for {counted(raw['lost'], 'take')}: see `recorder check`"


def render(facts: dict[str, Any], folder: str) -> Iterator[RenderableType]:
    about = [facts["version"], f"{facts['fps']:g} fps", facts["robot_type"], _format_bytes(facts["bytes"])]
    yield Text.assemble((printable(folder), "bold"), (printable(f"  {', '.join(filter(None, about))}"), "dim"), "\n")
    hours = facts["hours"]
    length = f"{hours:.1f} hours" if hours >= 1 else f"{hours * 60:.1f} minutes"
    flagged, verdicts, takes = facts["episodes"] - facts["kept"], facts["waiting"], facts["unrecovered"]
    sections = {
        "Episodes": [
            f"{facts['kept']:,}  ({length}, {facts['frames']:,} frames)",
            *([f"and {flagged} discarded but still in place"] if flagged else []),
            *([f"{counted(verdicts, 'verdict')} not applied yet: see `recorder check`"] if verdicts else []),
            *([f"and {counted(takes, 'take')} still in journals: see `recorder recover`"] if takes else []),
        ],
        "Tasks": _count_lines(facts["tasks"]),
        "Operators": _count_lines(facts["operators"]),
        "Cameras": ["{}  {width}x{height} {codec}".format(key, **camera) for key, camera in facts["cameras"].items()],
        "Raw": list(_raw_lines(facts["raw"])),
        "Discards": _count_lines(facts["discards"]) or ["none"],
        "Warnings": _count_lines(facts["warnings"]),
        "Streams": list(_health(facts["health"])) or ["no lost messages or stale rows"] * bool(facts["recorded"]),
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for title, lines in sections.items():
        if lines:
            table.add_row(title, Text("\n".join(map(printable, lines))))
    yield table
    if facts.get("episode_list"):
        yield from (Text(), _episode_table(facts["episode_list"]))


def _episode(dataset: Dataset, episode: Episode) -> dict[str, Any]:
    return {
        "number": episode.index,
        "folder": "." if episode.dataset is dataset else str(DISCARDED),
        "id": episode.id,
        "frames": len(episode),
        "seconds": episode.seconds,
        "task": episode.task,
        "verdict": episode.verdict,
        "reason": episode.reason,
        "warnings": episode.record.problems_and_warnings,
        "raw": episode.raw is not None,
    }


def _episode_table(episodes: Sequence[dict[str, Any]]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("Number", justify="right", no_wrap=True)
    table.add_column("Id", style="dim", no_wrap=True)
    table.add_column("Length", justify="right", no_wrap=True)
    table.add_column("Task", overflow="fold")
    table.add_column("Verdict", overflow="fold")
    for each in episodes:
        verdict = f"discarded: {each['reason']}" if each["reason"] else ": ".join(["kept", *each["warnings"][:1]])
        colour = "red" if each["reason"] else "yellow" if each["warnings"] else "green"
        cells = [str(Path(each["folder"], str(each["number"]))), each["id"], minutes_seconds(round(each["seconds"]))]
        table.add_row(*(Text(printable(cell)) for cell in [*cells, each["task"]]), Text(printable(verdict), colour))
    return table


def _camera(dataset: Dataset, key: str) -> dict[str, Any]:
    feature = dataset.features[key]
    width, height = feature.size if len(feature.shape) == 3 else (0, 0)
    codec = feature.video_info.get("video.codec", feature.dtype)
    return {"width": width, "height": height, "codec": codec, "depth": feature.is_depth}


def _health(health: dict[str, dict[str, int]]) -> Iterator[str]:
    for stream, counts in health.items():
        problems = [f"{counts[name]:,} {name.replace('_', ' ')}" for name in StreamHealth.model_fields if counts[name]]
        if problems:
            yield f"{stream}: {', '.join(problems)}, in {counted(counts['episodes'], 'episode')}"


def _count(names: Iterable[str | None]) -> dict[str, int]:
    return dict(Counter(name for name in names if name is not None).most_common())


def _count_lines(counts: dict[str, int]) -> list[str]:
    width = len(str(max(counts.values(), default=0)))
    lines = [f"{count:>{width}}  {name}" for name, count in counts.items()]
    rest = len(lines) - _SHOWN
    return [*lines[:_SHOWN], f"and {rest} more (--json lists all)"] if rest > 1 else lines


def _bytes_on_disk(root: Path) -> int:
    total = 0
    for folder, _, names in os.walk(root):
        for name in names:
            with suppress(OSError):  # a recorder may be replacing it
                total += Path(folder, name).stat().st_size
    return total


def _format_bytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"

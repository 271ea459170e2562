"""Splits an export into train and test. Each is a dataset of its own, since trainers ignore `splits` in `info.json`."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.target import TargetFeatures
from recorder.dataset.export import exporter
from recorder.dataset.export.frame_options import TRAIN, FrameOptions
from recorder.dataset.export.new_folder import new_dataset
from recorder.errors import InputError
from recorder.text import Progress, Tell, canonical, counted


def write_splits(
    export: exporter.Export, output: Path, options: FrameOptions, tell: Tell, progress: Progress, target: TargetFeatures
) -> list[Path]:
    """`output` appears with all its datasets or not at all. Returns their folders."""
    output = output.expanduser().absolute()
    if not options.split:
        exporter.write(export, output, tell, progress, target)
        return [output]
    splits, said, done = assigned(export.copies, options), set[str](), 0

    def tell_once(text: str) -> None:
        if text not in said:
            said.add(text)
            tell(text)

    def report(written: int, _: int) -> None:
        progress(done + written, len(export.copies))

    with new_dataset(output, export.sources) as (_, root):
        for name, copies in splits.items():
            exporter.write(replace(export, copies=copies), root / name, tell_once, report, target)
            done += len(copies)
    for name, copies in splits.items():
        tell(f"{output / name} has {counted(len(copies), 'episode')}.")
    return [output / name for name in splits]


def assigned(copies: Sequence[EpisodeCopy], options: FrameOptions) -> dict[str, list[EpisodeCopy]]:
    """Depends on the seed, the ids and the tasks, and not on the order. The pieces of a take stay together."""

    def lot(name: str) -> bytes:
        return hashlib.sha256(f"{options.seed} {name}".encode()).digest()

    tasks: dict[str, set[str]] = defaultdict(set)  # by take
    for copy in copies:
        task = copy.episode.task if options.subtask_as_task else copy.task or copy.episode.task
        tasks[copy.record.take].add(canonical(task))
    if options.hold_out_tasks:
        units = _linked_tasks(tasks)
        order, noun = sorted(set(units.values()), key=lot), "task"
    else:
        units, by_task = {take: take for take in tasks}, defaultdict[str, list[str]](list)
        for take in sorted(tasks, key=lot):
            by_task[min(tasks[take])].append(take)
        # Each task's takes are spread evenly through the order, so that any stretch of it has each task's share.
        places = {take: (n + 0.5) / len(takes) for takes in by_task.values() for n, take in enumerate(takes)}
        order, noun = sorted(tasks, key=lambda take: (places[take], lot(take))), "take"
    counts = {name: max(1, round(share * len(order) if share < 1 else share)) for name, share in options.split.items()}
    if sum(counts.values()) >= len(order):
        raise InputError(f"--split leaves none of the {counted(len(order), noun)} for {TRAIN}. Give a smaller share.")
    sides = dict(zip(order, (name for name in sorted(counts) for _ in range(counts[name])), strict=False))
    splits: dict[str, list[EpisodeCopy]] = {name: [] for name in (TRAIN, *counts)}
    for copy in copies:
        splits[sides.get(units[copy.record.take], TRAIN)].append(copy)
    return splits


def _linked_tasks(tasks: Mapping[str, set[str]]) -> dict[str, str]:
    """A task for each take. Tasks that occur in one take count as one, and go by the first of their names."""
    linked = {task: {task} for own in tasks.values() for task in own}
    for own in (own for own in tasks.values() if len(own) > 1):
        joined = set[str]().union(*(linked[task] for task in own))
        linked |= dict.fromkeys(joined, joined)
    return {take: min(linked[min(own)]) for take, own in tasks.items()}

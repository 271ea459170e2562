"""The summary that `recorder annotate` prints when it ends."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from recorder.annotate.motion.misfits import misfit_lines
from recorder.annotate.motion.scorer import is_reference_episode
from recorder.annotate.scorer import AnnotationSettings
from recorder.dataset.compose.language import LANGUAGE, language_subtasks
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.meta.format.score_files import OLD_SCORES
from recorder.text import counted

_WORST, _SEQUENCES = 10, 3


def summary(
    dataset: Dataset, settings: AnnotationSettings, signals: Sequence[str], repo_id: str, notes: Sequence[str]
) -> Iterator[str]:
    tasks, frames = {episode.task for episode in dataset}, sum(map(len, dataset))
    yield f"Annotated {counted(len(dataset), 'episode')} of {counted(len(tasks), 'task')}, {counted(frames, 'frame')}."
    yield f"Progress: {settings.score_file}, and {OLD_SCORES} for LeRobot before 0.7."
    if settings.reward_model_path is None:
        yield from notes
        yield from _labels(dataset)
    yield ""
    yield from _training(dataset, settings, signals, repo_id)


def _labels(dataset: Dataset) -> Iterator[str]:
    examples = Counter(episode.task for episode in dataset if is_reference_episode(episode))
    if alone := sum(examples[episode.task] <= is_reference_episode(episode) for episode in dataset):
        yield (
            f"With no other episode of the same task to compare with, progress in {counted(alone, 'episode')} is the "
            "share of the motion done so far. Pauses add no progress, but retries do."
        )
    sequences = Counter(", ".join(span.name for span in episode.labels.subtasks_in_force) for episode in dataset)
    del sequences[""]
    for names, count in sequences.most_common(_SEQUENCES):
        yield f"Subtasks of {counted(count, 'episode')}: {names}"
    if len(sequences) > _SEQUENCES:
        yield f"The rest have {counted(len(sequences) - _SEQUENCES, 'other sequence')} of subtasks."
    yield from misfit_lines(dataset)
    if marked := sum(bool(episode.labels.subtasks) for episode in dataset):
        yield f"Kept the subtasks that were marked in {counted(marked, 'episode')}; the others are automatic."
    if LANGUAGE in dataset.features and (outdated := sum(map(_has_outdated_language, dataset))):
        yield f"In {counted(outdated, 'episode')}, {LANGUAGE} has outdated subtasks. Use `recorder export --labels`."
    labelled = [(episode, episode.labels.auto) for episode in dataset.kept if episode.labels.auto]
    ranked = sorted(labelled, key=lambda each: each[1].quality)
    idle = sum(span.end - span.start for _, auto in ranked for span in auto.idle) / dataset.fps
    yield f"Idle at the ends: {idle:.1f} s." + " `recorder export --trim-idle` cuts that off." * bool(idle)
    worst = [(episode, auto) for episode, auto in ranked if auto.reasons][:_WORST]
    yield ""
    yield "The worst episodes, with their quality from 0 to 1:" if worst else "No episode stands out as bad."
    for episode, auto in worst:
        yield f"  {episode.index:>4}  {episode.id}  {auto.quality:.2f}  {'; '.join(auto.reasons)}"
    if more := sum(bool(auto.reasons) for _, auto in ranked) - len(worst):
        yield f"  and {more} more. `recorder review` sorts all episodes by quality."


def _has_outdated_language(episode: Episode) -> bool:
    stored, in_force = language_subtasks(episode), episode.labels.subtasks_in_force
    return [(span.start, span.name) for span in stored] != [(span.start, span.name) for span in in_force]


def _training(dataset: Dataset, settings: AnnotationSettings, signals: Sequence[str], repo_id: str) -> Iterator[str]:
    root = dataset.root
    if dataset.info.codebase_version != "v3.0" or len(dataset.kept) < len(dataset):
        root = root.with_name(f"{root.name}-train")
        why = "reads only v3.0" if dataset.info.codebase_version != "v3.0" else "would train on flagged episodes too"
        yield f"LeRobot 0.7.1 {why}, so first make a copy. The copy includes the scores:"
        yield "  " + shlex.join(["recorder", "export", str(dataset.root), "--format", "v3.0", "--output", str(root)])
    flags = {
        "dataset.repo_id": repo_id,
        "dataset.root": root,
        "sample_weighting.type": "rabc",
        "sample_weighting.score_name": settings.score_name,
        "sample_weighting.signal_name": next(name for name in signals if name.endswith("progress")),
        "policy.push_to_hub": "false",
        "trackio.enable": "false",  # by default, the run's log goes to the Hub
    }
    yield "To train with RA-BC, add your policy's flags (pi0, pi05 or smolvla) to:"
    yield "  " + shlex.join(["lerobot-train", *(f"--{name}={value}" for name, value in flags.items())])
    if settings.reward_model_path is not None:
        yield "If you add or relabel episodes, annotate again: until then, LeRobot refuses these scores."

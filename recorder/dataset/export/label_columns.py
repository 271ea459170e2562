"""Writes labels from the ledger into an export's frames, for trainers that read only columns."""

from __future__ import annotations

import numpy as np

from recorder.dataset.compose.features import Tell
from recorder.dataset.compose.language import LANGUAGE, language_column
from recorder.dataset.export.exporter import Export
from recorder.dataset.read.dataset import Episode
from recorder.meta.format.schema import SUCCESS, Feature, scalar
from recorder.meta.format.subtask_entries import subtasks_of
from recorder.meta.format.versions import layout_type
from recorder.meta.labels import spans_within
from recorder.meta.ledger.records import LEDGER
from recorder.text import counted

INTERVENTION = "intervention"


def add_label_columns(export: Export, tell: Tell) -> None:
    """Success is true on a successful episode's last frame. A source's own column stands where we have no label.

    An episode with no outcome holds NaN throughout, since false would call it a failure.
    """
    unknown = [p for p in export.parts if p.episode.labels.success is None and not _has_own_outcome(p.episode)]
    for key in (SUCCESS, INTERVENTION):
        export.more_features[key] = export.sources[0].features.get(key, scalar("bool"))
    if unknown:
        export.more_features[SUCCESS] = scalar("float32")
        tell(
            f"No outcome is marked for {counted(len(unknown), 'episode')}, so {SUCCESS} is NaN there, and 1.0 or 0.0 "
            "elsewhere. Mark them in `recorder review` to get true and false."
        )
    for part in export.parts:
        labels, rows = part.episode.labels, np.array(part.rows)
        helped = np.zeros(len(rows), bool)
        for span in labels.interventions:
            helped |= (rows >= span.start) & (rows < span.end)
        succeeded = np.full(len(rows), np.nan) if labels.success is None else (rows == rows[-1]) & labels.success
        labelled = {
            SUCCESS: labels.success is not None or not _has_own_outcome(part.episode),
            INTERVENTION: bool(labels.interventions),
        }
        for key, values in {SUCCESS: succeeded, INTERVENTION: helped}.items():
            if labelled[key] or key not in part.episode.dataset.features:
                part.columns[key] = values.astype(export.more_features[key].dtype)
    if layout_type(export.version).HAS_LANGUAGE:
        _add_language(export)


def _has_own_outcome(episode: Episode) -> bool:
    """In a column. In an earlier export of ours, false may have stood for no outcome, and a mark may be cleared."""
    dataset = episode.dataset
    if SUCCESS not in dataset.features or "success" in episode.record.edited:
        return False
    is_our_export = INTERVENTION in dataset.features and (dataset.root / LEDGER).exists()
    return not is_our_export or bool((episode[SUCCESS] > 0).any())


def _add_language(export: Export) -> None:
    subtasks = [subtasks_of(part.episode.labels, part.extra, len(part.episode)) for part in export.parts]
    if any(subtasks):
        export.more_features[LANGUAGE] = Feature(dtype="language", shape=(1,))
        for part, spans in zip(export.parts, subtasks, strict=True):
            part.columns[LANGUAGE] = language_column(part, spans_within(spans, part.rows))

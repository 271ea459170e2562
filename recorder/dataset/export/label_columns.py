"""Writes the ledger's labels into an export's rows, for trainers that read only columns."""

from __future__ import annotations

import numpy as np

from recorder.dataset.compose.language import LANGUAGE, language_column
from recorder.dataset.compose.target import TargetFeatures
from recorder.dataset.export.exporter import Export
from recorder.dataset.query.outcomes import INTERVENTION
from recorder.dataset.read.dataset import Episode
from recorder.meta.format.layouts.versions import layout_type
from recorder.meta.format.schema import SUCCESS, scalar
from recorder.meta.format.subtask_entries import subtasks_of
from recorder.meta.labels import spans_within
from recorder.meta.ledger.records import LEDGER
from recorder.text import Tell, counted


def add_label_columns(export: Export, target: TargetFeatures, tell: Tell) -> TargetFeatures:
    """Fills the copies' label columns, and adds them to the target. Where there is no label, the source's values stay.

    Success is true in the last row of a success. An episode with no outcome holds NaN, as false would mean failure.
    """
    copies, declared = export.copies, export.sources[0].features
    unknown = [c for c in copies if c.episode.labels.success is None and not _has_own_outcome(c.episode)]
    added = {key: declared.get(key, scalar("bool")) for key in (SUCCESS, INTERVENTION)}
    if unknown:
        added[SUCCESS] = scalar("float32")
        tell(
            f"No outcome is marked for {counted(len(unknown), 'episode')}, so {SUCCESS} is NaN there, and 1.0 or 0.0 "
            "elsewhere. Mark them in `recorder review` to get true and false."
        )
    for copy in copies:
        labels, rows = copy.episode.labels, np.array(copy.rows)
        intervened = np.zeros(len(rows), bool)
        for span in labels.interventions:
            intervened |= (rows >= span.start) & (rows < span.end)
        succeeded = (
            np.full(len(rows), np.nan)
            if labels.success is None
            else (rows == rows[-1]) & (labels.success and copy.ends_take)
        )
        labelled = {
            SUCCESS: labels.success is not None or not _has_own_outcome(copy.episode),
            INTERVENTION: bool(labels.interventions),
        }
        for key, values in {SUCCESS: succeeded, INTERVENTION: intervened}.items():
            if labelled[key] or key not in copy.episode.dataset.features:
                copy.columns[key] = values.astype(added[key].dtype)
    subtasks = [subtasks_of(copy.episode.labels, copy.extra, len(copy.episode)) for copy in copies]
    if layout_type(target.version).HAS_LANGUAGE and any(subtasks):
        added[LANGUAGE] = scalar("language")
        for copy, spans in zip(copies, subtasks, strict=True):
            copy.columns[LANGUAGE] = language_column(copy, spans_within(spans, copy.rows))
    return target.with_columns(added)


def _has_own_outcome(episode: Episode) -> bool:
    """Whether the source's success column is valid. In our older exports, false may mean an unknown or cleared mark."""
    dataset = episode.dataset
    if SUCCESS not in dataset.features or "success" in episode.record.edited:
        return False
    is_our_export = INTERVENTION in dataset.features and (dataset.root / LEDGER).exists()
    return not is_our_export or bool((episode[SUCCESS] > 0).any())

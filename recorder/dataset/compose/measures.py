"""Keeps a take's measures and warnings true when its columns change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from recorder.dataset.compose.target import TargetFeatures
from recorder.dataset.quality.groups import groups_of
from recorder.dataset.quality.measure import measure
from recorder.dataset.quality.rules import PEERS, judge
from recorder.dataset.read.dataset import Dataset
from recorder.meta.format.arrays import Array
from recorder.meta.ledger.measures import Measures
from recorder.meta.ledger.records import Record


class MeasureRenewal:
    """Give it the episodes in order, because each is judged against those before it."""

    def __init__(self, target: TargetFeatures) -> None:
        self._target = target
        self._peers = defaultdict[str, list[Measures]](list)

    def renew(self, record: Record, source: Dataset, columns: Mapping[str, Array]) -> None:
        """The cameras' measures stay, so that no image is decoded."""
        if (measures := record.measures) is None:
            return
        if source.stored is not source:
            groups = groups_of({key: self._target.features[key] for key in columns}, self._target.modality)
            old, measures = measures, measure(measures.task, measures.seconds, columns, groups, {})
            measures.cameras, measures.method = old.cameras, old.method
            has_same_cameras = [*map(source.stored_key, source.cameras)] == source.cameras == source.stored.cameras
            if measures != old or not has_same_cameras:
                record.warnings = judge(measures, self._peers[measures.task][-PEERS:]) if record.reason is None else []
            record.measures = measures
        self._peers[measures.task] += [measures] if record.reason is None else []

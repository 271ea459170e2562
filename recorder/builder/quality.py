"""Checks each new take against its peers, the earlier kept takes of its task, and a run's cameras for lag."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from recorder.builder.scenes import SceneWatch, pictures_of_new
from recorder.dataset.check.sync.session import SessionSync
from recorder.dataset.quality.groups import groups_of
from recorder.dataset.quality.measure import measure
from recorder.dataset.quality.rules import PEERS, flaws_of, judge, own_warnings, spoken_camera
from recorder.journal.reports import Notice
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.meta.ledger.measures import Measures
from recorder.meta.ledger.records import Advice, Record, readable_records
from recorder.text import canonical
from recorder.writers.episode import FinishedEpisode
from recorder.writers.store import Store
from recorder.writers.template import Template

_LEDGER_TAIL_BYTES = 4_000_000  # several hundred takes, so the cost does not grow with the dataset
_CHECK_RIG = "Check the rig; this is not said for every take."
_PUT_BACK = "If that was not meant, put it back."
_REDO = "If it went wrong, undo it (u) and record it again."


def assess(store: Store, template: Template, contents: FinishedEpisode, record: Record) -> None:
    """Sets the record's measures, and its warnings if the take is kept. Call this just before the commit."""
    info, task = template.info, contents.tasks[0]
    groups = groups_of(info.columns, template.modality)
    record.measures = measure(task, len(contents.tasks) / info.fps, contents.columns, groups, contents.thumbnails)
    if record.reason is None:
        flaws, said = flaws_of(record.measures, list(_peers(store)[canonical(task)].values())), _said(store)
        record.warnings = own_warnings(flaws)
        of_rig = [flaw.text for flaw in flaws if flaw.is_shared and flaw.text not in said]
        said.update(of_rig)
        record.advice = [Advice(text=text, remedy=_CHECK_RIG, spoken=text) for text in of_rig]
        with suppress(Exception):  # this is only advice, and must never keep a take from being stored
            record.advice += _scene_advice(store, template, contents, record)
        if store.opening_s:
            with suppress(Exception):
                _sync(store).add(template, contents.columns, contents.openings, record.latencies_s)
            watch_sync(store)
    note_verdict(store, record)


def watch_sync(store: Store) -> None:
    """From now on, `assess` samples the store's kept takes for `sync_notices`."""
    store.opening_s = _sync(store).wanted_s


def sync_notices(store: Store) -> Iterator[Notice]:
    """The warnings to show at the end of a run."""
    with suppress(Exception):
        for camera, message in _sync(store).warnings(store.workspace.root):
            yield Notice(event="warning", stream=camera, message=message, spoken=f"{camera} is out of sync")


def warnings_for(store: Store, record: Record) -> list[str]:
    """The quality warnings for a take that is about to be kept."""
    measures = record.measures
    return judge(measures, list(_peers(store)[canonical(measures.task)].values())) if measures else []


def note_verdict(store: Store, record: Record) -> None:
    """A take counts as a peer while it is kept. Call this when a stored take's verdict is reversed."""
    _remember(_peers(store), record)
    if record.reason is not None and record.measures:
        _scenes(store).remove(canonical(record.measures.task), record.id)


def notices(record: Record) -> Iterator[Notice]:
    """The warnings to show after a take is committed."""
    note = record.non_finite_note()
    if note and not record.warnings:
        yield Notice(event="warning", take=record.id, message=note)
    for warning in record.warnings:  # a warning about NaN comes first, and the note replaces its text
        message, note = note or f"Episode {record.episode_index}: {warning}.", None
        yield Notice(event="warning", take=record.id, message=message, spoken=warning, stream=_camera(record, warning))
    for advice in record.advice:
        message = f"Episode {record.episode_index}: {advice.text}. {advice.remedy}"
        yield Notice(event="warning", take=record.id, message=message, spoken=advice.spoken, stream=advice.camera)


def _scene_advice(store: Store, template: Template, contents: FinishedEpisode, record: Record) -> list[Advice]:
    """At most one sentence, on the oddest sight. A camera that has a warning of its own is left out."""
    faulty = {_camera(record, warning) for warning in record.warnings}
    colour = (key for key, spec in template.videos.items() if not spec.depth)
    cameras = [key for key in colour if key.removeprefix(IMAGE_PREFIX) not in faulty]
    if not cameras or record.labels.success is False:
        return []
    pictures = pictures_of_new(record.id, contents, cameras, template.info.fps)
    for oddity in _scenes(store).add(canonical(contents.tasks[0]), pictures):
        camera, name = spoken_camera(oddity.camera), oddity.camera.removeprefix(IMAGE_PREFIX)
        if oddity.kind == "camera":
            text = oddity.what.replace("the camera", camera)
            return [Advice(text=text, remedy=_PUT_BACK, spoken=text, camera=name)]
        text = f"{oddity.what}, on the {camera}"
        return [Advice(text=text, remedy=_REDO, spoken=f"That take {text}", camera=name)]
    return []


def _camera(record: Record, warning: str) -> str | None:
    keys = [key for key in record.measures.cameras if spoken_camera(key) in warning] if record.measures else []
    return max(keys, key=lambda key: len(spoken_camera(key))).removeprefix(IMAGE_PREFIX) if keys else None


@lru_cache(1)
def _scenes(store: Store) -> SceneWatch:
    return SceneWatch(store.workspace.root)


@lru_cache(1)
def _said(_: Store) -> set[str]:
    """The rig's warnings in this run."""
    return set()


@lru_cache(1)
def _sync(store: Store) -> SessionSync:
    return SessionSync()


@lru_cache(1)
def _peers(store: Store) -> dict[str, dict[str, Measures]]:
    """The peers' measures, by task and take id. The ledger is read once, at a run's first commit."""
    peers: dict[str, dict[str, Measures]] = defaultdict(dict)
    for record in readable_records(store.workspace.root, _LEDGER_TAIL_BYTES):
        _remember(peers, record)
    return peers


def _remember(peers: dict[str, dict[str, Measures]], record: Record) -> None:
    if record.measures:
        takes = peers[canonical(record.measures.task)]
        takes[record.id] = record.measures
        if record.reason is not None:
            del takes[record.id]
        elif len(takes) > PEERS:
            del takes[next(iter(takes))]

"""Windows, blocks of samples, shapes and units, through the real receiver and builder."""

import json
import re

import numpy as np
import pytest
from pydantic import ValidationError

from recorder import Dataset, RecorderError, export_dataset
from recorder.builder.rebuild.run import rebuild
from recorder.dataset.check.run import check
from recorder.meta.profile.rig import Vector
from recorder.sources.windows import window_for
from recorder.training import Mixture
from recorder.web.review.dataset_cache import DatasetCache
from recorder.web.review.series import timeline
from tests.support.scripted import EPOCH, Sender, camera, changed
from tests.support.signals import (
    AUDIO,
    FORCE,
    PAD,
    TIMES,
    feature,
    in_blocks,
    recorded,
    rig_of_all_kinds,
    rig_with,
    seconds,
)


def test_each_row_has_the_latest_samples_up_to_its_moment(root):
    episode = recorded(root, rig_with(Sender(500, jitter_s=0.004), field="n", size=1, window=35))
    numbers, times, moments = episode[FORCE][..., 0], episode[TIMES][..., 0], episode["capture.front.time_ns"]
    assert numbers.shape == (60, 35)
    assert (np.diff(numbers) == 1).all()
    assert seconds(times) == pytest.approx(numbers / 500, abs=1e-6)
    assert ((moments - times[:, -1] >= 0) & (moments - times[:, -1] < 2_001_000)).all()
    assert episode.record.problems == []


@pytest.mark.slow
@pytest.mark.parametrize("camera_hz", [20, 29, 31, 45])
@pytest.mark.parametrize("is_stamped", [True, False])
def test_the_proposed_window_keeps_every_sample_once(root, camera_hz, is_stamped):
    rig = rig_with(Sender(500, jitter_s=0.003), field="n", size=1, window=window_for(500, 30))
    rig.senders["front"] = camera(camera_hz)
    rig.changes["sources.sensor.time_field"] = "t" if is_stamped else None
    episode = recorded(root, rig)
    times, values = episode.samples(FORCE)
    assert len(values) > 990 and (np.diff(values[:, 0]) == 1).all() and (np.diff(times) > 0).all()
    assert episode.record.problems == []


@pytest.mark.parametrize("says_rate", [True, False])
def test_the_samples_of_a_block_get_their_own_times_also_after_a_lost_one(root, says_rate):
    sender = in_blocks(2000, 200, says_rate, lost=[38])
    episode = recorded(root, rig_with(sender, field="samples", size=2, window=140), post_roll_s=0.2)
    times, values = episode.samples(FORCE)
    assert seconds(times) == pytest.approx(values[:, 0] / 2000, abs=1e-5)
    assert sorted(set(np.diff(values[:, 0]))) == [1, 201] and (values[:, 1] == -values[:, 0]).all()
    assert episode.record.problems == []  # ten messages a second are not slow


def test_blocks_whose_stamps_jitter_stay_whole_and_in_order(root):
    sender = in_blocks(8000, 80, stamp=lambda t: EPOCH + t + 0.004 * np.sin(1000 * t).item(), delay=lambda _: 0.01)
    times, values = recorded(root, rig_with(sender, field="samples", size=2, window=560)).samples(FORCE)
    assert (np.diff(values[:, 0]) == 1).all() and np.abs(seconds(times) - values[:, 0] / 8000).max() < 0.0041


@pytest.mark.slow
def test_a_window_that_loses_samples_is_a_problem_until_it_is_rebuilt(root):
    rig = rig_with(Sender(600), field="n", size=1, window=8)
    episode = recorded(root, rig)
    numbers = episode.samples(FORCE)[1][:, 0]
    [problem] = episode.record.problems
    lost, needed = map(int, re.fullmatch(rf"{FORCE} lacks (\d+) samples .*`window: (\d+)`", problem).groups())
    assert lost == np.ptp(numbers) + 1 - len(numbers) and needed in (20, 21)
    longer = changed(rig.profile, {f"features.{FORCE}.parts.values.window": needed})
    rebuild(Dataset(root), longer, again := root.parent / "again")
    assert Dataset(again)[0].record.problems == [] and (np.diff(Dataset(again)[0].samples(FORCE)[1][:, 0]) == 1).all()


@pytest.mark.slow
def test_a_window_added_the_next_day_equals_one_that_was_recorded(root):
    plain, windowed = (rig_with(Sender(500), field="force", size=1, **more) for more in ({}, {"window": 35}))
    plain.record(root)
    done = rebuild(Dataset(root), windowed.profile, again := root.parent / "again")
    assert (done.videos_reused, done.rows_cut) == (1, 0)
    assert Dataset(again)[0].table().equals(recorded(root.parent / "direct", windowed).table())


def test_a_sensor_that_starts_late_gives_zeros_and_then_repeats_its_first_sample(root):
    rig = rig_with(Sender(100, edit=lambda t, fields: fields if t >= 4 else None), field="n", size=1, window=10)
    rig.changes["sources.sensor.required"] = False
    episode = recorded(root, rig)
    first = episode[TIMES].any(axis=(1, 2)).argmax()
    assert first and not episode[FORCE][:first].any() and episode[FORCE][first, 0] == episode[FORCE][first, 1] == 400
    assert episode.samples(FORCE)[1][:, 0].tolist() == list(range(400, int(episode[FORCE].max()) + 1))


def test_a_window_whose_values_are_in_another_order_cannot_be_resumed(root):
    rig_with(Sender(100), field="q", names=["x", "y"], window=8).record(root, 0.3)
    with pytest.raises(RecorderError, match="value 0 is named 'x'"):
        rig_with(Sender(100), field="q", names=["y", "x"], window=8).record(root, 0.3)


def test_named_keys_shapes_and_units(root):
    def edit(t, fields):
        return fields | {"position": {"z": 3, "x": 1.0, "y": 2.0}, "pad": np.arange(6).reshape(2, 3).tolist()}

    rig = rig_with(Sender(100, edit=edit), field="position.x,y,z", size=3, scale=[1, 10, 100], offset=0.5)
    rig.changes[f"features.{PAD}"] = feature("sensor", field="pad", shape=[2, 3], scale=2)
    both = {
        "a": {"field": "position.y,x", "size": 2, "offset": [1, 0]},
        "b": {"field": "pad.1", "size": 3, "scale": -1},
    }
    rig.changes["features.joined"] = {"parts": {n: p | {"source": "sensor", "window": 8} for n, p in both.items()}}
    episode = recorded(root, rig)
    assert episode[FORCE][0].tolist() == [1.5, 20.5, 300.5]
    assert episode[PAD][0].tolist() == [[0, 2, 4], [6, 8, 10]]
    assert episode["joined"].shape == (60, 8, 5) and (episode["joined"] == [3, 1, -3, -4, -5]).all()
    assert list(episode.dataset.modality.state) == ["arm", "values"]


@pytest.mark.parametrize(
    ("sent", "part", "complaint"),
    [
        ([[1, 2, 3], [4, 5, 6]], {"shape": [3, 2]}, r"has shape \[2, 3\], and the profile says \[3, 2\]"),
        ([[1, 2, 3, 4], [4, 5, 6, 7]], {"size": 2, "window": 9}, r"has shape \[2, 4\]"),
        ([1, 2, 3, 4], {"size": 2, "window": 9}, r"has shape \[4\]"),
        ([[1, 2], [3]], {"size": 2, "window": 9}, "has 3 values"),
        ([["a", "b"]], {"size": 2, "window": 9}, "does not hold numbers"),
        ([1, 40_000], {"size": 1, "window": 9, "dtype": "int16"}, "not int16"),
        ({"x": 1}, {"size": 2, "field": "sent.x,y"}, "has no field 'sent.x,y'"),
    ],
)
def test_a_message_of_another_shape_is_skipped_with_the_reason(sent, part, complaint):
    rig = rig_with(Sender(100, edit=lambda t, fields: fields | {"sent": sent}), **{"field": "sent"} | part)
    assert re.search(complaint, rig.listen(0.05).troubles[0].message)


@pytest.mark.parametrize(
    ("parts", "complaint"),
    [
        ([{"size": 1}, {"size": 1, "window": 4}], "Give p1 a feature of its own"),
        ([{"size": 1, "window": 4}, {"size": 1, "window": 4, "source": "other"}], "Give p1 a feature of its own"),
        ([{"shape": [2, 2]}, {"size": 1}], "p0 has a `shape`"),
        ([{"size": 3, "scale": [1, 2]}], "its scale has 2 numbers"),
        ([{"size": 3, "shape": [3, 1]}], "decides its size"),
        ([{"size": 6, "window": 10**9}], "The most is 43690 samples"),
    ],
)
def test_parts_that_make_no_column_are_refused(parts, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Vector(parts={f"p{n}": {"source": "s", "field": "f"} | part for n, part in enumerate(parts)})


@pytest.mark.slow
@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_check_export_review_and_the_loader_take_windows_and_pads(root, version):
    rig = rig_of_all_kinds(format=version)
    episode = [recorded(root, rig, seconds=length) for length in (1, 1.5)][-1]
    assert not check(root, deep=True).findings
    stats = json.loads((root / "meta/stats.json").read_text())[AUDIO]
    assert stats["max"] == episode[AUDIO].max(axis=(0, 1)).tolist()

    export_dataset(root, other := root.parent / "other", format={"v3.0": "v2.1", "v2.1": "v3.0"}[version])
    assert not check(other, deep=True).findings
    assert np.array_equal(Dataset(other)[1].samples(AUDIO)[1], episode.samples(AUDIO)[1])
    export_dataset(root, plain := root.parent / "plain", plain=True)
    with pytest.raises(RecorderError, match="--plain"):
        Dataset(plain)[0].samples(FORCE)

    charts = {chart["name"]: chart for chart in timeline(DatasetCache(root).current(), episode)["charts"]}
    assert [len(line["levels"]) for line in charts["audio"]["lines"]] == [2 * len(episode)] * 2
    assert charts["force"]["high"] == episode[FORCE].max() and len(charts["pads"]["lines"]) == 12

    mixture = Mixture(root, arrays=[AUDIO, PAD], image_size=16, validation_share=0)
    sample = mixture.episode(1)[7]
    for key in (AUDIO, PAD):
        assert sample[f"{key}_mask"].all() and np.abs(sample[key]).max() <= 1
        assert mixture.normaliser.invert(key, sample[key]) == pytest.approx(episode[key][7], abs=0.01)


def test_the_loader_masks_an_array_that_a_dataset_lacks_and_refuses_two_shapes(tmp_path):
    for name, part in {"a": {"window": 8}, "b": {"window": 9}, "c": {}}.items():
        rig = rig_with(Sender(100), field="n", size=1, **part)
        rig.changes["features.action"] = feature("arm", field="q", size=2)
        rig.changes |= {} if part else {f"features.{FORCE}": None}
        rig.record(tmp_path / name, 0.3)

    def mixture(names, array=FORCE):
        groups = {name: {name: {"path": tmp_path / name}} for name in names}
        return Mixture({"data_groups": groups}, arrays=array, image_size=16)

    assert [mixture("ac").episode(0, name)[0][f"{FORCE}_mask"].sum() for name in "ac"] == [8, 0]
    with pytest.raises(RecorderError, match=r"shape \[8, 1\] in .* \[9, 1\] in"):
        mixture("ab")
    with pytest.raises(RecorderError, match=FORCE):
        mixture("a", "observation.forse")


def test_a_scaling_is_the_same_however_it_is_written():
    def scaling(**given):
        return Vector(parts={"p": {"source": "s", "field": "f", "size": 2} | given}).parts["p"].scaling

    assert scaling() == scaling(scale=[1, 1], offset=-0.0) == ""
    assert scaling(scale=2) == scaling(scale=[2.0, 2]) != scaling(scale=[2, 1]) != scaling(offset=[2, 1])

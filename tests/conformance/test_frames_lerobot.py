"""Real LeRobot loads each change of rate, size, encoder or rows, and sees the source's rows and pictures."""

import json

import cv2
import numpy as np
import pytest

from recorder import Dataset, export_dataset
from tests.support.components import run_in
from tests.support.editing import with_stills
from tests.support.foreign import writable_copy
from tests.support.frames import label, spans

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]

LEROBOT = {"v3.0": "lerobot-0.7.1", "v2.1": "lerobot-0.3.3"}
EXACT = 100  # dB


def test_lerobot_sees_the_source(real_data, tmp_path, version):
    real, sim, stills = real_data / "g1_real_v30", real_data / "gr1_sim_v20", with_stills(tmp_path / "stills", version)
    small = writable_copy(real_data / "g1_small_40", tmp_path / "small")
    label(small, 0, subtasks=spans((0, 41, "reach"), (41, 90, "lift")))
    cases = {
        "rate": (small, {"fps": 20, "episodes": [1, 0]}, 30),
        "view": (real, {"crop": (80, 0, 480, 480), "resize": (224, 224), "cut": "1:", "episodes": [2]}, 32),
        "compact": (sim, {"encoder": "compact", "cut": "3:", "episodes": [1]}, 36),
        "video": (stills, {"to_video": True}, 28),
        "cropped stills": (stills, {"crop": (3, 5, 41, 40)}, EXACT),
        "cut": (real, {"cut": ["1.03:2.5", "4:"], "episodes": [1]}, EXACT),
        "pieces": (small, {"split_at": "subtasks", "labels": True, "episodes": [0]}, EXACT),
        "split": (small, {"split": {"test": 1}, "episodes": [2, 3, 4]}, EXACT),
    }
    results = {}
    for name, (source, options, least_db) in cases.items():
        export_dataset(source, out := tmp_path / name, format=version, **options)
        results |= {str(root): (source, options, least_db) for root in (out.iterdir() if name == "split" else [out])}
    loaded = run_in(LEROBOT[version], "lerobot_rows.py", json.dumps(list(results)), tmp_path)
    for root, (source, options, least_db) in results.items():
        before, after = Dataset(source), Dataset(root)
        assert len(loaded[root]) == 4 * len(after)
        for number, row, action, file in loaded[root]:
            record = after[number].record
            seconds = (record.excerpt.start_s if record.excerpt else 0) + row / after.fps
            episode, old = before[record.take], int(np.ceil(seconds * before.fps - 0.5 - 1e-6))
            assert np.array_equal(np.float32(action), np.float32(episode["action"][old])), (root, row)
            left, top, width, height = options.get("crop", (0, 0, 9999, 9999))
            expected = episode.frame(after.cameras[0], old)[top : top + height, left : left + width]
            expected = cv2.resize(expected, options.get("resize", expected.shape[1::-1]), interpolation=cv2.INTER_AREA)
            assert cv2.PSNR(np.load(file), expected) >= least_db, (root, row)

"""Prints, for each annotated dataset, what LeRobot 0.7.1 makes of its scores and subtasks."""

import json
import sys
from pathlib import Path

import torch
from lerobot.datasets.language_render import active_at
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.rewards import RABCWeights
from lerobot.rewards.sarm.sarm_utils import find_stage_and_tau


def read(root):
    dataset = LeRobotDataset(f"local/{root.name}", root=root, video_backend="pyav")
    weighter = RABCWeights(dataset, "progress", "progress", chunk_size=15, device=torch.device("cpu"))
    weights, _ = weighter.compute_batch_weights({"index": torch.arange(len(dataset))})
    shares, one = json.loads((root / "meta/temporal_proportions_dense.json").read_text()), dataset.meta.episodes[1]
    spans = [one[f"dense_subtask_{name}"] for name in ("names", "start_frames", "end_frames")]
    stages = [find_stage_and_tau(row, one["length"], *spans, list(shares), shares)[0] for row in range(one["length"])]
    said = []
    if "language_persistent" in dataset.features:
        for row in map(dataset.__getitem__, range(one["dataset_from_index"], one["dataset_to_index"])):
            saying = active_at(float(row["timestamp"]), persistent=row["language_persistent"], style="subtask")
            said.append(saying["content"])
    return {"weights": weights.tolist(), "stages": [list(shares)[stage] for stage in stages], "said": said}


print(json.dumps([read(Path(root)) for root in sys.argv[1:]]))

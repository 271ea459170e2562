"""Makes a tiny checkpoint, scores a dataset with LeRobot's scorer and with ours, and tries ours on faulty input."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets import LeRobotDataset
from lerobot.rewards.scoring import load_signal_descriptors
from recorder.apps.main import cli
from safetensors.torch import load_file, save_file
from transformers import CLIPModel

from benchmarks.peers import sarm
from recorder.errors import RecorderError

root, torn, not_finite, camera = sys.argv[1:]
folder = Path(sarm.make("local/tiny", camera, "3", "4")["folder"])
embed, embedded = CLIPModel.get_image_features, []


def counting(model, pixel_values, **more):
    embedded.append(len(pixel_values))
    return embed(model, pixel_values, **more)


def annotate(dataset, model, *flags):
    embedded.clear()
    try:
        arguments = ["annotate", dataset, "--repo-id", sarm.REPO_ID, "--reward-model-path", str(model), *flags]
        cli(arguments, standalone_mode=False)
    except RecorderError as error:
        return str(error)
    return sum(embedded)


CLIPModel.get_image_features, found = counting, {"folder": str(folder)}
for stride in ("1", "6"):
    sarm.score(root, str(folder), f"theirs-{stride}", "both", stride)
    found[f"embedded-{stride}"] = annotate(root, "local/tiny", "--head-mode", "both", "--stride", stride)
    shutil.copy(Path(root, "scores/sarm.parquet"), Path(root, f"scores/ours-{stride}.parquet"))
found["again"] = annotate(root, folder, "--head-mode", "both", "--stride", "6")
descriptors = load_signal_descriptors(LeRobotDataset(sarm.REPO_ID, root=root), "sarm")
found["labels"] = {name: descriptor.labels for name, descriptor in descriptors.items()}
found["torn"], found["not finite"] = annotate(torn, folder), annotate(not_finite, folder)
found["device"] = annotate(root, folder, "--device", "cuda:99")

changed, weights = shutil.copytree(folder, Path(root).with_name("changed")), load_file(folder / "model.safetensors")
save_file({name: np.nan * values for name, values in weights.items()}, changed / "model.safetensors")
found["diverged"] = annotate(root, changed, "--head-mode", "both", "--stride", "6")
save_file(dict(list(weights.items())[1:]), changed / "model.safetensors")
found["incomplete"] = annotate(root, changed)
print(json.dumps(found))

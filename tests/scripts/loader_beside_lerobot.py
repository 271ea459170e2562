"""Our batches beside LeRobot's samples, and the Wall-X example's batch. The first dataset has progress scores."""

import json
import sys

import torch
from lerobot.datasets import LeRobotDataset
from lerobot.rewards.sarm.rabc import RABCWeights
from tokenizers import ByteLevelBPETokenizer
from transformers import PreTrainedTokenizerFast

from examples.wallx_collator import IMAGE, SETTINGS, WallXCollator
from recorder import Dataset
from recorder.training import make_loaders

HORIZON = 8


def differences(root, scored):
    dataset = Dataset(root)
    width, height = dataset.features[dataset.cameras[0]].size
    chunk = {"action": [step / dataset.fps for step in range(HORIZON)]}
    theirs = LeRobotDataset("local/demo", root, delta_timestamps=chunk, video_backend="pyav")
    weights = RABCWeights(theirs, "progress", "progress", HORIZON) if scored else None
    settings = {"action_horizon": HORIZON, "normalization_type": "none", "max_samples_per_episode": 5}
    ours = make_loaders(root, 1, image_size=(height, width), validation_share=0, **settings)
    small = make_loaders(root, 1, image_size=224, validation_share=0, **settings).train.dataset
    most = {}
    for number in [*ours.mixture.train.order(0).tolist(), len(dataset[0]) - 2, len(theirs) - 1]:
        sample, row = ours.train.dataset[number], theirs[number]
        assert sample["prompt"] == row["task"] and sample["frame_index"] == row["frame_index"]
        pictures = torch.stack([row[key] for key in dataset.cameras])
        resized = torch.nn.functional.interpolate(pictures, (224, 224), mode="bicubic", antialias=True)
        found = {
            "images": (sample["images"] - pictures).abs().max(),
            "resized": (small[number]["images"] - resized).abs().mean(),
            "action": (sample["action"] - row["action"]).abs().max(),
            "state": (sample["state"] - row["observation.state"]).abs().max(),
            "pad": (sample["action_is_pad"] != row["action_is_pad"]).sum(),
            "weight": abs(sample["rabc_weight"] - weights.compute_batch_weights({"index": [number]})[0])
            if scored
            else 0,
        }
        most = {key: max(most.get(key, 0), float(value)) for key, value in found.items()}
    return most


def wallx(root):
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(Dataset(root).tasks.values(), 300, special_tokens=["<eos>"], show_progress=False)
    collator = WallXCollator(PreTrainedTokenizerFast(tokenizer_object=trained, eos_token="<eos>"))
    batch = next(iter(make_loaders(root, 3, collator=collator, **SETTINGS).train))
    image_tokens = (batch["input_ids"] == collator.tokenizer.convert_tokens_to_ids(IMAGE)).sum()
    assert 4 * image_tokens == len(batch["pixel_values"]) and batch["moe_token_types"].sum(1).tolist() == [21] * 3
    assert Dataset(root)[0].task in collator.tokenizer.decode(batch["input_ids"][0])
    return {key: list(value.shape) if torch.is_tensor(value) else value for key, value in batch.items()}


def check_loaders(root):
    loaders = make_loaders(root, 4, dtype="bfloat16", image_size=32, max_samples_per_episode=4)
    first, second = ([row for batch in loaders.train for row in batch["frame_index"].tolist()] for _ in range(2))
    loaders.set_epoch(0)
    assert first != second and first == [row for batch in loaders.train for row in batch["frame_index"].tolist()]
    assert isinstance(loaders.train.sampler, torch.utils.data.DistributedSampler)
    batch = next(iter(loaders.episode(1, batch_size=3)))
    assert batch["frame_index"].tolist() == [0, 1, 2]
    assert (batch["action"].dtype, batch["images"].dtype) == (torch.bfloat16, torch.float32)


torch.set_num_threads(1)
check_loaders(sys.argv[1])
found = [differences(root, scored=not number) for number, root in enumerate(sys.argv[1:])]
print(json.dumps({"differences": found, "wallx": wallx(sys.argv[1])}))

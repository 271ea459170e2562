"""Prints whether batches, whose images are decoded in place, equal their samples stacked one by one."""

import json
import sys

import torch

from recorder.training import make_loaders
from recorder.training.batches import collate

found = []
for options in ({}, {"num_workers": 1}, {"num_workers": 1, "image_dtype": "uint8"}, {"image_dtype": "bfloat16"}):
    loader = make_loaders(sys.argv[1], 8, image_size=(32, 48), max_views=2, augment=True, **options).train
    batches = list(loader)  # all are kept, so one that shared another's memory would differ
    loader.sampler.set_epoch(0)
    for batch, draws in zip(batches, loader.sampler, strict=True):
        found.append(torch.equal(batch["images"], torch.stack([loader.dataset[each]["images"] for each in draws])))
samples = make_loaders(sys.argv[1], 8, image_size=32).train.dataset[[0, 1]]
samples[0]["images"] = samples[0]["images"] * 0
found.append(not collate(samples)["images"][0].any())
print(json.dumps(found))

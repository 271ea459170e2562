"""Trains a small policy on CPU, in one process or several. docs/how-to/train.md has the `torchrun` command.

python examples/train_policy.py recordings/demo --output runs/demo
"""

import argparse
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from recorder.training import make_loaders


class Policy(nn.Module):
    def __init__(self, views, state_dim, horizon, action_dim):
        super().__init__()
        self.eye = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten())
        self.head = nn.Sequential(
            nn.Linear(32 * views + state_dim, 128),
            nn.ReLU(),
            nn.Linear(128, horizon * action_dim),
            nn.Unflatten(1, (horizon, action_dim)),
        )

    def forward(self, batch):
        seen = self.eye(batch["images"].flatten(0, 1)).unflatten(0, batch["image_mask"].shape)
        seen = seen * batch["image_mask"][..., None]
        return self.head(torch.cat([seen.flatten(1), batch["state"].float()], 1))


def losses(policy, batch):
    """One for each sample, over the actions that are real."""
    real = batch["action_mask"] & ~batch["action_is_pad"][..., None]
    return ((policy(batch) - batch["action"]).square() * real).sum((1, 2)) / real.sum((1, 2)).clamp(min=1)


def gathered(items):
    """Those of all ranks."""
    lists = [items] * (dist.get_world_size() if dist.is_initialized() else 1)
    if dist.is_initialized():
        dist.all_gather_object(lists, items)
    return [item for each in lists for item in each]


def train_epoch(model, loader, optimiser):
    each_loss, rows, steps = [], [], 0
    for batch in loader:
        loss = losses(model, batch)
        optimiser.zero_grad()
        (loss * batch.get("rabc_weight", 1)).mean().backward()
        optimiser.step()
        each_loss += loss.tolist()
        rows += zip(batch["dataset_name"], batch["episode_index"].tolist(), batch["frame_index"].tolist(), strict=True)
        steps += 1
    each_loss, rows = gathered(each_loss), gathered(rows)
    loss = sum(each_loss) / len(rows)
    return {"loss": loss, "samples": len(rows), "distinct": len(set(rows)), "steps": gathered([steps])}


@torch.no_grad()
def validate(policy, loader):
    each_loss = gathered([loss for batch in loader for loss in losses(policy, batch).tolist()])
    mean = sum(each_loss) / len(each_loss) if each_loss else None
    return {"validation_loss": mean, "validation_samples": len(each_loss)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="a dataset's folder, or a YAML file")
    parser.add_argument("--output", type=Path, required=True, help="a folder for the policy and its normaliser")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--init-method", default="env://", help="where the ranks meet; file://PATH opens no port")
    args = parser.parse_args()
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if ranks > 1:
        dist.init_process_group("gloo", args.init_method, rank=rank, world_size=ranks)

    small = {"image_size": 64, "action_horizon": 10, "augment": True}
    loaders = make_loaders(args.config, batch_size=16, num_workers=2, persistent_workers=True, **small)
    torch.manual_seed(0)
    data = loaders.mixture
    policy = Policy(data.views, data.state_dim, data.config.action_horizon, data.action_dim)
    model = nn.parallel.DistributedDataParallel(policy) if ranks > 1 else policy
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    for epoch in range(args.epochs):
        loaders.set_epoch(epoch)
        report = {"epoch": epoch} | train_epoch(model, loaders.train, optimiser) | validate(policy, loaders.validation)
        if rank == 0:
            print(json.dumps(report), flush=True)
    if rank == 0:
        loaders.normaliser.save(args.output / "normaliser.json")
        torch.save(policy.state_dict(), args.output / "policy.pt")
    if ranks > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()

"""For each dataset, whether LeRobot 0.7.1 computes a finite diffusion loss from it, or 0.3.3 loads it as openpi does.

Each argument is a root, which may be followed by `=` and the value of `--policy.input_features`.
"""

import json
import sys

import torch
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset, LeRobotDatasetMetadata


def batch_of(root, windows):
    dataset = LeRobotDataset("local/test", root=root, delta_timestamps=windows, video_backend="pyav")
    return torch.utils.data.default_collate([dataset[0], dataset[len(dataset) - 1]])


def works(root, inputs):
    if CODEBASE_VERSION != "v3.0":
        return "action" in batch_of(root, {"action": [0, 1 / 30]})
    import draccus
    from lerobot.configs.types import PolicyFeature
    from lerobot.datasets.factory import resolve_delta_timestamps
    from lerobot.policies.factory import make_policy, make_policy_config, make_pre_post_processors

    meta = LeRobotDatasetMetadata("local/test", root=root)
    config = make_policy_config("diffusion", device="cpu", pretrained_backbone_weights=None, down_dims=(16, 32))
    config.input_features = draccus.decode(dict[str, PolicyFeature], json.loads(inputs or "{}"))
    policy = make_policy(config, ds_meta=meta)
    prepare, _ = make_pre_post_processors(config, dataset_stats=meta.stats)
    return bool(policy.forward(prepare(batch_of(root, resolve_delta_timestamps(config, meta))))[0].isfinite())


if __name__ == "__main__":
    results = []
    for argument in sys.argv[1:]:
        try:
            results.append(works(*argument.partition("=")[::2]))
        except Exception as error:
            print(argument, repr(error), file=sys.stderr)
            results.append(False)
    print(json.dumps(results))

"""One training step and one chunk of actions, with the pieces that `lerobot-train` uses."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import torch
from lerobot.configs import FeatureType
from lerobot.datasets import LeRobotDataset, LeRobotDatasetMetadata
from lerobot.datasets.factory import resolve_delta_timestamps
from lerobot.policies.factory import make_policy, make_pre_post_processors
from lerobot.processor import rename_keys, rename_stats
from lerobot.utils.constants import ACTION, IMAGENET_STATS
from lerobot.utils.feature_utils import dataset_to_policy_features

from recorder.dataset.check.remedies import REPAIR
from recorder.errors import DatasetError, RecorderError, explain
from recorder.meta.format.arrays import Array
from recorder.meta.format.info import STATS
from recorder.training.snapshot.data import VECTORS, Request, Results, Rows
from recorder.training.snapshot.settings import settings_of

_REPO = "local/snapshot"
_CHECK = "Check the values given to --set, and run `recorder check DIR`."


def versions(request: Request) -> dict[str, str]:
    found = {name: version(name) for name in ("lerobot", "torch", "torchvision", "av", *request.packages)}
    return found | {"CPU instructions": torch.backends.cpu.get_cpu_capability()}


def run(request: Request, config: Any, root: Path, rows: Rows, cache: Path) -> tuple[Results, dict[str, Any]]:
    """Returns the results, and every setting that affects them."""
    torch.set_num_threads(1)  # the thread count changes the order of sums, and so their last digits
    datasets.config.HF_DATASETS_CACHE = cache
    datasets.disable_progress_bars()
    logging.getLogger("lerobot.datasets.utils").setLevel(logging.ERROR)  # it warns of GR00T's fields in info.json
    renames = {} if request.action == ACTION else {request.action: ACTION, ACTION: "unused_action"}
    with _explain_lerobot_failure("read the dataset"):
        meta = LeRobotDatasetMetadata(_REPO, root)
        windows = resolve_delta_timestamps(config, meta, renames)
        batch = rename_keys(_read_batch(root, rows, windows), renames)
    if lacking := [name for name in request.columns if name not in meta.stats]:
        raise DatasetError(f"{STATS} lacks {lacking[0]}, which LeRobot would then not scale. Run: {REPAIR}")
    torch.manual_seed(request.seed)
    with _explain_lerobot_failure(f"build {request.policy}"):
        inputs = [*VECTORS, *request.cameras]
        features = dataset_to_policy_features(rename_keys(meta.features, renames))
        config.input_features = {key: feature for key, feature in features.items() if key in inputs}
        policy = make_policy(config, ds_meta=meta, rename_map=renames)
        images = [key for key, feature in config.input_features.items() if feature.type is FeatureType.VISUAL]
        stats = rename_stats(meta.stats, renames)
        for key in images:
            stats[key] = stats.get(key, {}) | {name: torch.tensor(value) for name, value in IMAGENET_STATS.items()}
        preprocess, postprocess = make_pre_post_processors(config, dataset_stats=stats)
    with _explain_lerobot_failure(f"train {request.policy}"):
        # The first sample, without its window of earlier frames.
        now = {key: batch[key][:1, -1] if key in windows else batch[key][:1] for key in config.input_features}
        scaled = preprocess(batch)
        used = {key: scaled[key] for key in (*config.input_features, ACTION)}
        _require_finite("After scaling by the statistics, the input", used, f"Run: {REPAIR}")
        frames = ", ".join(f"episode {episode} frame {frame}" for episode, frame in request.rows())
        results = _train(policy, scaled, f"{_CHECK} The batch is {frames}.")
    with _explain_lerobot_failure("select actions"), torch.no_grad():
        policy.eval()
        policy.reset()
        chunk = [postprocess(policy.select_action(preprocess(dict(now)))) for _ in range(config.n_action_steps)]
        results["actions"] = {"actions": torch.cat(chunk).float().numpy()}
    _require_finite("The selected chunk of", results["actions"], _CHECK)
    chosen = {name: getattr(request, name) for name in ("policy", "seed", "batch_size", "action", "cameras")}
    return results, chosen | settings_of(config)


def _read_batch(root: Path, rows: Rows, windows: dict[str, list[float]]) -> dict[str, Any]:
    episodes = sorted({episode for episode, _ in rows})
    dataset = LeRobotDataset(_REPO, root, episodes=episodes, delta_timestamps=windows, video_backend="pyav")
    owners = np.asarray(dataset.hf_dataset.data["episode_index"])
    samples = [dataset[int(np.flatnonzero(owners == episode)[frame])] for episode, frame in rows]
    batch: dict[str, Any] = torch.utils.data.default_collate(samples)
    return batch


def _train(policy: Any, batch: dict[str, Any], remedy: str) -> Results:
    """Takes one step without the scheduler, whose warm-up would give the first step a learning rate of zero."""
    preset = policy.config.get_optimizer_preset()
    optimizer = preset.build(policy.get_optim_params())
    policy.train()
    loss, extras = policy.forward(batch)
    outputs = {name: np.array(float(value)) for name, value in ((extras or {}) | {"loss": loss.item()}).items()}
    _require_finite("The policy's", outputs, remedy)
    loss.backward()
    gradients = _moments((name, each.grad) for name, each in policy.named_parameters() if each.grad is not None)
    # Last layers first, as a bad gradient spreads from there.
    _require_finite("The gradient of", dict(reversed(_means(gradients).items())), remedy)
    outputs["grad_norm"] = np.array(torch.nn.utils.clip_grad_norm_(policy.parameters(), preset.grad_clip_norm).item())
    _require_finite("The policy's", outputs, remedy)
    optimizer.step()
    optimizer.zero_grad()
    parameters = _moments(policy.named_parameters())
    _require_finite("After the step, the parameter", _means(parameters), remedy)
    return {"output_dict": outputs, "grad_stats": gradients, "param_stats": parameters}


def _moments(tensors: Iterable[tuple[str, torch.Tensor]]) -> dict[str, Array]:
    """Returns each tensor's mean and deviation. In float64, these are finite if and only if every value is."""
    moments = {}
    for name, tensor in tensors:
        values = tensor.detach().to(torch.float64, copy=True).flatten()
        mean = values.mean().item()
        values -= mean
        moments[f"{name}_mean"] = np.array(mean)
        moments[f"{name}_std"] = np.array(math.sqrt(values.dot(values).item() / len(values)))
    return moments


def _means(moments: Mapping[str, Array]) -> dict[str, Array]:
    return {name.removesuffix("_mean"): value for name, value in moments.items() if name.endswith("_mean")}


def _require_finite(what: str, values: Mapping[str, Any], remedy: str) -> None:
    if bad := [name for name, value in values.items() if not torch.as_tensor(value).isfinite().all()]:
        others = f" (and {len(bad) - 1} more)" if bad[1:] else ""
        raise RecorderError(f"{what} {bad[0]} is not finite{others}. {remedy}")


@contextmanager
def _explain_lerobot_failure(doing: str) -> Iterator[None]:
    try:
        yield
    except RecorderError:
        raise
    except Exception as error:
        raise RecorderError(f"LeRobot cannot {doing} ({explain(error)}). {_CHECK}") from None

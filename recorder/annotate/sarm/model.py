"""Runs LeRobot's SARM model in two steps: embed each frame once, then predict from windows of embeddings."""

from __future__ import annotations

import io
from contextlib import redirect_stdout

import numpy as np
import torch
from lerobot.processor import PolicyProcessorPipeline
from lerobot.rewards.sarm.configuration_sarm import SARMConfig
from lerobot.rewards.sarm.modeling_sarm import SARMRewardModel
from transformers.utils.logging import disable_progress_bar

from recorder.annotate.sarm.checkpoint import PREPROCESSOR, Checkpoint
from recorder.errors import InputError, explain
from recorder.meta.format.arrays import Array

_FEATURES = ("video_features", "state_features", "text_features")


class SarmModel:
    def __init__(self, checkpoint: Checkpoint, device: str | None) -> None:
        self._device = _checked_device(device)
        folder = str(checkpoint.folder)
        disable_progress_bar()
        try:
            config = SARMConfig.from_pretrained(folder, cli_overrides=[f"--device={self._device}"])
            with redirect_stdout(io.StringIO()):
                # Without `strict`, weights that the file lacks would stay random.
                self._model = SARMRewardModel.from_pretrained(folder, config=config, strict=True)
            overrides = {"SARMEncodingProcessorStep": {"config": config}, "device_processor": {"device": self._device}}
            self._preprocess = PolicyProcessorPipeline.from_pretrained(
                folder, config_filename=PREPROCESSOR, overrides=overrides, trust_remote_code=False
            )
        except Exception as error:
            raise InputError(
                f"LeRobot cannot load {checkpoint.name} ({explain(error)}). It needs the checkpoint as it was saved, "
                "and openai/clip-vit-base-patch32 from the Hub or its cache."
            ) from None
        for step in self._preprocess.steps:
            if hasattr(step, "eval"):
                step.eval()
        self._config = config
        # Later offsets are only for training: LeRobot fills them with black frames and masks them out.
        self.offsets: Array = np.array(config.observation_delta_indices[: config.n_obs_steps + 1])

    def embed(self, images: Array, states: Array, task: str) -> list[Array]:
        """Returns image, state and text features, with one row per frame. Each frame is a window of length 1."""
        batch = {
            self._config.image_key: torch.from_numpy(images).permute(0, 3, 1, 2)[:, None] / 255,
            self._config.state_key: torch.tensor(states, dtype=torch.float32).reshape(len(states), 1, -1),
            "task": task,
            "index": torch.arange(len(states)),
            "episode_index": torch.zeros(len(states), dtype=torch.int64),
        }
        with torch.inference_mode():
            done = self._preprocess(batch)
        return [done[name].reshape(len(states), -1).float().cpu().numpy() for name in _FEATURES]

    def predict(self, images: Array, states: Array, text: Array, head: str) -> tuple[Array, Array]:
        """Returns the progress and the most likely stage at the middle of each window."""
        features = zip(_FEATURES, (images, states, text), strict=True)
        within_stage: list[torch.Tensor] = []
        hook = self._model.subtask_model.register_forward_hook(lambda *call: within_stage.append(call[-1]))
        with torch.inference_mode(), hook:
            batch = {name: torch.from_numpy(values).to(self._device) for name, values in features}
            found = self._model.predict_progress(batch, head_mode=head)
        # LeRobot turns a NaN from either network into a progress value that looks valid.
        progress = found.progress.where((found.stage_confidence + within_stage[0]).isfinite(), torch.nan)
        middle = self._config.n_obs_steps // 2
        return progress[:, middle].cpu().numpy(), found.stage_probabilities[:, middle].argmax(-1).cpu().numpy()


def _checked_device(device: str | None) -> str:
    """Raises if the device does not work. LeRobot would fall back to the CPU, and take days instead of hours."""
    device = device or str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    try:
        torch.zeros(1, device=device).cpu()
    except Exception as error:
        raise InputError(f"The device {device!r} cannot be used ({explain(error)}). Try --device cpu.") from None
    return device

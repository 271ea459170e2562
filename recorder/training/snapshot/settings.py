"""Builds a LeRobot policy's configuration, with the overrides from --set."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import draccus
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import make_policy_config
from ruamel.yaml import YAML

from recorder.errors import InputError, explain, suggest

_FIXED = {
    "device": "cpu",
    "pretrained_backbone_weights": None,
    "pretrained_path": None,
    "use_peft": False,
    "push_to_hub": False,
    "trust_remote_code": False,
}
_DEFAULTS = {"diffusion": {"num_inference_steps": 10}}  # LeRobot's 100 take longer than all the rest
_FROM_DATASET = ("input_features", "output_features")


def policy_config(policy: str, overrides: Mapping[str, str]) -> Any:
    kind = PreTrainedConfig.get_choice_class(policy)
    types = {field.name: field.type for field in fields(kind)}
    values: dict[str, Any] = _DEFAULTS.get(policy, {}) | _FIXED
    for typed, text in overrides.items():
        key = typed.lstrip("-").removeprefix("policy.")  # as lerobot-train spells it
        if key not in types:
            raise InputError(f"{policy} has no setting {key!r}. {suggest(key, types)}")
        if key in _FROM_DATASET:
            raise InputError(f"{key} comes from the dataset. Choose with --camera and --action.")
        values[key] = _parse(key, text, types[key])
        if key in _FIXED and values[key] != _FIXED[key]:
            raise InputError(f"{key} stays {_FIXED[key]}: a snapshot runs on the CPU, offline. Leave that --set out.")
    try:
        return make_policy_config(policy, **values)
    except Exception as error:
        raise InputError(f"LeRobot refuses these settings ({explain(error)}). Change --set.") from None


def settings_of(config: Any) -> dict[str, Any]:
    return {key: value for key, value in draccus.encode(config).items() if key not in _FROM_DATASET}


def _parse(key: str, text: str, kind: Any) -> Any:
    try:
        return draccus.decode(kind, None if text.strip() == "None" else YAML(typ="safe").load(text))
    except Exception:
        wanted = kind.__name__ if isinstance(kind, type) else kind
        raise InputError(
            f"{key} takes {wanted}, not {text!r}. Write values as 8, 1e-4, true, null or [8,16]."
        ) from None

"""A tiny random SARM checkpoint, a stand-in for CLIP, and LeRobot's own scorer. Set HF_HOME to a private folder."""

import json
import os
import sys
from pathlib import Path

import torch
from lerobot.configs import RewardModelConfig
from lerobot.rewards import make_reward_model
from lerobot.rewards.sarm.configuration_sarm import SARMConfig

REPO_ID = "local/sarm"
CLIP = "openai/clip-vit-base-patch32"


def cached(repo_id: str) -> Path:
    """Where the Hub's client finds a model when it is offline."""
    repository, commit = Path(os.environ["HF_HOME"], "hub", "models--" + repo_id.replace("/", "--")), "0" * 40
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    return repository / "snapshots" / commit


def save_clip() -> None:
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPProcessor, CLIPTokenizer

    letters = sorted(ByteLevel.alphabet())
    words = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = CLIPTokenizer(vocab={word: n for n, word in enumerate(words)}, merges=[], model_max_length=77)
    tiny = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = tiny | {"vocab_size": len(words), "bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1}
    folder = cached(CLIP)
    CLIPModel(CLIPConfig(text_config=text, vision_config=tiny)).save_pretrained(folder)
    CLIPProcessor(CLIPImageProcessor(), tokenizer).save_pretrained(folder)


def save_checkpoint(folder: Path, camera: str, joints: int, frame_gap: int) -> None:
    from lerobot.rewards.sarm.processor_sarm import make_sarm_pre_post_processors

    heads = {}
    for head, shares in {"sparse": [0.4, 0.6], "dense": [0.2, 0.5, 0.3]}.items():
        heads[f"num_{head}_stages"], heads[f"{head}_temporal_proportions"] = len(shares), shares
        heads[f"{head}_subtask_names"] = ["reach", "carry", "place"][: len(shares)]
    size = {"hidden_dim": 32, "num_heads": 2, "num_layers": 1}
    config = SARMConfig(annotation_mode="dual", image_key=camera, frame_gap=frame_gap, device="cpu", **size, **heads)
    make_reward_model(config).save_pretrained(folder)
    stats = {config.state_key: {"mean": torch.full((joints,), 0.25), "std": torch.full((joints,), 0.5)}}
    for processor in make_sarm_pre_post_processors(config, stats):
        processor.save_pretrained(folder)


def make(repo_id: str, camera: str, joints: str, frame_gap: str) -> dict[str, object]:
    torch.manual_seed(0)
    save_clip()
    save_checkpoint(folder := cached(repo_id), camera, int(joints), int(frame_gap))
    return {"folder": str(folder)}


def score(root: str, checkpoint: str, name: str, head_mode: str = "sparse", stride: str = "1") -> dict[str, object]:
    """Writes scores/NAME.parquet, as `lerobot-score` does."""
    from lerobot.datasets import LeRobotDataset
    from lerobot.rewards import make_frame_scorer, score_dataset

    chosen = [f"--head_mode={head_mode}", f"--stride={stride}", "--device=cpu"]
    model = make_reward_model(RewardModelConfig.from_pretrained(checkpoint, cli_overrides=chosen))
    score_dataset(LeRobotDataset(REPO_ID, root=root), make_frame_scorer(model), name=name, overwrite=True)
    return {}


if __name__ == "__main__":
    events, sys.stdout = sys.stdout, sys.stderr
    print(json.dumps({"event": "done"} | {"make": make, "score": score}[sys.argv[1]](*sys.argv[2:])), file=events)

"""The dataset card. Ours ends in a checksum, so that one that a person wrote or changed is recognised and kept."""

from __future__ import annotations

import hashlib

from huggingface_hub import DatasetCardData

from recorder.dataset.read.dataset import Dataset
from recorder.text import counted, printable

_SEAL = "<!-- `recorder push` rewrites this card until you edit it. "
_MOST_TASKS = 50


def is_generated(card: str) -> bool:
    return _sealed(card.rpartition(_SEAL)[0]).strip() == card.strip()


def with_metadata(card: str) -> str:
    """What LeRobot puts on its own cards: the Hub's search and viewer go by it."""
    if card.lstrip().startswith("---"):
        return card
    configs = [{"config_name": "default", "data_files": "data/*/*.parquet"}]
    metadata = DatasetCardData(task_categories=["robotics"], tags=["LeRobot"], configs=configs)
    return f"---\n{metadata.to_yaml()}\n---\n\n{card}"


def generate(dataset: Dataset, repo_id: str) -> str:
    frames, version = sum(map(len, dataset)), dataset.info.codebase_version
    tasks = list(dict.fromkeys(task for episode in dataset for task in episode.tasks))
    more = [f"and {len(tasks) - _MOST_TASKS} more"] if len(tasks) > _MOST_TASKS else []
    features = [f"{key}: {feature.dtype} {list(feature.shape)}" for key, feature in dataset.features.items()]
    sections = {"Robot": [dataset.info.robot_type or "not named"], "Tasks": tasks[:_MOST_TASKS] + more}
    text = (
        f"# {repo_id}\n\nA LeRobot {version} dataset of {counted(len(dataset), 'episode')}: "
        f"{frames} frames at {dataset.fps:g} fps, {frames / dataset.fps / 60:.1f} minutes.\n\n"
        "```python\nfrom lerobot.datasets.lerobot_dataset import LeRobotDataset\n\n"
        f'dataset = LeRobotDataset("{repo_id}")\n```\n\n'
    )
    for title, lines in (sections | {"Features": features}).items():
        # Indented as code, so that none of it is read as Markdown or HTML.
        text += f"## {title}\n\n" + "".join(f"    {printable(line)}\n" for line in lines) + "\n"
    return _sealed(with_metadata(text))


def _sealed(text: str) -> str:
    return f"{text}{_SEAL}{hashlib.sha256(text.encode()).hexdigest()[:16]} -->\n"

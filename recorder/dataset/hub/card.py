"""The dataset card. A generated card ends in a checksum, so that a card edited by a person is recognised and kept."""

from __future__ import annotations

import hashlib

from huggingface_hub import DatasetCardData

from recorder.dataset.read.dataset import Dataset
from recorder.text import counted, printable

_FOOTER = "<!-- `recorder push` rewrites this card until you edit it. "
_MOST_TASKS = 50


def is_generated(card: str) -> bool:
    return _with_checksum(card.rpartition(_FOOTER)[0]).strip() == card.strip()


def with_metadata(card: str) -> str:
    """Adds the header that LeRobot puts on its cards. The Hub's search and viewer need it."""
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
    return _with_checksum(with_metadata(text))


def _with_checksum(text: str) -> str:
    return f"{text}{_FOOTER}{hashlib.sha256(text.encode()).hexdigest()[:16]} -->\n"

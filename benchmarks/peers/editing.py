"""Times one edit for each request, with our tools or LeRobot's. Imports are done beforehand."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers.features import JOINTS, TASK, video_keys
from benchmarks.peers.protocol import serve

Tools = dict[str, Callable[[list[str], Path, Sequence[int]], object]]  # of the sources, the output, chosen episodes

STATE, ERROR, NEW_TASK, CHUNK = "observation.state", "observation.error", "tidy up", 50
TEST_SHARE = 0.2
ADDED = {"dtype": "float32", "shape": (JOINTS,), "names": None}


def ours() -> Tools:
    from recorder import Dataset, export_dataset
    from recorder.dataset.edit.editor import editing
    from recorder.dataset.export.request import ExportRequest
    from recorder.meta.format.info import read_info

    def remove(sources: list[str], output: Path, episodes: Sequence[int]) -> None:
        kept = [number for number in range(read_info(Path(sources[0])).total_episodes) if number not in episodes]
        export_dataset(sources[0], output, episodes=kept)

    def merge(sources: list[str], output: Path, _: object) -> None:
        plain: dict[str, Any] = dict.fromkeys(("link", "labels", "trim_idle", "plain"), False)
        request = ExportRequest([Dataset(source) for source in sources], None, "v3.0", (), **plain)
        request.write(output, lambda _: None, lambda *_: None)

    def exporting(**options: Any) -> Callable[..., object]:
        return lambda sources, output, _: export_dataset(sources[0], output, **options)

    def in_place(sources: list[str], *_: object, **options: Any) -> None:
        with editing(sources[0]) as editor:
            editor.reshape(**options)

    return {
        "remove": remove,
        "merge": merge,
        "convert": merge,
        "split": exporting(split={"test": TEST_SHARE}),
        "drop a column": exporting(drop=[STATE]),
        "drop a camera": exporting(drop=video_keys()[-1:]),
        "add a column": exporting(add={ERROR: (lambda episode: episode["action"] - episode[STATE], ADDED)}),
        "rename a task": partial(in_place, rename_task={TASK: NEW_TASK}),
        "relative statistics": partial(in_place, relative_stats=CHUNK),
    }


def lerobot() -> Tools:
    from lerobot.configs import RGBEncoderConfig
    from lerobot.datasets import dataset_tools as tools
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

    def opened(root: str) -> LeRobotDataset:
        return LeRobotDataset("local/bench", root=root)

    def convert(sources: list[str], output: Path, _: object) -> None:
        convert_dataset("local/bench", root=sources[0], push_to_hub=False)
        Path(sources[0]).rename(output)

    def split(sources: list[str], output: Path, test: Sequence[int]) -> None:
        dataset = opened(sources[0])
        train = [number for number in range(dataset.num_episodes) if number not in test]
        tools.split_dataset(dataset, {"train": train, "test": list(test)}, output)

    def error(row: dict[str, Any], *_: int) -> object:
        return np.asarray(row["action"]) - np.asarray(row[STATE])

    encoder = RGBEncoderConfig(vcodec="h264", g=7, crf=25, preset="ultrafast")
    return {
        "remove": lambda roots, output, episodes: tools.delete_episodes(opened(roots[0]), episodes, output),
        "merge": lambda roots, output, _: tools.merge_datasets([*map(opened, roots)], "local/all", output),
        "convert": convert,
        "split": split,
        "drop a column": lambda roots, output, _: tools.remove_feature(opened(roots[0]), STATE, output),
        "drop a camera": lambda roots, output, _: tools.remove_feature(opened(roots[0]), video_keys()[-1], output),
        "add a column": lambda roots, output, _: tools.add_features(opened(roots[0]), {ERROR: (error, ADDED)}, output),
        "rename a task": lambda roots, *_: tools.modify_tasks(opened(roots[0]), task_replacements={TASK: NEW_TASK}),
        "relative statistics": lambda roots, *_: tools.recompute_stats(
            opened(roots[0]), relative_action=True, chunk_size=CHUNK
        ),
        "encode again": lambda roots, *_: tools.reencode_dataset(opened(roots[0]), encoder),
    }


def measure(tools: Tools, job: str, sources: list[str], output: str, episodes: Sequence[int] = ()) -> dict[str, float]:
    began = time.perf_counter()
    tools[job](sources, Path(output), episodes)
    return {"seconds": time.perf_counter() - began}


if __name__ == "__main__":
    serve(partial(measure, {"ours": ours, "lerobot": lerobot}[sys.argv[1]]()))

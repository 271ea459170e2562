"""Times one edit for each request, with our tools or LeRobot's. Imports are done beforehand."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.peers.protocol import serve

Tools = dict[str, Callable[..., object]]


def ours() -> Tools:
    from recorder.dataset.edit.editor import editing
    from recorder.dataset.export.request import ExportRequest
    from recorder.dataset.read.dataset import Dataset

    def remove(sources: list[str], _: str, episodes: list[int]) -> None:
        with editing(sources[0]) as editor:
            editor.apply(discard={editor.dataset[number].id: "operator" for number in episodes})

    def merge(sources: list[str], output: str, _: object) -> None:
        plain = dict.fromkeys(("link", "labels", "trim_idle", "plain"), False)
        request = ExportRequest([Dataset(source) for source in sources], None, "v3.0", (), **plain)
        request.write(Path(output), lambda _: None, lambda *_: None)

    return {"remove": remove, "merge": merge, "convert": merge}


def lerobot() -> Tools:
    from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

    def remove(sources: list[str], output: str, episodes: list[int]) -> None:
        delete_episodes(LeRobotDataset("local/bench", root=sources[0]), episodes, Path(output))

    def merge(sources: list[str], output: str, _: object) -> None:
        merge_datasets([LeRobotDataset("local/bench", root=source) for source in sources], "local/all", Path(output))

    def convert(sources: list[str], output: str, _: object) -> None:
        convert_dataset("local/bench", root=sources[0], push_to_hub=False)
        Path(sources[0]).rename(output)

    return {"remove": remove, "merge": merge, "convert": convert}


def measure(tools: Tools, job: str, sources: list[str], output: str, episodes: Sequence[int] = ()) -> dict[str, float]:
    began = time.perf_counter()
    tools[job](sources, output, episodes)
    return {"seconds": time.perf_counter() - began}


if __name__ == "__main__":
    serve(partial(measure, {"ours": ours, "lerobot": lerobot}[sys.argv[1]]()))

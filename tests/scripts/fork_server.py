"""Imports LeRobot once, which takes many seconds, and then runs each script that it is sent in a fork.

A line of input is JSON: the script with its arguments, and the files for output and errors. The answer is its status.
"""

import json
import multiprocessing
import os
import runpy
import sys
from pathlib import Path

import lerobot.datasets.lerobot_dataset  # noqa: F401


def run(arguments, *paths):
    for descriptor, path in enumerate(paths, start=1):
        with Path(path).open("w") as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv = arguments
    runpy.run_path(arguments[0], run_name="__main__")


for line in sys.stdin:
    fork = multiprocessing.get_context("fork").Process(target=run, args=json.loads(line))
    fork.start()
    fork.join()
    print(f"status {fork.exitcode}", flush=True)

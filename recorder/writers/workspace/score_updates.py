"""Starts the process that brings the default scores up to date, after a command has changed a dataset."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

from recorder.meta.format.score_files import DEFAULT_SCORES, OLD_SCORES, UPDATE_DUE, score_files
from recorder.text import Tell
from recorder.writers.workspace.claim import is_updater


def update_scores(root: Path, tell: Tell, *, wait: bool = True) -> None:
    """Call this without the claim. If the process fails, the update stays due, and the next command tries again."""
    if is_updater() or not score_files(root):
        return
    if (root / UPDATE_DUE).exists():
        tell("Updating the scores." if wait else "Updating the scores in the background.")
        try:
            failure = _run(root, wait)
        except OSError as error:
            failure = str(error)
        if failure:
            tell(f"The scores were not updated. {failure}")
    _tell_of_withheld(root, tell, wait)


def _run(root: Path, wait: bool) -> str:
    process = subprocess.Popen(
        [sys.executable, "-m", "recorder.annotate.update", root],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE if wait else subprocess.DEVNULL,
        cwd=Path(__file__).parents[3],  # `-m` imports from there, and the user's folder may hold anything
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=not wait,
    )
    if not wait:
        threading.Thread(target=process.wait, name="score update", daemon=True).start()
        return ""
    said = process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
    return (said or "The process was killed.") if process.returncode else ""


def _tell_of_withheld(root: Path, tell: Tell, was_updated: bool) -> None:
    from recorder.writers.workspace.score_guard import guarded_files  # capture loads Arrow only if there are scores

    files = {file.path.relative_to(root): why for file in guarded_files(root) if (why := file.withheld)}
    for name, why in files.items():
        is_default = name == DEFAULT_SCORES
        if (was_updated or not is_default) and (name != OLD_SCORES or len(files) == 1):
            command = f"recorder annotate {shlex.quote(str(root))}" + " --reward-model-path MODEL" * (not is_default)
            tell(f"LeRobot will refuse {name}, because {why.value}. Run: {command}")

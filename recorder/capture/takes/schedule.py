"""What a run is to record: its tasks, their subtasks, and its timing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from recorder.errors import InputError
from recorder.meta.text_checks import check_task
from recorder.meta.user_input import read_lines
from recorder.text import canonical

MAX_TASK_LENGTH = 2000


@dataclass(frozen=True)
class TaskSchedule:
    tasks: dict[str, int | None]  # each task, and its target number of episodes
    subtasks: list[str] = field(default_factory=list)
    episode_time_s: float | None = None
    reset_time_s: float | None = None
    num_episodes: int | None = None  # to keep in this run

    @property
    def shows_tasks(self) -> bool:
        """Whether there are several tasks, or a task has a target."""
        return len(self.tasks) > 1 or any(self.tasks.values())


def tidy_task(text: str) -> str:
    task = check_task(text)
    if len(task) > MAX_TASK_LENGTH:
        raise InputError(f"The task is over {MAX_TASK_LENGTH} characters. Shorten it.")
    return task


def gather_tasks(typed: Sequence[str], file: Path | None, targets: Sequence[int]) -> dict[str, int | None]:
    """A single target applies to every task that has none. Several targets apply to the tasks in order."""
    tasks: dict[str, int | None] = dict.fromkeys(map(tidy_task, typed))
    tasks |= read_tasks(file) if file else {}
    if not tasks:
        raise InputError(f"{file} lists no task." if file else "Say what the robot is to do, with --task or --tasks.")
    if len(targets) not in (0, 1, len(tasks)):
        raise InputError(f"There are {len(targets)} targets for {len(tasks)} tasks. Give one for all, or one each.")
    wanted = [*targets] if len(targets) > 1 else [targets[0] if targets else None] * len(tasks)
    return {task: own or target for (task, own), target in zip(tasks.items(), wanted, strict=True)}


def read_tasks(path: Path) -> dict[str, int | None]:
    """One task a line. `| 50` at the end of a line sets a target. A line that starts with `# ` is a comment."""
    tasks: dict[str, int | None] = {}
    for number, line in enumerate(map(canonical, read_lines(path)), 1):
        if not line or re.match(r"#(\s|$)", line):
            continue
        counted = re.fullmatch(r"(.*)\|\s*(\d{1,9})", line)
        try:
            tasks[tidy_task(counted[1] if counted else line)] = int(counted[2]) or None if counted else None
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    return tasks

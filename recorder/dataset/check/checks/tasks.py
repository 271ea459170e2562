"""Checks the table of tasks, and that each row refers to one of them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from recorder.dataset.check.checked_dataset import NO_TASK, CheckedDataset
from recorder.dataset.check.findings import LEROBOT
from recorder.dataset.check.reading.row_facts import RowFacts
from recorder.dataset.check.remedies import Remedy
from recorder.meta.format.layouts.base import Entry


class TaskCheck:
    def __init__(self, checked: CheckedDataset) -> None:
        self._checked = checked
        self._used: dict[int, list[int]] = {}
        self.listed: Mapping[int, str] = dict(checked.tasks)

    def add(self, entry: Entry, facts: RowFacts) -> str:
        """Returns the episode's first task."""
        numbers = self._used[entry.index] = facts.tasks
        if np.dtype(facts.types.get("task_index", int)).kind not in "iu":
            self._checked.corrections[entry.index].tasks = {number: number for number in numbers}
        return self.listed.get(numbers[0], entry.tasks[0] if entry.tasks else "")

    def finish(self) -> None:
        checked = self._checked
        self._check_table()
        entries = [checked.entries[index] for index in self._used if index not in checked.lost]
        for entry in sorted(entries, key=lambda entry: len(entry.tasks) != 1):  # episodes with one task come first
            numbers = self._used[entry.index]
            if unknown := [number for number in numbers if number not in self.listed]:
                self._recover_texts(entry, numbers, unknown)
            elif not checked.holds_discards and not all(self.listed[number].strip() for number in numbers):
                checked.warn("task", "has no task text", None, entry.index, remedy=Remedy.RELABEL)

    def _recover_texts(self, entry: Entry, numbers: list[int], unknown: list[int]) -> None:
        """Takes the text of an unknown task from the episode list, if only one text there can be meant."""
        checked, tasks = self._checked, self._checked.tasks
        texts = {n: tasks[n] for n in numbers if n in self.listed or (n in tasks and tasks[n] in entry.tasks)}
        named = entry.tasks or (list(self.listed.values()) if unknown == [NO_TASK] else [])
        left, nameless = [text for text in named if text not in texts.values()], [n for n in numbers if n not in texts]
        texts |= dict.fromkeys(nameless, left[0] if len(left) == len(nameless) == 1 else "")
        new = checked.corrections[entry.index].tasks = {}
        for number, text in texts.items():
            is_free = number >= 0 and tasks.get(number, text) == text and (text or number in tasks)
            new[number] = number if is_free else max(*tasks, *(max(used) for used in self._used.values()), 0) + 1
            tasks[new[number]] = text
        message = f"refers to task {unknown[0]}, which {checked.layout.TASKS} lacks"
        message = "has rows without a task_index" if unknown[0] == NO_TASK else message
        if not all(texts.values()):
            message += ", and nothing tells what its task is"
            checked.fault("task", message, entry.data, entry.index, remedy=Remedy.CLEAR_TASK)
        elif checked.layout.TASKS not in checked.damage.unreadable:
            checked.fault("task", message, entry.data, entry.index)

    def _check_table(self) -> None:
        checked, path = self._checked, self._checked.layout.TASKS
        if checked.damage.lacks_task_index:
            checked.fault("task", 'lacks its pandas index, so LeRobot would train on the prompts "0", "1"...', path)
        if checked.has_format_for(LEROBOT) and list(self.listed) != list(range(len(self.listed))):
            checked.fault("task", "is not in the order of task_index, so LeRobot would mix up the prompts", path)

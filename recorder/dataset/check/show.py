"""Renders a check's report for the terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import TypeVar

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from recorder.dataset.check.findings import Finding, Report
from recorder.dataset.check.remedies import DISCARD, SETTING_ASIDE, Remedy, with_folder
from recorder.dataset.check.sync.report import SyncReport
from recorder.dataset.check.sync.show import render_sync
from recorder.dataset.compose.splits import runs
from recorder.text import counted, printable

Item = TypeVar("Item")

_SHOWN = 4  # lines for each kind of finding
_SHOWN_RANGES = 8
_MARKS = {"fault": ("✗", "red"), "warning": ("!", "yellow"), "repaired": ("✓", "green")}


def render(report: Report, folder: str, sync: SyncReport | None = None) -> Iterator[RenderableType]:
    """`folder` is the dataset's path as the user typed it."""

    def command(text: str) -> Text:
        """A command is never wrapped, so that it can be copied."""
        return Text.assemble(("    → ", "dim"), (printable(with_folder(text, folder)), "cyan"), no_wrap=True)

    facts = f"  {report.version}, {counted(report.episodes, 'episode')}, {report.frames:,} frames"
    yield Text.assemble((printable(folder), "bold"), (facts if report.version else "", "dim"))
    if report.repaired:
        yield Text("\nRepaired", "bold")
        yield from _blocks("repaired", report.repaired)
    if lost := _episodes(finding for finding in report.repaired if finding.kind in SETTING_ASIDE):
        yield Text(f"  {lost} had to be set aside. The rest are renumbered, and keep their ids.", "yellow")
    if report.set_aside:
        place = PurePosixPath(*PurePosixPath(next(iter(report.set_aside.values()))).parts[:2])
        yield Text(printable(f"  Kept {counted(len(report.set_aside), 'file')} unchanged, in {folder}/{place}."), "dim")
    counts = {level: sum(finding.level == level for finding in report.findings) for level in ("fault", "warning")}
    renumbered = False  # by a remedy that is shown further up
    for level in (level for level, count in counts.items() if count):
        yield Text(f"\n{level.capitalize()}s", "bold")
        findings = (finding for finding in report.findings if finding.level == level)
        for sharing in _grouped(findings, lambda f: (f.kind, *f.values.values())):  # the findings of one remedy
            yield from _blocks(level, sharing)
            yield from map(command, _remedies(sharing, renumbered))
            renumbered |= sharing[0].repairable or DISCARD in sharing[0].kind.value or sharing[0].kind is Remedy.RECOVER
    if report.trainers:
        yield Text("\nTrainers", "bold")
        yield from _trainers(report, command)
    if sync:
        yield from render_sync(sync, command)
    totals = [counted(count, level) for level, count in counts.items() if count]
    totals += [f"{counted(len(sync.lagging), 'camera')} out of sync"] if sync and sync.lagging else []
    found = " and ".join(totals)
    verdict = ("Sound", "bold green") if report.sound else ("Not sound", "bold red")
    yield Text.assemble("\n", verdict, f": {found}." if found else ".")


def _range(run: range) -> str:
    return str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}"


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _remedies(findings: Sequence[Finding], renumbered: bool) -> list[str]:
    """One command for all the episodes, since separate commands would renumber the episodes in between."""
    if "EPISODE" not in findings[0].kind.value:
        remedies = list(dict.fromkeys(finding.remedy for finding in findings))
        return remedies if len(remedies) <= _SHOWN + 1 else [*remedies[:_SHOWN], "and so on (--json lists all)"]
    if renumbered:
        return ["Check again after the step above, which may change these numbers"]
    numbers = runs(finding.episode for finding in findings if finding.episode is not None)
    return [findings[0].remedy_for(" ".join(map(_range, numbers)))]


def _trainers(report: Report, command: Callable[[str], Text]) -> Iterator[RenderableType]:
    states = report.trainers
    ready_first = sorted(states, key=lambda name: not states[name].ready)
    for names in _grouped(ready_first, lambda name: (states[name].why, *states[name].steps)):
        why = states[names[0]].why
        mark = Text("  ✗", "red") if why else Text("  ✓", "green")
        yield _grid([(mark, Text.assemble((", ".join(names), "bold"), printable(f": {why or 'ready'}")))])
        yield from map(command, states[names[0]].steps)


def _blocks(level: str, findings: Iterable[Finding]) -> Iterator[Table]:
    mark, colour = _MARKS[level]
    for alike in _grouped(findings, lambda f: (f.code, f.kind, f.message if f.code == "take" else "")):
        yield _grid((Text("" if line.style else f"  {mark}", colour), line) for line in _lines(alike))


def _lines(findings: Sequence[Finding]) -> Iterator[Text]:
    groups = _grouped(findings, lambda finding: (finding.file, finding.message))
    shown = len(groups) if len(groups) <= _SHOWN + 1 else _SHOWN
    for group in groups[:shown]:
        where, text = _episodes(group), " ".join(filter(None, (group[0].file, group[0].message)))
        yield Text.assemble((f"{where}: " if where else "", "bold"), printable(text))
    if rest := [finding for group in groups[shown:] for finding in group]:
        where = _episodes(rest)
        yield Text(f"and {len(rest)} more like it{f', in {where.lower()}' if where else ''} (--json lists all)", "dim")


def _episodes(findings: Iterable[Finding]) -> str:
    """Such as `Episodes 0-3, 7`."""
    numbers = {finding.episode for finding in findings if finding.episode is not None}
    found = runs(numbers)
    shown, rest = ", ".join(map(_range, found[:_SHOWN_RANGES])), sum(map(len, found[_SHOWN_RANGES:]))
    more = f" and {rest} more" if rest else ""
    return f"Episode{'s' * (len(numbers) > 1)} {shown}{more}" if numbers else ""


def _grid(rows: Iterable[tuple[Text, Text]]) -> Table:
    """A column of marks, and a column of text that wraps."""
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table

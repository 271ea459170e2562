"""Renders a check's report for the terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from recorder.dataset.check.findings import Finding, Report
from recorder.dataset.check.remedies import DISCARD, SETTING_ASIDE, Remedy, with_folder
from recorder.dataset.compose.splits import runs
from recorder.text import counted, printable

_SHOWN = 4  # lines for each kind of finding
_SHOWN_RANGES = 8
_MARKS = {"fault": ("✗", "red"), "warning": ("!", "yellow"), "repaired": ("✓", "green")}


def render(report: Report, folder: str) -> Iterator[RenderableType]:
    """`folder` is the dataset's path as the user typed it."""

    def command(text: str) -> Text:
        """A command is never wrapped, so that it can be copied."""
        return Text.assemble(("    → ", "dim"), (printable(with_folder(text, folder)), "cyan"), no_wrap=True)

    facts = f"  {report.version}, {counted(report.episodes, 'episode')}, {report.frames:,} frames"
    yield Text.assemble((printable(folder), "bold"), (facts if report.version else "", "dim"))
    if report.repaired:
        yield Text("\nRepaired", "bold")
        for findings in _alike(report.repaired):
            yield _block("repaired", list(_lines(findings)))
    if lost := _episodes([finding.episode for finding in report.repaired if finding.kind in SETTING_ASIDE]):
        yield Text(f"  {lost} had to be set aside. The rest are renumbered, and keep their ids.", "yellow")
    if report.set_aside:
        place = PurePosixPath(*PurePosixPath(next(iter(report.set_aside.values()))).parts[:2])
        yield Text(printable(f"  Kept {counted(len(report.set_aside), 'file')} as found, in {folder}/{place}."), "dim")
    counts = {level: sum(finding.level == level for finding in report.findings) for level in ("fault", "warning")}
    renumbered = False  # by a remedy that is shown further up
    for level in (level for level, count in counts.items() if count):
        yield Text(f"\n{level.capitalize()}s", "bold")
        for sharing in _by_remedy(finding for finding in report.findings if finding.level == level):
            yield from (_block(level, list(_lines(findings))) for findings in _alike(sharing))
            yield from map(command, _remedies(sharing, renumbered))
            renumbered |= sharing[0].repairable or DISCARD in sharing[0].kind.value or sharing[0].kind is Remedy.RECOVER
    if report.trainers:
        yield Text("\nTrainers", "bold")
        yield from _trainers(report, command)
    found = " and ".join(counted(count, level) for level, count in counts.items() if count)
    verdict = ("Sound", "bold green") if report.sound else ("Not sound", "bold red")
    yield Text.assemble("\n", verdict, f": {found}." if found else ".")


def ranges(numbers: Iterable[int]) -> str:
    """Such as `0-3, 7`."""
    found = runs(numbers)
    shown = ", ".join(map(_range, found[:_SHOWN_RANGES]))
    rest = sum(map(len, found[_SHOWN_RANGES:]))
    return f"{shown} and {rest} more" if rest else shown


def _range(run: range) -> str:
    return str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}"


def _by_remedy(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Groups the findings whose remedies differ only in the episode or file."""
    groups: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.kind, tuple(finding.values.values())].append(finding)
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
    alike: dict[tuple[str | None, tuple[str, ...]], list[str]] = defaultdict(list)
    for name, state in sorted(report.trainers.items(), key=lambda pair: not pair[1].ready):
        alike[state.why, tuple(state.steps)].append(name)
    for (why, steps), names in alike.items():
        mark = Text("  ✗", "red") if why else Text("  ✓", "green")
        yield _grid([(mark, Text.assemble((", ".join(names), "bold"), printable(f": {why or 'ready'}")))])
        yield from map(command, steps)


def _alike(findings: Iterable[Finding]) -> list[list[Finding]]:
    kinds: dict[tuple[str, ...], list[Finding]] = defaultdict(list)
    for finding in findings:
        kinds[finding.code, finding.kind.name, finding.message if finding.code == "take" else ""].append(finding)
    return list(kinds.values())


def _lines(findings: Sequence[Finding]) -> Iterator[Text]:
    same: dict[tuple[str | None, str], list[int | None]] = defaultdict(list)
    for finding in findings:
        same[finding.file, finding.message].append(finding.episode)
    messages = list(same.items())
    shown = len(messages) if len(messages) <= _SHOWN + 1 else _SHOWN
    for (file, message), episodes in messages[:shown]:
        where = _episodes(episodes)
        yield Text.assemble(
            (f"{where}: " if where else "", "bold"), printable(f"{file} {message}" if file else message)
        )
    if rest := [episode for _, episodes in messages[shown:] for episode in episodes]:
        where = _episodes(rest)
        yield Text(f"and {len(rest)} more like it{f', in {where.lower()}' if where else ''} (--json lists all)", "dim")


def _episodes(episodes: Sequence[int | None]) -> str:
    numbers = {number for number in episodes if number is not None}
    return f"Episode{'s' * (len(numbers) > 1)} {ranges(numbers)}" if numbers else ""


def _block(level: str, lines: Sequence[Text]) -> Table:
    mark, colour = _MARKS[level]
    return _grid((Text("" if line.style else f"  {mark}", colour), line) for line in lines)


def _grid(rows: Iterable[tuple[Text, Text]]) -> Table:
    """A column of marks, and a column of text that wraps."""
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table

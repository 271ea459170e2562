"""Shows the overview in a terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.cells import cell_len
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from recorder.dataset.export.history import show_options
from recorder.meta.ledger.records import StreamHealth
from recorder.text import counted, minutes_seconds, printable

Facts = dict[str, Any]
Cell = Callable[[Facts], object]

_SHOWN = 10  # lines of a long list
_WIDEST = 60  # a longer text shifts the rest of its own line only


def render(facts: Facts, folders: Sequence[str]) -> Iterator[RenderableType]:
    """`folders` are the datasets' names as they were typed."""
    for name, each in zip(folders, facts["datasets"], strict=True):
        about = [each["version"], f"{each['fps']:g} fps", each["robot_type"], _format_bytes(each["bytes"])]
        yield Text.assemble((printable(name), "bold"), (printable(f"  {', '.join(filter(None, about))}"), "dim"))
    flagged, verdicts, takes = facts["episodes"] - facts["kept"], facts["waiting"], facts["unrecovered"]
    sections = {
        "Where": [f"{facts['where']}  ({facts['takes']:,} of {counted(facts['takes'] + facts['unchosen'], 'take')})"]
        * (facts["where"] is not None),
        "Episodes": [
            f"{facts['kept']:,}  ({_duration(facts['hours'])}, {facts['frames']:,} frames)",
            *([f"and {flagged} discarded but still in place"] if flagged > 0 else []),
            *([f"not counting {facts['copies']:,} that repeat a take"] if facts["copies"] else []),
            *([f"{counted(verdicts, 'verdict')} not applied yet: see `recorder check`"] if verdicts else []),
            *([f"and {counted(takes, 'take')} still in journals: see `recorder recover`"] if takes else []),
        ],
        "Success": list(_success_lines(facts)),
        "Pace": [f"{facts['takes_per_hour']:.0f} takes an hour, {facts['kept_per_hour']:.0f} kept"]
        if facts["working_hours"]
        else [],
        "Tasks": _count_lines(facts["tasks"]),
        "Operators": _count_lines(facts["operators"]),
        "Cameras": ["{}  {width}x{height} {codec}".format(key, **camera) for key, camera in facts["cameras"].items()],
        "Raw": list(_raw_lines(facts["raw"])),
        "Discards": _count_lines(facts["discards"]) or ["none"],
        "Warnings": _count_lines(facts["warnings"]),
        "Streams": list(_health(facts["health"])) or ["no lost messages or stale rows"] * bool(facts["recorded"]),
        "Made from": list(_history_lines(facts["datasets"][0]["history"])) if len(folders) == 1 else [],
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for title, lines in sections.items():
        if lines:
            table.add_row(title, Text("\n".join(map(printable, lines))))
    yield from (Text(), table)
    if facts.get("groups"):
        yield from (Text(), _group_table(facts["groups"]))
    if facts.get("episode_list"):
        typed = {each["root"]: name for name, each in zip(folders, facts["datasets"], strict=True)}
        yield from (Text(), *_episode_list(facts["episode_list"], typed))


def _success_lines(facts: Facts) -> Iterator[str]:
    marked, unmarked = facts["successes"] + facts["failures"], facts["unmarked"]
    if facts["success_rate"] is not None:
        yield f"{facts['success_rate']:.0%}  ({facts['successes']:,} of {marked:,}; 95% interval {_interval(facts)})"
    elif marked:
        yield f"no rate: {counted(marked, 'failure')}, and no take is marked as a success"
    if marked and unmarked:
        yield f"not counting {counted(unmarked, 'kept take')} with no outcome"
    last = (line for each in facts["datasets"] for line in each["history"][-1:])
    if marked and (failures := sum(line["failures_left_out"] for line in last)):
        yield f"an export or merge left out {counted(failures, 'failure')}: ask its sources for the true rate"


def _history_lines(history: Sequence[Facts]) -> Iterator[str]:
    yield from list(dict.fromkeys(source["path"] for line in history for source in line["sources"]))[-_SHOWN:]
    if history and history[-1]["options"]:
        yield f"with {show_options(history[-1]['options'])}"


def _interval(facts: Facts) -> str:
    return "{:.0%} to {:.0%}".format(*facts["success_interval"]) if facts["success_interval"] else ""


def _duration(hours: float) -> str:
    return f"{hours:.1f} hours" if hours >= 1 else f"{hours * 60:.1f} minutes"


def _group_table(groups: Sequence[Facts]) -> Table:
    names: dict[str, Cell] = {
        name: lambda group, name=name: "(none)" if group["by"][name] is None else group["by"][name]  # type: ignore[misc]
        for name in groups[0]["by"]
    }
    figures: dict[str, Cell] = {
        "Takes": lambda group: group["takes"],
        "Kept": lambda group: group["kept"],
        "Hours": lambda group: f"{group['hours']:.2f}",
        "Takes/h": lambda group: group["takes_per_hour"] and f"{group['takes_per_hour']:.0f}",
        "Success": _rate,
        "95% interval": _interval,
        "Unmarked": lambda group: group["unmarked"] if group["successes"] or group["failures"] else None,
    }
    columns = _filled(names | figures, groups)
    table = Table(box=None, pad_edge=False)
    for title in columns:
        is_name = title in names
        table.add_column(
            Text(printable(title)), justify="left" if is_name else "right", overflow="fold", no_wrap=not is_name
        )
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, row))
    return table


def _rate(group: Facts) -> str:
    if group["success_rate"] is None:
        return f"{group['failures']} failed" if group["failures"] else ""
    return f"{group['success_rate']:.0%} of {group['successes'] + group['failures']}"


def _episode_list(episodes: Sequence[Facts], typed: Mapping[str, str]) -> Iterator[Text]:
    """One line for each, however wide, so that a narrow terminal loses no column."""
    cells: dict[str, Cell] = {
        "Dataset": lambda each: typed.get(each["path"], each["path"]) if len(typed) > 1 else None,
        "Number": lambda each: Path(each["folder"], str(each["number"])),
        "Id": lambda each: each["id"],
        "Time": lambda each: each["time"] and each["time"][:-3],
        "Length": lambda each: minutes_seconds(round(each["seconds"])),
        "Outcome": lambda each: each["outcome"],
        "Verdict": lambda each: f"discarded: {each['reason']}" if each["reason"] else "kept",
        "Operator": lambda each: each["operator"],
        "Robot": lambda each: each["robot"],
        "Quality": lambda each: None if each["quality"] is None else f"{each['quality']:.2f}",
        "Interventions": lambda each: each["interventions"] or None,
        "Task": lambda each: each["task"],
        "Info": lambda each: " ".join(f"{key}={value}" for key, value in each["info"].items()),
        "Warnings": lambda each: "; ".join(each["warnings"]),
        "Note": lambda each: each["note"],
    }
    columns = _filled(cells, episodes)
    widths = [min(_WIDEST, max(map(cell_len, [title, *texts]))) for title, texts in columns.items()]
    colours = [
        "red" if e["reason"] or e["outcome"] == "failure" else "yellow" if e["warnings"] else "" for e in episodes
    ]
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    lines = (
        "  ".join(text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        for row in rows
    )
    styled = (Text(line.rstrip(), colour) for line, colour in zip(lines, ["bold", *colours], strict=True))
    yield Text("\n", no_wrap=True).join(styled)


def _filled(cells: Mapping[str, Cell], rows: Sequence[Facts]) -> dict[str, list[str]]:
    """Each column's texts. Leaves out the columns that are empty."""
    columns = {
        title: ["" if (v := cell(row)) is None else printable(str(v)) for row in rows] for title, cell in cells.items()
    }
    return {title: texts for title, texts in columns.items() if any(texts)}


def _raw_lines(raw: dict[str, int]) -> Iterator[str]:
    if raw["episodes"] or raw["bytes"]:
        yield f"{_format_bytes(raw['bytes'])}, for {counted(raw['episodes'], 'take')}"
    if raw["lost"]:
        yield f"missing or outdated for {counted(raw['lost'], 'take')}: see `recorder check`"


def _health(health: dict[str, dict[str, int]]) -> Iterator[str]:
    for stream, counts in health.items():
        problems = [f"{counts[name]:,} {name.replace('_', ' ')}" for name in StreamHealth.model_fields if counts[name]]
        if problems:
            yield f"{stream}: {', '.join(problems)}, in {counted(counts['episodes'], 'episode')}"


def _count_lines(counts: dict[str, int]) -> list[str]:
    width = len(str(max(counts.values(), default=0)))
    lines = [f"{count:>{width}}  {name}" for name, count in counts.items()]
    rest = len(lines) - _SHOWN
    return [*lines[:_SHOWN], f"and {rest} more (--json lists all)"] if rest > 1 else lines


def _format_bytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"

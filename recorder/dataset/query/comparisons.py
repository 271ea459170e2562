"""Compares one field with one value, and refuses a comparison that cannot be what the user meant."""

from __future__ import annotations

import fnmatch
import math
import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from recorder.dataset.query.fields import FIELDS, TakeField
from recorder.errors import InputError, suggest
from recorder.text import canonical

_ORDERS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_PERIOD = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[ T](\d\d?)(?::(\d\d)(?::(\d\d))?)?)?)?)?")
_DAYS_AGO = {"today": 0, "yesterday": 1}
_SECOND = timedelta(seconds=1)
_MOST_SUGGESTED = 20


@dataclass(frozen=True)
class Comparison:
    """`holds` is given a take's values of the field: none, one or several."""

    field: TakeField
    holds: Callable[[Sequence[Any]], bool]
    edges: Sequence[Any] | None  # values on each side of every point at which `holds` changes. None if unknown


def folded(text: object) -> str:
    return canonical(str(text)).casefold()


def compare(field: TakeField, sign: str, typed: str, is_number: bool) -> Comparison:
    """`sign` is =, <, <=, > or >=. `is_number` says that the value had no quotes."""
    if field.kind == "time":
        return _with_period(sign, typed)
    number = as_number(typed)
    if field.kind == "number" or (field.kind == "info" and number is not None and (is_number or sign != "=")):
        if number is None:
            raise InputError(f"{field.name} is a number, and {typed!r} is not.")
        return _with_number(field, sign, number)
    if is_number and number is not None and field.name in ("warnings", "subtasks"):
        return Comparison(field, lambda values: _ORDERS[sign](len(values), number), None)
    if sign != "=" and field.kind != "info":
        raise InputError(f"{field.name} is text, which has no order. Compare it with =, !=, IN or LIKE.")
    wanted = folded(typed)
    edges = [typed, f"{typed}\0"] if sign == "=" else None
    return Comparison(field, lambda values: any(_ORDERS[sign](folded(each), wanted) for each in values), edges)


def like(field: TakeField, pattern: str) -> Comparison:
    if field.kind == "number":
        raise InputError(f"{field.name} is a number, and LIKE is for text.")
    wildcards = {"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}
    fits = re.compile(fnmatch.translate("".join(wildcards.get(each, each) for each in folded(pattern)))).match
    return Comparison(field, lambda values: any(fits(folded(each)) for each in values), None)


def why_unknown(field: TakeField, typed: str, seen: Sequence[str]) -> str:
    """For a value that no take has."""
    known = list(dict.fromkeys([*field.words, *map(str, seen)]))
    hint = suggest(typed, known)
    if folded(typed) and any(folded(typed) in folded(each) for each in known) and not field.is_closed:
        hint = f"For a part of it, write: {field.name} LIKE '%{typed}%'"
    elif not typed.strip():
        hint = f"Write: {field.name} IS NULL"
    elif hint.startswith("Choose") and len(known) > _MOST_SUGGESTED:
        hint = f"`recorder info --by {field.name}` lists them."
    return f"No take's {field.name} is {typed!r}. {hint}"


def as_number(text: object) -> float | None:
    with suppress(ValueError):
        if math.isfinite(number := float(str(text))):
            return number
    return None


def _with_number(field: TakeField, sign: str, number: float) -> Comparison:
    def fits(value: object) -> bool:
        if (found := as_number(value)) is None and sign != "=":
            raise InputError(
                f"A take's {field.name} is {value!r}, which is no number. Begin with: {field.name} != {value!r} AND"
            )
        return found is not None and _ORDERS[sign](found, number)

    low, high = field.limits
    near = (low, high, math.nextafter(number, -math.inf), number, math.nextafter(number, math.inf))
    edges = [each for each in near if low <= each <= high and math.isfinite(each)]
    return Comparison(field, lambda values: any(map(fits, values)), edges)


def _with_period(sign: str, typed: str) -> Comparison:
    """A date stands for its whole day, and a month for its whole month."""
    first, last = map(str, _period(typed))
    low, high = first if sign in ("=", ">=") else "", last if sign in ("=", "<=") else "~"

    def fits(at: str) -> bool:
        return at < first if sign == "<" else at > last if sign == ">" else low <= at <= high

    before, after = datetime.fromisoformat(first) - _SECOND, datetime.fromisoformat(last) + _SECOND
    return Comparison(FIELDS["time"], lambda values: any(map(fits, values)), [str(before), first, last, str(after)])


def _period(typed: str) -> tuple[datetime, datetime]:
    """Its first second and its last."""
    text = str(date.today() - timedelta(_DAYS_AGO[folded(typed)])) if folded(typed) in _DAYS_AGO else typed.strip()
    if match := _PERIOD.fullmatch(text):
        given = [int(part) for part in match.groups() if part]
        with suppress(ValueError, OverflowError):
            year, month, day, hour, minute, second = (*given, *(0, 1, 1, 0, 0, 0)[len(given) :])
            first = datetime(year, month, day, hour, minute, second)
            if len(given) > 2:
                following = first + _SECOND * (86400, 3600, 60, 1)[len(given) - 3]
            else:
                years, months = divmod(month - 1 + (12, 1)[len(given) - 1], 12)
                following = first.replace(year + years, months + 1)
            if 1 < year < 9999:
                return first, following - _SECOND
    raise InputError(
        f"{typed!r} is not a date. Write it like '2027-01-31', '2027-01' or '2027-01-31 14:30', or as 'today' or "
        "'yesterday'. For a time of any day, use: hour >= 14"
    )

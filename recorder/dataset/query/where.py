"""Turns the condition of an SQL WHERE clause into a test of episodes. sqlglot parses it, and nothing executes it.

Unlike in SQL, a comparison with a missing value is false, so that NOT and != choose exactly the other takes.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from recorder.dataset.query.comparisons import Comparison, compare, like, why_unknown
from recorder.dataset.query.fields import INFO_PREFIX, TakeField, find_field, info_field
from recorder.dataset.read.dataset import Episode
from recorder.errors import InputError
from recorder.text import Tell, counted

Values = Callable[[TakeField], Sequence[Any]]  # one take's values of a field

_SIGNS = {exp.EQ: "=", exp.NullSafeEQ: "=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_LISTS = ("task", "warnings", "subtasks")
_MAY_STAND_ALONE = ("warnings", "interventions", "subtasks", "note")
_USUALLY_EMPTY = ("warnings", "subtasks", "note", "reason")
_BARE_DATE = re.compile(r"\d{4}(-\d\d?){1,2}")
_EXAMPLE = "Write it like: operator = 'ana' AND seconds > 5"


@dataclass(frozen=True)
class Condition:
    holds: Callable[[Values], bool]
    field: TakeField | None = None  # if it depends on just this field, which has one value, and `edges` are known
    edges: Sequence[Any] = ()

    def negated(self) -> Condition:
        return Condition(lambda values: not self.holds(values), self.field, self.edges)

    def results(self) -> set[bool]:
        """What it can give, for any take at all."""
        if self.field is None:
            return {True, False}
        possible = self.field.words if self.field.is_closed else self.edges
        try:
            return {self.holds(lambda _, own=own: own) for own in ([], *([each] for each in possible))}  # type: ignore[misc]
        except InputError:  # an --info key that is compared with both text and numbers
            return {True, False}


class WhereParser:
    def __init__(self, known: Sequence[Episode], tell: Tell, on_unknown: Tell) -> None:
        """`known` are the takes whose values are spelt right. `on_unknown` is called for what none of them has."""
        self._known, self._tell, self._on_unknown = known, cache(tell), on_unknown
        self._values: dict[str, list[list[Any]]] = {}

    def parse(self, text: str) -> Condition:
        try:
            statements = sqlglot.parse(f"({text}\n)", read="sqlite")  # in brackets, it cannot be taken for a command
            if not text.strip() or len(statements) != 1 or not isinstance(statements[0], exp.Paren):
                raise InputError(f"{text!r:.80} is not one condition. {_EXAMPLE}")
            return self._condition(statements[0])
        except ParseError as error:
            word = error.errors[0].get("highlight") if error.errors else None
            place = "at its end" if word in (None, "", "(", ")") else f"at {word!r}"
            raise InputError(f"Cannot read {text!r:.80} {place}. {_EXAMPLE}") from None
        except (SqlglotError, RecursionError):
            raise InputError(f"Cannot read {text!r:.80}. Check its quotes and brackets.") from None

    def _condition(self, node: Any) -> Condition:
        found = self._unchecked(node)
        if len(results := found.results()) == 1:
            raise InputError(f"{_shown(node)} is {'always' if True in results else 'never'} true. {_why(found, node)}")
        return found

    def _unchecked(self, node: Any) -> Condition:
        if isinstance(node, exp.Paren):
            return self._condition(node.this)
        if isinstance(node, exp.And | exp.Or):
            return self._joined(node)
        if isinstance(node, exp.Not):
            return self._condition(node.this).negated()
        found = self._predicate(node)
        return found.negated() if node.args.get("negate") or isinstance(node, exp.NEQ | exp.NullSafeNEQ) else found

    def _joined(self, node: Any) -> Condition:
        join, nodes = all if isinstance(node, exp.And) else any, list(node.flatten())
        parts = [self._condition(each) for each in nodes]
        by_field = defaultdict(list)
        for number, part in enumerate(parts):
            by_field[part.field and part.field.name].append(number)
        for numbers in (numbers for name, numbers in by_field.items() if name and len(numbers) > 1):
            if len(results := _join(join, [parts[n] for n in numbers]).results()) == 1:
                shown = f" {node.key.upper()} ".join(_shown(nodes[n]) for n in numbers)
                other = "OR" if join is all else "AND"
                raise InputError(f"{shown} is {'always' if True in results else 'never'} true. Did you mean {other}?")
        return _join(join, parts)

    def _predicate(self, node: Any) -> Condition:
        if isinstance(node, exp.Column):
            if (field := self._field(node)).name not in _MAY_STAND_ALONE:
                raise InputError(f"Compare {field.name} with a value. {_EXAMPLE}")
            return Condition(lambda values: any(each != 0 for each in values(field)))
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            field = self._field(node.this)
            if field.name == "interventions":
                return self._compared(field, "=", exp.Literal.number(0))
            return _of(Comparison(field, lambda values: not values, [0 if field.kind == "number" else "0"]))
        if isinstance(node, exp.In) and node.expressions:
            return _join(any, [self._compared(self._field(node.this), "=", each) for each in node.expressions])
        if isinstance(node, exp.Between):
            ends = (">=", node.args["low"]), ("<=", node.args["high"])
            return _join(all, [self._compared(self._field(node.this), *end) for end in ends])
        if isinstance(node, exp.Like | exp.ILike):
            return self._like(self._field(node.this), _value(node.expression)[0])
        if sign := _SIGNS.get(type(node), "=" if isinstance(node, exp.NEQ | exp.NullSafeNEQ | exp.Is) else None):
            if isinstance(node.expression, exp.Column) and isinstance(node.this, exp.Literal | exp.Neg):
                return self._compared(self._field(node.expression), _MIRRORED[sign], node.this)
            return self._compared(self._field(node.this), sign, node.expression)
        raise InputError(f"{_shown(node)} is not a comparison of a field with a value. {_EXAMPLE}")

    def _field(self, node: Any) -> TakeField:
        if type(node) in _SIGNS:
            raise InputError(f"Write the two ends of {_shown(node.parent)} with BETWEEN: seconds BETWEEN 5 AND 10")
        if not isinstance(node, exp.Column):
            raise InputError(f'{_shown(node)} is not a field. Name an odd --info key like this: info."lot-no"')
        name = ".".join(part.name for part in node.parts)
        try:
            field = find_field(name, self._known)
        except InputError as error:
            self._on_unknown(str(error))
            field = info_field(name.removeprefix(INFO_PREFIX))
        return field

    def _compared(self, field: TakeField, sign: str, node: Any) -> Condition:
        typed, is_number = _value(node)
        found = compare(field, sign, typed, is_number)
        is_count = is_number and field.name in ("warnings", "subtasks")
        if sign == "=" and field.kind in ("text", "info") and not is_count:
            seen = [value for values in self._values_of(field) for value in values]
            if field.is_closed and not found.holds(field.words):
                raise InputError(why_unknown(field, typed, ()))
            if not found.holds([*field.words, *seen]):
                self._on_unknown(why_unknown(field, typed, seen))
        self._note_missing(field)
        return _of(found)

    def _like(self, field: TakeField, pattern: str) -> Condition:
        found, seen = like(field, pattern), [value for values in self._values_of(field) for value in values]
        if not found.holds([*field.words, *seen]):
            if "%" not in pattern:
                self._on_unknown(f"No take has {field.name} like {pattern!r}. In LIKE, % stands for any text.")
            else:
                self._tell(f"No take has {field.name} like {pattern!r}.")
        self._note_missing(field)
        return _of(found)

    def _note_missing(self, field: TakeField) -> None:
        missing = sum(not values for values in self._values_of(field))
        if field.name not in _USUALLY_EMPTY and missing:
            if missing == len(self._known):
                self._on_unknown(f"No take has a value for {field.name}. {field.remedy}".strip())
            else:
                self._tell(f"{field.name} has no value in {counted(missing, 'take')}, which only != and NOT choose.")

    def _values_of(self, field: TakeField) -> list[list[Any]]:
        if field.name not in self._values:
            self._values[field.name] = [field.values(episode) for episode in self._known]
        return self._values[field.name]


def _of(comparison: Comparison) -> Condition:
    field, edges = comparison.field, comparison.edges
    is_simple = edges is not None and field.name not in _LISTS
    return Condition(lambda values: comparison.holds(values(field)), field if is_simple else None, edges or ())


def _join(join: Callable[[Iterable[bool]], bool], parts: Sequence[Condition]) -> Condition:
    edges = [edge for part in parts for edge in part.edges]
    is_simple = len({part.field and part.field.name for part in parts}) == 1 and 0 < len(edges) < 500
    return Condition(lambda v: join(part.holds(v) for part in parts), parts[0].field if is_simple else None, edges)


def _value(node: Any) -> tuple[str, bool]:
    """The text of a value, and whether it was typed as a number."""
    if isinstance(node, exp.Literal):
        return node.name, not node.is_string
    if isinstance(node, exp.Neg) and node.this.is_number:
        return f"-{node.this.name}", True
    if isinstance(node, exp.Boolean):
        return str(node.this).lower(), False
    if isinstance(node, exp.Sub) and _BARE_DATE.fullmatch(bare := _shown(node).replace(" ", "")):
        return bare, False
    if isinstance(node, exp.Column) and len(node.parts) == 1 and node.this.args.get("quoted"):
        return node.name, False
    if isinstance(node, exp.Null):
        raise InputError(f"{_shown(node.parent)} is never true. Write IS NULL, or IS NOT NULL.")
    word = _shown(node).replace(" - ", "-").strip("\u2018\u2019\u201c\u201d")
    raise InputError(
        f"{_shown(node)} is not a value. Put text in plain quotes, as in '{word}', and the whole condition in \"...\"."
    )


def _why(condition: Condition, node: Any) -> str:
    assert condition.field
    low, high = condition.field.limits
    if isinstance(node, exp.Between) and high == float("inf"):
        return "Put the lower end first."
    if condition.field.kind == "number":
        return f"{condition.field.name} is {f'at least {low}' if high == float('inf') else f'from {low} to {high}'}."
    return "Change it, or leave it out."


def _shown(node: Any) -> str:
    return str(node.sql(comments=False))[:120]

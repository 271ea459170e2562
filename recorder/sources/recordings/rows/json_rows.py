"""Reads a JSON object one entry at a time, and its long list one item at a time. The file may be cut or damaged."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

MAX_VALUE_CHARACTERS = 2**22
_BLOCK = 2**16
_BETWEEN = re.compile(r"[\s,:]*")
DAMAGE = object()  # in place of a value: something was passed over here


class JsonRows:
    """`json` reads the NaN that Python's writers put out, which streaming parsers refuse."""

    def __init__(self, file: TextIO, list_key: str, item_start: re.Pattern[str]) -> None:
        """After damage in the list, reading goes on at the next `item_start`."""
        self._file, self._list_key, self._item_start = file, list_key, item_start
        self._text, self._at = "", 0
        self._decoder = json.JSONDecoder()

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        """Each key with its value. The list's key comes once for each item."""
        try:
            self._expect("{")
            while self._peek() != "}":
                if (key := self._value()) == self._list_key:
                    self._expect("[")
                    yield from ((key, item) for item in self._items())
                else:
                    yield str(key), self._value()
        except ValueError:
            yield "", DAMAGE

    def _items(self) -> Iterator[Any]:
        while (first := self._peek()) != "]":
            try:
                if first != "{":
                    raise ValueError("no item starts here")
                yield self._value()
            except ValueError:
                self._skip_to_item()
                yield DAMAGE
        self._at += 1

    def _skip_to_item(self) -> None:
        self._at += 1
        while not (found := self._item_start.search(self._text, self._at)):
            self._at = max(self._at, len(self._text) - _BLOCK // 2)
            if not self._read_more():
                raise ValueError("it is cut short")
        self._at = found.start()

    def _expect(self, character: str) -> None:
        if self._peek() != character:
            raise ValueError(f"{character} is missing")
        self._at += 1

    def _peek(self) -> str:
        while True:
            if between := _BETWEEN.match(self._text, self._at):
                self._at = between.end()
            if self._at < len(self._text):
                return self._text[self._at]
            if not self._read_more():
                raise ValueError("it is cut short")

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except RecursionError:
                raise ValueError("it is too deep") from None
            except ValueError:
                if len(self._text) - self._at > MAX_VALUE_CHARACTERS or not self._read_more():
                    raise
                continue
            is_unfinished = isinstance(value, int | float) and len(self._text) - end < 3  # as 1 may be of 1e-5
            if not (is_unfinished and self._read_more()):
                self._at = end
                return value

    def _read_more(self) -> bool:
        if block := self._file.read(max(_BLOCK, len(self._text) - self._at)):
            self._text, self._at = self._text[self._at :] + block, 0
        return bool(block)

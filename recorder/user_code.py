"""Loads a function that the user names, and describes how it failed."""

import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from traceback import extract_tb
from typing import Any


@cache
def load_named(name: str) -> Any:
    """`name` is `file.py:attribute` or `module:attribute`."""
    place, _, attribute = name.rpartition(":")
    if place.endswith(".py"):
        spec = importlib.util.spec_from_file_location(f"recorder_hook_{Path(place).stem}", place)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    else:
        module = importlib.import_module(place)
    return getattr(module, attribute)


def describe_failure(error: Exception) -> str:
    where = extract_tb(error.__traceback__)[-1]
    line = "" if where.filename.startswith("<") else f" ({Path(where.filename).name}, line {where.lineno})"
    return f"{type(error).__name__}: {error}{line}"

"""Rules for the source that no linter checks."""

import ast
from collections import Counter
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]
SOURCES = [path for folder in ("recorder", "apps") for path in (PROJECT / folder).rglob("*.py")]


@pytest.mark.slow
def test_each_class_name_exists_once():
    nodes = (node for path in SOURCES for node in ast.parse(path.read_text("utf-8")).body)
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_each_package_says_its_job_and_is_in_the_wheel():
    settings = (PROJECT / "pyproject.toml").read_text()
    for folder in {path.parent for path in SOURCES}:
        assert ast.get_docstring(ast.parse((folder / "__init__.py").read_text("utf-8"))), folder
        parts = folder.relative_to(PROJECT).parts
        assert '  "{}",'.format(".".join(parts if parts[0] == "recorder" else ("recorder", *parts))) in settings

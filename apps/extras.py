"""Commands that need more than the core."""

from importlib.util import find_spec

from recorder.errors import RecorderError


def require_extra(extra: str, *modules: str, python: str | None = None) -> None:
    """Says how to install the extra unless these top-level modules are there. `python` is the least that it needs."""
    if missing := [module for module in modules if find_spec(module) is None]:
        where = f"In a clone, with Python {python} or newer" if python else "In a clone"
        raise RecorderError(f'This needs {missing[0]}, which is not installed. {where}, run: pip install ".[{extra}]"')

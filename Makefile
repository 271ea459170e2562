# Needs only Python 3.10+ and make. Choose the Python with: make PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 4 --dist worksteal
# Without cached bytecode, every process that a test or a benchmark starts would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install lint test test-all test-exhaustive bench docs components release-check

demo: install
	$(BIN)/recorder demo

install: .venv/.core

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: .venv/.dev
	$(PYTEST) -m "not (slow or heavy or exhaustive)"

test-all: test components
	$(PYTEST) -m "(slow or heavy) and not exhaustive"

test-exhaustive: components
	$(PYTEST) -m exhaustive

bench: .venv/.dev
	$(BIN)/python -m tests.support.components lerobot-0.7.1 ros2
	$(BIN)/python -m benchmarks $(ARGS)

docs: install
	$(BIN)/python docs/generate.py

release-check: .venv/.dev
	$(BIN)/python -m tests.release $(ARGS)

components: .venv/.dev
	$(BIN)/python -m tests.support.components

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch .venv/.core $@

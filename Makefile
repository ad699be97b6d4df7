PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
EXTRAS = $(shell $(BIN)/python -c 'import tomllib; \
	print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"], sep=",")')

.PHONY: demo test test-slow check

demo: .venv/.base-installed
	$(BIN)/python examples/demo.py

test: .venv/.extras-installed
	$(BIN)/pytest

test-slow: .venv/.extras-installed
	$(BIN)/pytest -m slow

check: .venv/.extras-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv --clear .venv

.venv/.base-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/.extras-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[$(EXTRAS)]'
	@touch $@ .venv/.base-installed

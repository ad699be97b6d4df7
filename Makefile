# The demo runs on the Python in .python-version or any later one. The tests and checks need that very one.
DEV_VERSION := $(shell cat .python-version)
version_of = $(shell $(1) -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)
PYTHON ?= $(if $(call version_of,python$(DEV_VERSION)),python$(DEV_VERSION),python3)
VERSION := $(call version_of,$(PYTHON))
OLDER := $(firstword $(shell printf '%s\n' $(DEV_VERSION) $(or $(VERSION),0) | sort -V))
ADVICE := $(PYTHON) $(if $(VERSION),is $(VERSION),does not run). \
	Install python$(DEV_VERSION), or give its path as PYTHON=PATH

# A demo on a later Python leaves .venv to the tests.
VENV := .venv$(addprefix -,$(filter-out $(DEV_VERSION),$(VERSION)))
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
EXTRAS = $(shell $(BIN)/python -c 'import tomllib; \
	print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"], sep=",")')

.PHONY: demo test test-slow check recent-python dev-python
.NOTPARALLEL:

demo: recent-python $(VENV)/.base-installed
	$(BIN)/python examples/demo.py

test: dev-python $(VENV)/.extras-installed
	$(BIN)/pytest

test-slow: dev-python $(VENV)/.extras-installed
	$(BIN)/pytest -m slow

check: dev-python $(VENV)/.extras-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

recent-python:
	$(if $(filter $(DEV_VERSION),$(OLDER)),,$(error This needs Python $(DEV_VERSION) or later, and $(ADVICE)))

dev-python:
	$(if $(filter $(DEV_VERSION),$(VERSION)),,$(error This needs Python $(DEV_VERSION), \
		the latest that onnxruntime and ray are built for, and $(ADVICE)))

# Named with its version, so that an environment made by another Python is replaced.
$(BIN)/python$(VERSION):
	$(PYTHON) -m venv --clear $(VENV)

$(VENV)/.base-installed: pyproject.toml | $(BIN)/python$(VERSION)
	$(INSTALL) -e .
	@touch $@

$(VENV)/.extras-installed: pyproject.toml | $(BIN)/python$(VERSION)
	$(INSTALL) -e '.[$(EXTRAS)]'
	@touch $@ $(VENV)/.base-installed

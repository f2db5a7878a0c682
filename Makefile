# `make run` trains and `make test` tests. Each first installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(if $(shell uv --version 2>&1 | grep '^uv '),uv pip install --python .venv,$(BIN)/python -m pip install) --quiet
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

.PHONY: run test test-slow lint install venv lock

run: install
	$(BIN)/python -m gailkit train $(ARGS)

test: venv
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: venv
	$(PYTEST) -m slow $(ARGS)

lint: venv
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m mypy

# The gailkit command, without the optional integrations and the development tools.
install: .venv/installed

# Everything in requirements.txt.
venv: .venv/installed-all

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; (3, 10) <= sys.version_info[:2] <= (3, 14) or sys.exit("TensorFlow 2.22 needs Python 3.10 to 3.14, and this is %d.%d. Name another, as in: make run PYTHON=python3.12" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv

.venv/installed: requirements.txt pyproject.toml | .venv/pyvenv.cfg
	$(INSTALL) --constraint requirements.txt --editable .
	@touch $@

.venv/installed-all: requirements.txt pyproject.toml | .venv/pyvenv.cfg
	$(INSTALL) --requirement requirements.txt --editable .
	@touch .venv/installed $@

# Needs uv. Pins every package, for all platforms and Python versions at once.
lock:
	uv pip compile --quiet --universal --python-version 3.10 --no-annotate --all-extras \
		--custom-compile-command "make lock" pyproject.toml --output-file requirements.txt

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install test-models

demo: install
	$(BIN)/harness run demo

# The tests start many processes, each of which would otherwise compile the package.
test: lint
	$(BIN)/python -m compileall -q harness
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# After this the tests need no network.
test-models: install
	$(BIN)/python -m tests.models

PYTHON ?= python3
BIN := .venv/bin
OLDEST ?= .venv-oldest
PYTEST_ARGS ?= -n 2 --dist loadfile

.PHONY: bench test test-oldest speed

bench: .venv/installed
	$(BIN)/tempo bench

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q $(PYTEST_ARGS)

# The tests, on the lowest version of each dependency that pyproject.toml allows.
test-oldest: $(OLDEST)/installed
	$(OLDEST)/bin/pytest -q $(PYTEST_ARGS)

speed: .venv/installed-speed
	$(BIN)/python benchmarks/speed/run.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e ".[$*]"
	touch $@

$(OLDEST)/installed: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/pip install -q uv
	$(OLDEST)/bin/uv pip install -q --python $(OLDEST) --upgrade --resolution lowest-direct -e ".[test]"
	touch $@

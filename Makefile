PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
# Where test-oldest keeps its virtual environment.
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
	$(OLDEST)/$(SCRIPTS)/pytest -q $(PYTEST_ARGS)

speed: .venv/installed-speed .venv-jax/installed
	$(BIN)/python benchmarks/speed/run.py

.venv-jax/installed: benchmarks/speed/jax-requirements.txt
	$(PYTHON) -m venv .venv-jax
	.venv-jax/bin/pip install -q -r $<
	touch $@

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(BIN)/pip install -q -c constraints.txt -e ".[$*]"
	touch $@

# Stable-Baselines3 asks for a newer torch than Tempo does. The override keeps Tempo's own floor.
$(OLDEST)/installed: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/$(SCRIPTS)/pip install -q uv
	grep -o 'torch>=[0-9.]*' pyproject.toml > $(OLDEST)/overrides.txt
	$(OLDEST)/$(SCRIPTS)/uv pip install -q --python $(OLDEST) --upgrade \
		--resolution lowest-direct --overrides $(OLDEST)/overrides.txt -e ".[test]"
	touch $@

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install demo test lint test-real

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/fibbench run --model appearance --model motion --task demo --results .demo/results --cache .demo/cache

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# One thread a process: the tests run side by side, and torch's threads spin when they must share a core.
test: lint
	$(BIN)/fibbench leaderboard --check
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Real weights, real data and the full simulations.
test-real: $(INSTALLED)
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev,real]'
	$(BIN)/pytest -m real

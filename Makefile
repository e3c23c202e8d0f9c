VERSION := $(shell cat .python-version)
# The first interpreter of that version: on PATH under its usual names, or managed by uv.
PYTHON ?= $(shell for candidate in python$(VERSION) python3 "$$(uv python find $(VERSION) 2>/dev/null)"; do \
	"$$candidate" --version 2>/dev/null | grep -qF "Python $(VERSION)." && echo "$$candidate" && break; done)
BIN := .venv/bin

.PHONY: install demo test lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(if $(PYTHON),,$(error Python $(VERSION) was not found. Get it with `uv python install $(VERSION)` or from python.org, or run make PYTHON=/path/to/python))
	$(BIN)/python --version 2>/dev/null | grep -qF "Python $(VERSION)." || "$(PYTHON)" -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --only-binary :all: --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/seqloom demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ROWS="race-fr throughput" REPEATS=3
bench: install
	$(BIN)/python -m benchmarks $(ROWS) --repeats $(or $(REPEATS),1)

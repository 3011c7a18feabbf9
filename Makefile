PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: setup demo test test-oldest test-newest test-stack lint prove certify bench

setup: $(VENV)/.ready

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

# `check` exits 1 here: the image is broken, which is the point.
demo: setup
	$(BIN)/pinsmith check --from examples/space-l4-broken.json --profile unsloth-l4 || test $$? -eq 1
	$(BIN)/pinsmith plan --from examples/space-l4-broken.json --profile unsloth-l4

test: setup
	$(BIN)/python -m pytest -q -n auto

# The oldest Python with the lowest declared dependencies, and a recent one with the newest.
OLDEST ?= 3.10
NEWEST ?= 3.13

test-oldest: setup
	$(BIN)/uv venv --quiet --clear --python $(OLDEST) .venv-oldest
	$(BIN)/uv pip compile --quiet --python .venv-oldest --resolution lowest-direct --no-deps pyproject.toml > .venv-oldest/floors.txt
	$(BIN)/uv pip install --quiet --python .venv-oldest --constraints .venv-oldest/floors.txt --editable ".[dev]"
	.venv-oldest/bin/python -m pytest -q -n auto

test-newest: setup
	$(BIN)/uv venv --quiet --clear --python $(NEWEST) .venv-newest
	$(BIN)/uv pip install --quiet --python .venv-newest --editable ".[dev]"
	.venv-newest/bin/python -m pytest -q -n auto

test-stack: setup
	$(BIN)/python -m pytest -v -m stack tests/stack

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

prove: setup
	$(BIN)/python -m tools.prove $(RULES)

# COLAB= names a clone of Google's lists that you have already. PROFILES= names some profiles.
COLAB ?= build/colab

certify: setup
ifeq ($(COLAB),build/colab)
	rm -rf build/colab
	git clone --quiet --depth 1 https://github.com/googlecolab/backend-info $(COLAB)
endif
	$(BIN)/python -m tools.certify --colab $(COLAB) $(PROFILES)

bench: setup
	$(BIN)/python -m tools.bench $(BENCH)

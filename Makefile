PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-gpu lint

run: $(VENV)/.installed
	$(BIN)/dgbench run quickstart

test: $(VENV)/.installed
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder

test-gpu: $(VENV)/.installed
	$(BIN)/pytest -m gpu

lint: $(VENV)/.installed $(VENV)/.lint-installed build/typing/dgbench
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/typing $(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The test tools come with the first install, so that `make test` then needs no network.
$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable '.[test]'
	touch $@

$(VENV)/.lint-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable '.[lint]'
	touch $@

# mypy and import-linter look for packages by folder, so show them the installed layout.
build/typing/dgbench:
	mkdir -p $@
	for folder in harness methods datasets; do ln -s ../../../$$folder $@/$$folder; done

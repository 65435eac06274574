PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# uv does the installing. It is fetched into the environment, so only Python is needed beforehand.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

PYTEST := CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder
# No Ray, browser or pretrained model.
QUICK := config data matching metrics planning readers release results test_leaks.py \
	methods/test_reference.py reporting/test_leaderboard.py

.PHONY: run quick test test-gpu gpu-check lint docs

run: $(VENV)/.installed
	$(BIN)/dgbench run quickstart

quick: $(VENV)/.installed
	$(PYTEST) -m "not ray" $(addprefix tests/,$(QUICK))

test: $(VENV)/.installed
	$(PYTEST)

test-gpu: $(VENV)/.installed
	$(BIN)/pytest -m gpu

# It installs nothing, as a GPU machine may have no network. Run it again to carry on.
gpu-check:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) benchmarks/gpu_check.py $(ARGS)

lint: $(VENV)/.installed $(VENV)/.lint-installed build/typing/dgbench
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/typing $(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python docs/generate.py

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

# The test tools come with the first install, so that `make test` then needs no network.
$(VENV)/.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[test]'
	touch $@

$(VENV)/.lint-installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[lint]'
	touch $@

# mypy and import-linter look for packages by folder, so show them the installed layout.
build/typing/dgbench:
	mkdir -p $@
	for folder in harness methods datasets; do ln -s ../../../$$folder $@/$$folder; done

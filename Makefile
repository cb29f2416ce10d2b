# Each target sets up .venv by itself. To use an environment of your own: make test VENV=DIR READY=
PYTHON ?= $(shell command -v python3.14 || command -v python3)
VENV ?= .venv
READY ?= $(VENV)/.ready
BIN = $(VENV)/bin

.PHONY: demo test test-slow lint reports bench pins

demo: $(READY)  ## Write a worked report to out/toy_normal/report.html
	$(BIN)/python -m custom_steps run toy_normal --out out/toy_normal --overwrite

test: lint  ## Lint, type-check and run the tests
	$(BIN)/python -m pytest -n 2

test-slow: $(READY)  ## Run the long statistical tests
	$(BIN)/python -m pytest -n 2 -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reports: $(READY)  ## Regenerate reports/, or only the pages in MODELS="NAME ..."
	$(BIN)/python -m custom_steps.studies.modelfiles.gallery reports $(MODELS)

bench: $(READY)  ## Race the peers, as benchmarks/README.md describes. Options go in ARGS="..."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python -m benchmarks $(ARGS)
	$(BIN)/python -m benchmarks.targets

pins:  ## Pin the newest versions that pyproject.toml allows
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet --editable ".[dev,dask,nutpie]"
	echo "# The versions that make and CI install. Regenerate with: make pins" > build/pins.txt
	build/pins/bin/pip freeze --exclude-editable >> build/pins.txt
	mv build/pins.txt constraints.txt

$(VENV)/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,dask,nutpie]"
	touch $@

PYTHON_VERSION := $(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
# The name includes the version, so an environment of another Python version is replaced.
INSTALLED := $(VENV)/installed-$(PYTHON_VERSION)
CHECK_VERSION := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(PYTHON_VERSION)")'
PYTHON ?= $(shell for name in python$(PYTHON_VERSION) python3 python "$$(uv python find $(PYTHON_VERSION) 2>/dev/null)"; do \
	"$$name" $(CHECK_VERSION) 2>/dev/null && echo "$$name" && break; done)

.PHONY: run test lint bench install

run: install
	$(BIN)/python -m denoise.train experiment=n2c_effnet_all

test: lint
	$(BIN)/python -m compileall -q denoise
	$(BIN)/pytest -n 2 --dist worksteal --ignore tests/cuda
	$(BIN)/pytest tests/cuda

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[bench]"
	PYTHONPATH=experiments $(BIN)/python benchmarks/benchmark.py

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(BIN)/python $(CHECK_VERSION) 2>/dev/null || { \
		"$(PYTHON)" $(CHECK_VERSION) 2>/dev/null || { \
			echo 'denoise needs Python $(PYTHON_VERSION). Get it with `uv python install $(PYTHON_VERSION)` or from python.org, or pass PYTHON=/path/to/python$(PYTHON_VERSION).' >&2; \
			exit 1; }; \
		"$(PYTHON)" -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV); }
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

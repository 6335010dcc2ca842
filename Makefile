# The version in .python-version, where it is installed: `implicit` has no build for a later one.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
KERNELS := tests/models/test_als.py tests/models/test_topk.py tests/metrics/test_metrics.py \
	tests/strategies/test_rerankers.py tests/strategies/test_contenders.py tests/strategies/test_target.py \
	-k "not no_folder and not without_avx512"  # these two start a Python of their own

.PHONY: demo test test-all lint docs guide aarch64 wheel bench signatures

demo: .venv/.installed
	$(BIN)/fairloop demo -o out/demo --overwrite

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-all: wheel
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The kernels' tests on an emulated ARM processor. Needs Debian 12 and micromamba.
aarch64: .venv/.installed
	$(BIN)/python tools/aarch64.py out/aarch64 $(KERNELS)

# Installs the wheel into a new environment outside the checkout, and runs the demo there.
wheel: .venv/.installed-dev
	set -e; dir=$$(mktemp -d); trap 'rm -rf "$$dir"' EXIT; \
	$(BIN)/python -m build --quiet --outdir "$$dir"; \
	$(PYTHON) -m venv "$$dir/env"; cd "$$dir"; \
	env/bin/pip install --quiet ./*.whl; \
	env/bin/fairloop demo; test -s out/demo/report.html

docs: .venv/.installed-dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# Runs the examples of the README and the guide, and puts their output and pictures into those pages.
guide: .venv/.installed-dev
	$(BIN)/python tools/guide.py

signatures: .venv/.installed-dev
	$(BIN)/python tools/signatures.py

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e ".[dev]"
	touch $@ .venv/.installed

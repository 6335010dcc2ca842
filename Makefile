PYTHON ?= python3
BIN := .venv/bin
CORE := tests/formats tests/data tests/metrics tests/models/test_topk.py tests/strategies/test_policy.py tests/goals \
	tests/strategies/test_shipping_goals.py \
	tests/study/test_loop.py tests/test_stored.py
KERNELS := tests/models/test_als.py tests/models/test_topk.py tests/metrics/test_metrics.py \
	tests/strategies/test_rerankers.py tests/strategies/test_queues.py tests/strategies/test_target.py \
	-k "not no_folder and not without_avx512"  # these two start a Python of their own

.PHONY: demo test lint lowest aarch64 wheel bench signatures

demo: .venv/.installed
	$(BIN)/fairloop demo -o out/demo --overwrite

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The core tests, with every dependency at its lower bound.
lowest:
	$(PYTHON) -m venv out/lowest
	$(PYTHON) tools/lowest.py > out/lowest/bounds.txt
	out/lowest/bin/pip install --quiet -c out/lowest/bounds.txt -e ".[implicit]" pytest pytest-xdist hypothesis openpyxl polars
	NUMBA_CACHE_DIR=$(CURDIR)/out/lowest FAIRLOOP_TEST_DATA= out/lowest/bin/pytest -n 2 --dist loadfile $(CORE)

# The kernels' tests on an emulated ARM processor. Needs Debian 12.
aarch64: .venv/.installed
	$(BIN)/python tools/aarch64.py out/aarch64 $(KERNELS)

# Installs the wheel into a new environment outside the checkout, and runs the demo there.
wheel: .venv/.installed-dev
	set -e; dir=$$(mktemp -d); trap 'rm -rf "$$dir"' EXIT; \
	$(BIN)/python -m build --quiet --outdir "$$dir"; \
	$(PYTHON) -m venv "$$dir/env"; cd "$$dir"; \
	env/bin/pip install --quiet ./*.whl; \
	env/bin/fairloop demo; test -s out/demo/report.html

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

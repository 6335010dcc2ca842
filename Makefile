PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel bench signatures

demo: .venv/.installed
	$(BIN)/fairloop demo -o out/demo --overwrite

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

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

# Each target sets up what it needs in .venv. Python 3.14+ and Rust 1.100+ must be installed.

PYTHON ?= python3
PYTEST = .venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)

.PHONY: demo test test-quick test-encoder test-peer fuzz lint format site bench results build

demo: build
	.venv/bin/clfast demo

# With --workspace the dependencies have the same features as in `build`, and are not recompiled.
test: build .venv/.has-test
	cargo test --release --locked --workspace
	$(PYTEST) $(ARGS)

# Without the slow tests and the public data, and with few Hypothesis examples.
test-quick: build .venv/.has-test
	CLFAST_DATA= CLFAST_EXAMPLES=3 $(PYTEST) -m "not slow" -q -rfE $(ARGS)

# The tests that need PyTorch, and download a model.
test-encoder: build .venv/.has-test .venv/.has-encoder
	.venv/bin/pytest tests/text_classifier/test_encoder.py

# The installed scikit-learn's own tests, on the classes that have its names.
test-peer: build .venv/.has-test
	.venv/bin/python -m pytest -c tests/sklearn_suite/pytest.ini -p tests.sklearn_suite.plugin $(ARGS)

# Ten minutes for each reader and for the model loader.
fuzz: build .venv/.has-test
	CLFAST_FUZZ_SECONDS=600 .venv/bin/pytest -s tests/fuzz $(ARGS)

lint: build .venv/.has-lint
	cargo fmt --all --check
	cargo clippy --release --locked --workspace --all-targets -- --deny warnings
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/lint-imports --no-cache
	.venv/bin/python -m scripts.check_docstrings
	.venv/bin/mypy
	.venv/bin/python -m mypy.stubtest clfast._core

format: .venv/.has-lint
	cargo fmt --all
	.venv/bin/ruff format
	.venv/bin/ruff check --fix

site: build .venv/.has-site
	.venv/bin/mkdocs build --quiet

# All workloads, or some: make bench NAMES="text-word sgd-dense"
bench: build .venv/.has-bench .venv/peers/artlib
	.venv/bin/python -m benches $(NAMES)

# The experiments of docs/results.md. Delete .results-cache to measure them afresh.
results: build .venv/.has-test .venv/.has-encoder .venv/.has-bench
	.venv/bin/python -m benches.experiments $(NAMES)

build: .venv/.has-build
	.venv/bin/maturin develop --release --quiet

.venv/.has-%: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --group $*
	touch $@

.venv/peers/%: pyproject.toml | .venv/pyvenv.cfg
	rm -rf $@
	.venv/bin/python -m pip install --quiet --no-warn-conflicts --target $@ --group $*

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

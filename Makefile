PYTHON ?= python3

# DEV holds the tools and an incremental build of this checkout; RELEASE holds the optimised wheel.
DEV := .venv
RELEASE := .venv-release
IN_DEV := VIRTUAL_ENV="$(CURDIR)/$(DEV)" PATH="$(CURDIR)/$(DEV)/bin:$$PATH"

# A Python that has PyTorch and NumPy, to compare with. By default `make bench` installs them.
PEERS ?= .venv-peers/bin/python

.PHONY: demo test test-rust test-python develop release bench bench-kernels lint format generate

demo: release
	$(RELEASE)/bin/pip install --quiet scikit-learn
	$(RELEASE)/bin/python examples/digits.py

test: test-rust test-python

test-rust:
	cargo test --workspace --exclude rtensor-py

# For one operator: make test-python ARGS="-k sigmoid"
test-python: develop
	$(DEV)/bin/pytest $(ARGS)

develop: $(DEV)/bin/maturin
	$(IN_DEV) maturin develop --extras dev

release: $(RELEASE)/bin/maturin
	rm -rf dist
	$(RELEASE)/bin/maturin build --release --interpreter $(RELEASE)/bin/python --out dist
	$(RELEASE)/bin/pip install --quiet --force-reinstall --no-deps dist/*.whl
	$(RELEASE)/bin/pip install --quiet numpy

# For some workloads: make bench ARGS="matmul -k 1024"
bench: release $(filter .venv-peers/%,$(PEERS))
	$(RELEASE)/bin/python benches/compare.py --peers $(PEERS) $(ARGS)

bench-kernels:
	cargo bench --package rtensor-core --bench kernels -- $(ARGS)

lint: develop
	cargo fmt --all --check
	$(IN_DEV) cargo clippy --workspace --all-targets -- -D warnings
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/ruff check .
	$(DEV)/bin/mypy
	$(DEV)/bin/python scripts/generate_api.py --check

format: develop
	cargo fmt --all
	$(DEV)/bin/ruff format .

generate: develop
	$(DEV)/bin/python scripts/generate_api.py

$(DEV)/bin/maturin $(RELEASE)/bin/maturin: %/bin/maturin:
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet maturin

.venv-peers/bin/python:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet torch numpy || { rm -rf .venv-peers; false; }

PYTHON ?= python3
BIN := .venv/bin

.PHONY: build demo test lint benchmark clean

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

build: .venv/installed
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: build
	$(BIN)/tailtwin compare compose-post --vary load.rate=50%,85% \
		--vary policies.concurrency=unlimited,nightcore,gradient --vary policies.ordering=fifo,oldest-request

test: build
	$(BIN)/pytest -q

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $$(git ls-files '*.pyx' '*.pxd')
	$(BIN)/python .ci/stubs.py
	$(BIN)/mypy

benchmark: build
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[benchmarks]'
	$(BIN)/python benchmarks/simulator.py

clean:
	rm -rf .venv build *.egg-info api/_built.json */*.so

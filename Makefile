PYTHON ?= python3
BIN := .venv/bin
# Without isolation, installing and building share their compiled files.
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --no-build-isolation

.PHONY: build demo test lint benchmark clean

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) 'setuptools>=77' 'Cython>=3.3' 'numpy>=2.0'
	$(INSTALL) --editable '.[dev]'
	touch $@

build: .venv/installed
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: build
	$(BIN)/python examples/whole_loop.py

test: build
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $$(git ls-files '*.pyx' '*.pxd')
	$(BIN)/mypy

benchmark: build
	$(INSTALL) --editable '.[benchmarks]'
	$(BIN)/python benchmarks/simulator.py
	$(BIN)/python benchmarks/exploring.py

clean:
	rm -rf .venv build *.egg-info api/_built.json */*.so

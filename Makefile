PYTHON ?= python3
BIN := .venv/bin
# Without isolation, installing and building share their compiled files.
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --no-build-isolation
SANITIZED ?= build/sanitized
TESTS ?= -n 2 --dist loadfile
# Reports go to files, since a worker that dies is replaced and its test may pass.
UNDER_SANITIZER = PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:log_path=$$PWD/report \
	LD_PRELOAD="$$(cc -print-file-name=libasan.so) $$(cc -print-file-name=libstdc++.so)"

.PHONY: build demo test sanitize lint benchmark clean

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

# In a copy, so that the checkout keeps its own build. A sandbox cannot load the sanitizer, which also adds memory.
sanitize:
	mkdir -p $(SANITIZED)
	git ls-files | tar -c -T - | tar -x -C $(SANITIZED)
	TAILTWIN_CHECKED=1 CFLAGS="-fsanitize=address -fno-omit-frame-pointer" $(MAKE) -C $(SANITIZED) build
	cd $(SANITIZED) && rm -f report.* && $(UNDER_SANITIZER) $(BIN)/pytest -q -k "not sandbox and not bounded_memory" $(TESTS); \
		status=$$?; grep -s -h -A 30 ERROR report.* && exit 1; exit $$status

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

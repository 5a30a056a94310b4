# Each target sets up what it needs in .venv. To choose the interpreter: make test PYTHON=/path/to/python
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-slow test-lowest lint bench calibrate notebooks dev clean

demo: .venv/has-core
	$(BIN)/bayes-linear demo

test: dev
	$(BIN)/$(PYTEST) -m "not slow"

test-slow: dev
	$(BIN)/$(PYTEST) -m slow

test-lowest: dev
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/lowest --resolution lowest-direct --editable ".[dev]"
	.venv/lowest/bin/$(PYTEST) -m "not slow"

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python -m benchmarks.run $(PARTS)

calibrate: dev
	$(BIN)/python -m benchmarks.calibration
	$(BIN)/python -m benchmarks.population
	$(BIN)/python -m benchmarks.coverage
	$(BIN)/python -m benchmarks.alarms

notebooks: dev
	PATH="$(CURDIR)/$(BIN):$$PATH" python notebooks/refresh.py

dev: .venv/has-dev

clean:
	rm -rf .venv build dist .pytest_cache .mypy_cache .ruff_cache .import_linter_cache

.venv/pyvenv.cfg:
	@python=$$(PYTHON="$(PYTHON)" sh .ci/find-python) && echo "Making .venv with $$python" && "$$python" -m venv .venv

.venv/has-%: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	@echo "Installing the $* packages; the first time takes a few minutes."
	$(INSTALL) ".$(if $(filter core,$*),,[$*])"
	$(BIN)/python -m compileall -q bayes_linear
	@touch $@ .venv/has-core

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --use-pep517 --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint benchmark

demo: .venv/product
	@$(BIN)/mailfilter demo

test: .venv/tools
	$(BIN)/pytest -n 4 --dist worksteal -m 'not slow'

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/tools
	$(BIN)/python -m benchmarks.speed $(CORPUS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Python 3.11 or later is needed; try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

.venv/tools: .venv/product
	$(INSTALL) -e '.[test,lint]'
	@touch $@

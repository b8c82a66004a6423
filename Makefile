PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-newest test-lowest lint bench

# Fit, save and predict on the bundled penguins table.
demo: $(VENV)/.core
	mkdir -p demo
	$(BIN)/leastwise fit src/leastwise/data/penguins.csv body_mass_g --save demo/penguins.json --report demo/penguins.html
	$(BIN)/leastwise predict demo/penguins.json src/leastwise/data/penguins.csv --keep species -o demo/predictions.csv
	@head -n 4 demo/predictions.csv

test: $(VENV)/.test
	$(BIN)/pytest -n auto --dist loadgroup

test-newest test-lowest: test-%: $(VENV)/.versions
	PATH="$(abspath $(BIN)):$$PATH" .ci/versions $*

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench NAME=tall-lasso
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(NAME)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[$*]"
	touch $@

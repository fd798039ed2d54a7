PYTHON ?= python3
BIN := .venv/bin

# The tests start hundreds of processes, each of which would otherwise compile Bombyx anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs bench

demo: .venv/installed
	$(BIN)/bombyx demo

test: .venv/installed-dev
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/mypy --strict --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python docs/make_reference.py
	$(BIN)/mkdocs build --strict

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint wheel

demo: .venv/train.installed
	$(BIN)/upright demo

test: .venv/test.installed
	$(BIN)/python -m pytest -n 2 --dist loadfile

# The folders become one package only when they are built, so types and imports are checked on the wheel.
lint: wheel
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/unpacked
	$(BIN)/python -m zipfile --extract dist/*.whl build/unpacked
	cd build/unpacked && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache
	cd build/unpacked && ../../$(BIN)/lint-imports --no-cache ../../pyproject.toml

wheel: .venv/test.installed .venv/lint.installed
	rm -rf dist
	$(BIN)/python -m build --quiet
	$(BIN)/python .ci/check_wheel.py dist/*.whl

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# The source folders become the one package `upright` only when they are installed. A strict editable install builds
# that package in build/, from a link to each source file, where mypy, import-linter and editors can read it.
EDITABLE := --config-settings editable_mode=strict --editable
SOURCE_FOLDERS := $(dir $(wildcard */__init__.py))
LIST_SOURCES := find $(SOURCE_FOLDERS) -type f ! -name '.*' ! -path '*/__pycache__/*' | sort
LINKED_SOURCES := build/linked-sources.txt

.PHONY: demo test lint wheel develop links
.NOTPARALLEL:

demo: .venv/train.installed links
	$(BIN)/upright demo

test: .venv/test.installed links
	$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: develop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(MAKE) --no-print-directory wheel

wheel: .venv/lint.installed
	rm -rf dist
	$(BIN)/python -m build --quiet
	$(BIN)/python .ci/check_wheel.py dist/*.whl

develop: .venv/test.installed .venv/lint.installed links

# An edit takes effect through its link. Only a file that was added, moved or deleted needs new links.
links: .venv/setuptools.ready
	@if ! $(LIST_SOURCES) | cmp -s - $(LINKED_SOURCES); then \
	    echo "Linking the source files into build/"; \
	    $(INSTALL) --no-deps --no-build-isolation $(EDITABLE) . && $(LIST_SOURCES) > $(LINKED_SOURCES); \
	fi

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) $(EDITABLE) ".[$*]"
	$(LIST_SOURCES) > $(LINKED_SOURCES)
	touch $@

# With setuptools in .venv, new links need no network.
.venv/setuptools.ready: constraints.txt | $(BIN)/python
	$(INSTALL) setuptools
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

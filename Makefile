# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
# A command to run the tests under, such as a sandbox with no network.
WRAP ?=

.PHONY: install demo test lint test-embedders

install: .venv/installed

demo: .venv/installed
	.venv/bin/scaleda demo

test: .venv/installed
	$(WRAP) .venv/bin/pytest

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

test-embedders: .venv-embedders/installed
	.venv-embedders/bin/python -m tests.fetch_embedders
	$(WRAP) .venv-embedders/bin/pytest tests/models/test_embedders.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --compile -c constraints.txt torch==2.13.0 -e ".[dev]"
	touch $@

# timm needs torchvision, whose wheels on PyPI do not import beside a CPU-only PyTorch.
.venv-embedders/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-embedders
	.venv-embedders/bin/pip install --quiet --compile -c constraints.txt \
		torch==2.14.1 torchvision==0.29.1 pytest -e ".[images,sentences]"
	touch $@

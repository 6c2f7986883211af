# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
# A command to run the tests under, such as a sandbox with no network.
WRAP ?=
PIP = pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
# Without bytecode, each of Ray's processes takes six times as long to start.
unexport PYTHONDONTWRITEBYTECODE

# The tests' batches are tiny, so further threads would only spin.
test-%: export OMP_NUM_THREADS = 1

.PHONY: install demo docs gpu test test-core test-services test-ray lint test-embedders

install: .venv/compiled

demo: .venv/compiled
	@.venv/bin/scaleda demo

docs: .venv/installed
	.venv/bin/python -m docs.commands_page
	.venv/bin/python -m docs.settings_page

# With the Python that is active, which must have a PyTorch for CUDA. It needs no engine.
gpu:
	$(PYTHON) -m pytest -k "cuda or nccl" tests/ops tests/test_gpu.py tests/encoders/test_on_gpu.py
	$(PYTHON) -m benchmarks.gpu

# Ray's tests take longest, and mostly wait for processes to start. With --jobs 2, the other
# parts run beside them at a low priority, and fill those gaps.
test: test-ray test-services test-core

test-ray: .venv/installed
	$(WRAP) .venv/bin/pytest -m ray

test-core: .venv/installed .venv-score/installed
	$(WRAP) nice .venv/bin/pytest -m "not engines"

test-services: .venv/installed
	$(WRAP) nice .venv/bin/pytest -m "engines and not ray"

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

test-embedders: .venv-embedders/installed .venv/installed
	.venv-embedders/bin/python -m tests.fetch_embedders
	$(WRAP) .venv-embedders/bin/python -m pytest tests/encoders

.venv/installed: pyproject.toml constraints.txt
	@echo "Installing scaleda into .venv, which takes a few minutes."
	@$(PYTHON) -m venv .venv
	@.venv/bin/$(PIP) torch==2.13.0 -e ".[dev]"
	@touch $@

# Some packages ship files that do not compile and are never imported.
.venv/compiled: .venv/installed
	@.venv/bin/python -W ignore -m compileall -qq -j0 .venv/lib scaleda || true
	@touch $@

# The light install of the manual, in which tests/test_light_install.py scores.
.venv-score/installed: pyproject.toml constraints.txt requirements-score.txt requirements-serve.txt
	$(PYTHON) -m venv .venv-score
	.venv-score/bin/$(PIP) -r requirements-serve.txt
	.venv-score/bin/$(PIP) --no-deps -e .
	touch $@

# timm needs torchvision, whose wheels on PyPI do not import beside a CPU-only PyTorch.
# Whatever else this environment needs, it finds in the main one.
.venv-embedders/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-embedders
	.venv-embedders/bin/$(PIP) torch==2.14.1 torchvision==0.29.1 timm sentence-transformers onnx onnxruntime onnxscript
	site=$$(echo .venv-embedders/lib/*/site-packages); \
	  echo "$(CURDIR)/.venv/$${site#*/}" > "$$site/main.pth"
	touch $@

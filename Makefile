PYTHON ?= python$(shell cat .python-version)
ARGS ?= pong --score 14.6 --steps 10M
TORCH := torch==2.16.0
BIN := .venv/bin

.PHONY: train test setup benchmark gpu peers

train: setup
	$(BIN)/qfleet train $(ARGS)

# Threads that spin as they wait would starve the other worker's tests.
test: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist worksteal

benchmark: .venv/benchmark-installed peers
	$(BIN)/python -m benchmarks.wide

gpu: .venv/dev-installed
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks.gpu

setup: .venv/installed
peers: .venv-peers/installed

.venv/installed: pyproject.toml | .venv/torch-installed
	$(BIN)/pip install --quiet --editable '.[onnx,play,plot]'
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv/benchmark-installed: .venv/dev-installed
	$(BIN)/pip install --quiet 'gymnasium[box2d]'
	touch $@

.venv-peers/installed: benchmarks/peers/requirements.txt | .venv-peers/torch-installed
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@

# PyPI's PyTorch for Linux brings gigabytes of CUDA. With no NVIDIA GPU, take the CPU build.
%/torch-installed:
	@command -v $(PYTHON) >/dev/null || { echo "There is no $(PYTHON). Install it, or name it: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv $*
	@echo "Installing PyTorch and the rest into $*. This takes a few minutes, once."
	@if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
		$*/bin/pip install --quiet --no-deps --retries 1 --index-url https://download.pytorch.org/whl/cpu $(TORCH)+cpu || \
		echo "No CPU build of PyTorch is to be had, so this takes the package index's."; \
	fi
	$*/bin/pip install --quiet $(TORCH)
	touch $@

# `make run` audits a first model, and `make test` runs every check. Both build .venv if they need to.
PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0
# On Linux, torch's usual build brings several GB of CUDA libraries.
CPU_TORCH_INDEX := https://download.pytorch.org/whl/cpu
NEEDS_CPU_BUILD := $(shell [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1 && echo yes)

.PHONY: run test lint wheel lowest

run: .venv/installed
	$(BIN)/python train.py $(ARGS)

test: lint wheel
	$(BIN)/pytest -n auto $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/installed-dev
	.ci/check-wheel

# Not a part of `make test`: it downloads a second torch.
lowest:
	.ci/check-lowest

# Into any environment: `make DIR/has-torch`. A CPU build that pip already knows of comes first.
%/has-torch:
	$(PYTHON) -m venv $*
ifdef NEEDS_CPU_BUILD
	$*/bin/pip install -q "$(TORCH)+cpu" 2>/dev/null || $*/bin/pip install -q $(TORCH) --index-url $(CPU_TORCH_INDEX)
else
	$*/bin/pip install -q $(TORCH)
endif
	touch $@

.venv/installed: pyproject.toml .venv/has-torch
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml .venv/has-torch
	$(BIN)/pip install -q -e ".[chronos,dev,wandb]"
	touch $@ .venv/installed

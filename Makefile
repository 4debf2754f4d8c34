# `make run` audits a first model, and `make test` runs every check. Both build .venv if they need to.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
ENV := .venv
# uv compiles no bytecode, so Python must keep its own: else every import of torch takes half a minute.
unexport PYTHONDONTWRITEBYTECODE
# uv keeps one copy of torch for every environment.
INSTALL := $(BIN)/uv pip install -q --system-certs --python $(ENV)

.PHONY: run test gpu leaderboard lint wheel lowest torch

run: .venv/installed
	$(BIN)/python train.py $(or $(ARGS),dataset=pricing)

test: lint wheel
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

# The tests use a GPU wherever torch finds one.
gpu: .venv/installed-dev
	$(BIN)/python -c "import cfbench; cfbench.Training(accelerator='gpu')"
	$(BIN)/pytest -n 8 tests/devices tests/models
	$(BIN)/python -m benchmarks.gpu

# The leaderboard of docs/bench.md. It resumes, and the last line merges the runs.
BENCH := $(BIN)/python -m cfbench bench -m --config-dir examples/conf report=false out=outputs/bench
leaderboard: .venv/installed-dev
	$(BENCH) model=anchored,var,ssm,ridge,lightgbm,deepar,seasonal_naive seed=0,1
	$(BENCH) model=anchored correct=true seed=0,1
	$(BENCH) model=wavenet,transformer
	$(BENCH) model=lightgbm correct=true
	$(BENCH) model=chronos2,timesfm checks=false
	$(BENCH) model=nhits,gluonts_deepar,deepar_published,wavenet_published,transformer_published replicas=1 trainer.max_steps=1000
	$(BIN)/cfbench report runs=outputs/bench formats=[png]

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/installed-dev
	.ci/check-wheel

lowest: .venv/has-torch
	.ci/check-lowest

.venv/has-torch: .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install -q uv
	$(MAKE) -s torch
	touch $@

# Without a GPU, torch's own index has a build that spares several GB of CUDA libraries.
torch:
	UV_HTTP_RETRIES=0 $(INSTALL) --torch-backend auto torch 2>/dev/null || $(INSTALL) torch

.venv/installed: pyproject.toml .venv/has-torch
	$(INSTALL) -e .
	touch $@

.venv/installed-dev: pyproject.toml .venv/has-torch
	$(INSTALL) -e ".[chronos,dev,lightgbm,timesfm,wandb]"
	touch $@ .venv/installed

"""What `torch.compile` gains on one replica's training step, and what compiling costs from an empty cache.

python -m benchmarks.compiled [MODEL ...]
"""

from __future__ import annotations

import os
import sys
import tempfile

import torch

from benchmarks import datasets
from benchmarks.measure import seconds, show
from cfbench import pool
from cfbench.models.neural.training.loaders import window_uniforms

BATCH, TIMED_STEPS = 32, 100


def timed(name: str) -> dict[str, object]:
    dataset = datasets.load("m4_hourly")
    recipe = datasets.built("model", f"model={name}").recipe(dataset.train, dataset.horizon)
    sampler = recipe.sampler(0, dataset.train.length, torch.device("cpu"), training=True)
    examples, model = sampler(window_uniforms(BATCH, "compiled"), None), recipe.model(0, 0)

    def of_steps(forward: torch.nn.Module, count: int) -> float:
        return seconds(lambda: [forward(examples).backward() for _ in range(count)])

    compiled = torch.compile(model)
    compiling = of_steps(compiled, 1)
    plain, fused = (1000 * of_steps(one, TIMED_STEPS) / TIMED_STEPS for one in (model, compiled))
    return {
        "model": name,
        "ms a step": plain,
        "compiled": fused,
        "s saved in a training": (plain - fused) * recipe.steps(BATCH) / 1000,
        "s to compile": compiling,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache, pool.workers():
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        show([timed(name) for name in sys.argv[1:] or ("deepar", "wavenet", "transformer")])

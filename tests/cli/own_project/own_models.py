"""What a user might keep in their working directory."""

import json
import os
import signal
import time
from pathlib import Path

from torch import nn

import cfbench

SHOWN = ("CUDA_VISIBLE_DEVICES", "SUBMITIT_LOCAL_TIMEOUT_S")


class Network(cfbench.StepNetwork):
    def __init__(self, sizes):
        super().__init__()
        self.layer = nn.Linear(sizes.width, sizes.outputs)

    def forward(self, inputs):
        return self.layer(inputs)


class Troubled(cfbench.SeasonalNaive):
    """A file such as `crash-1` in the working directory brings that trouble on the job with seed 1."""

    def fit(self, train, plan):
        Path("environment.json").write_text(json.dumps({name: os.environ.get(name) for name in SHOWN}))
        if Path(f"crash-{plan.seed}").exists():
            raise ZeroDivisionError("a bug of the user's")
        if Path(f"kill-{plan.seed}").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        while Path(f"hang-{plan.seed}").exists():
            Path(f"hanging-{plan.seed}").touch()
            time.sleep(0.05)
        return super().fit(train, plan)

"""`signal_at.py SIGNAL STAGE ARGUMENTS...`: cfbench train, with a signal in the midst of a stage."""

import gc
import os
import pkgutil
import signal
import sys
from unittest.mock import patch

from cfbench.cli.main import main

gc.disable()  # Lightning then imports a second sooner
replica, module, checkpointing = (
    pkgutil.resolve_name(f"cfbench.models.neural.{name}")
    for name in ("replica", "training.module", "training.checkpointing")
)
name, stage, *arguments = sys.argv[1:]
# What is called, and whether this call is the moment.
owner, function, due = {
    "training": (module.ForecastModule, "forward", lambda _, batch: batch.number == 7),
    "sampling": (replica, "sample_levels", lambda *_: True),
    "writing": (os, "replace", lambda source, target: str(target).endswith("forecasts.parquet")),
}[stage]
original, pending = getattr(owner, function), [getattr(signal, name)]


def signalling(*given):
    if pending and due(*given):
        os.kill(os.getpid(), pending.pop())
    return original(*given)


with patch.object(owner, function, signalling), patch.object(checkpointing, "CHECKPOINT_SECONDS", 0):
    sys.exit(main(["train", *arguments]))

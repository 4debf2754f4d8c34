"""Lightning as a part of another program: it neither takes over the signals nor prints tips."""

from __future__ import annotations

import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lightning.pytorch as lightning


class PlainSignals(lightning.Callback):
    """Ctrl-C and SIGTERM do during training what they do before and after it."""

    def __init__(self) -> None:
        self.handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def on_train_start(self, _trainer: lightning.Trainer, _module: lightning.LightningModule) -> None:
        # Lightning's SIGTERM would end the job with status 0, and before Slurm's launcher can requeue it.
        self._restore_handlers()

    def on_exception(self, _trainer: lightning.Trainer, _module: Any, exception: BaseException) -> None:
        # Lightning would turn Ctrl-C into exit status 1 and go on ignoring the key.
        if isinstance(exception, KeyboardInterrupt):
            self._restore_handlers()
            raise exception

    def _restore_handlers(self) -> None:
        for number, handler in self.handlers.items():
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(number, handler)


@contextmanager
def lightning_hushed() -> Iterator[None]:
    """Its tips and warnings are mostly about settings that cfbench chooses."""
    log = logging.getLogger("lightning.pytorch")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        log.setLevel(level)

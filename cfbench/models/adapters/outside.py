"""What every outside forecaster needs: seeded calls, errors that name it, and its samples summarised."""

from __future__ import annotations

import random
import warnings
import zlib
from abc import abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.errors import CfbenchError, ModelError, some_of
from cfbench.models import summaries
from cfbench.models.adapters.seen import CUTOFF, TrainedUntil
from cfbench.models.interface import Forecast, Replica
from cfbench.randomness import Uniforms, key_to_seed

SAMPLES_PER_CHUNK = 500_000


@contextmanager
def outside_code(name: str, *key: int | str) -> Iterator[None]:
    """Inside, every global generator follows the key, torch has all threads, and an error names `name`."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    seed = key_to_seed(*key)
    try:
        with (
            torch.random.fork_rng(range(torch.cuda.device_count())),
            pool.all_threads(),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", module="gluonts")  # about its own code, and for every batch
            torch.manual_seed(seed)
            np.random.seed(seed % 2**32)
            random.seed(seed)
            yield
    except CfbenchError:
        raise
    except Exception as error:
        raise ModelError(f"{name} raised {type(error).__name__}: {error}") from error
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


class Outside(Replica):
    """A forecaster that draws its own random numbers.

    Giving all calls one seed would not share them: a rejection sampler, such as torch's Student-t, falls out
    of step. So the global generators are keyed by the replica and by what it is shown. Equal questions then
    get equal answers, and all other calls are independent.
    """

    called_as: str | None = None  # how a function was understood, for its error messages
    trained_until: TrainedUntil = CUTOFF

    def __init__(self, name: str, index: int, covariates: Collection[str] = ()) -> None:
        self.name, self.index, self.covariates = name, index, covariates

    @abstractmethod
    def ask(self, query: Query, samples: int) -> Forecast:
        """Call the forecaster, on copies of the query's data."""

    def forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        shown = {name: c for name, c in query.history.covariates.items() if name in self.covariates}
        future = {name: values for name, values in query.future.items() if name in shown}
        query = replace(query, history=replace(query.history, covariates=shown), future=future)
        checksum = 0
        for tensor in (query.history.values, *(c.values for c in shown.values()), *future.values()):
            checksum = zlib.crc32(tensor.nan_to_num().contiguous().numpy().data, checksum)
        name = f"{self.name}, called as {self.called_as}," if self.called_as else self.name
        with outside_code(name, uniforms.seed, self.index, checksum):
            return self.ask(query, uniforms.samples)


def unused_note(name: str, covariates: Collection[str], remedy: str = "") -> tuple[str, ...]:
    return (f"{name} does not use the covariates {some_of(list(covariates))}.{remedy}",) if covariates else ()


def summarised(samples: np.ndarray) -> Forecast:
    """From [series, samples, horizon]. One sample is a point forecast."""
    series, count, horizon = samples.shape

    def summarise(rows: slice) -> Forecast:
        paths = torch.from_numpy(np.array(samples[rows].swapaxes(1, 2), np.float64, order="C"))
        if count == 1:
            return Forecast(paths[..., 0], None)
        return Forecast(paths.mean(-1), summaries.sample_quantiles(paths), paths.var(-1) / count)

    return summaries.joined(pool.run(summarise, pool.chunks(series, SAMPLES_PER_CHUNK // (count * horizon))))

"""What every external forecaster needs: seeded calls, errors that name it, and its samples summarised."""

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
from cfbench.models.interface import LEVELS, Forecast, Replica
from cfbench.randomness import Uniforms, key_to_seed

SAMPLES_PER_CHUNK = 250_000
NOISE_BATCHES = 5


@contextmanager
def external_code(name: str, *key: int | str) -> Iterator[None]:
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


class ExternalReplica(Replica):
    """A forecaster that draws its own random numbers.

    Giving all calls one seed would not share them: a rejection sampler, such as torch's Student-t, falls out
    of step. So the global generators are keyed by the replica and by what it is shown. Equal questions then
    get equal answers, and all other calls are independent.
    """

    called_as: str | None = None  # how a function was understood, for its error messages
    is_external = serves_any_series = True

    def __init__(self, name: str, index: int, covariates: Collection[str] = ()) -> None:
        self.name, self.index, self.covariates = name, index, covariates
        self.reads_covariates = bool(covariates)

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
        with external_code(name, uniforms.seed, self.index, 0 if uniforms.paired else checksum):
            return self.ask(query, uniforms.samples)


def unused_note(name: str, covariates: Collection[str], remedy: str = "") -> tuple[str, ...]:
    return (f"{name} does not use the covariates {some_of(list(covariates))}.{remedy}",) if covariates else ()


def summarised(samples: np.ndarray) -> Forecast:
    """From [series, samples, horizon]. One sample is a point forecast.

    The third field is the mean's noise [series, horizon, NOISE_BATCHES]: how far each batch of samples lies
    from the mean, scaled so that the squares sum to an estimate of the mean's variance. The same holds for
    a difference of two forecasts, whether or not they shared their random numbers.
    """
    series, count, horizon = samples.shape
    if count == 1:
        return Forecast(torch.from_numpy(np.array(samples[:, 0], np.float64)), None)
    # Dealt out in turn, so that a fixed grid of quantiles, or mirrored halves, show next to no noise.
    member = (torch.arange(count)[:, None] % NOISE_BATCHES == torch.arange(NOISE_BATCHES)).double()
    sizes, batches = member.sum(0), min(count, NOISE_BATCHES)
    to_noise = (member / sizes.clamp(min=1) - 1 / count) * (sizes / count / (batches - 1)).sqrt()
    mean = torch.empty(series, horizon, dtype=torch.float64)
    quantiles = mean.new_empty(series, horizon, len(LEVELS))
    noise = torch.empty(series, horizon, NOISE_BATCHES)

    def summarise(rows: slice) -> None:
        kind = np.float32 if samples.dtype == np.float32 else np.float64
        paths = torch.from_numpy(np.array(samples[rows].swapaxes(1, 2), kind, order="C"))
        quantiles[rows] = summaries.nearest_rank_quantiles(paths)
        paths = paths.double()
        mean[rows], noise[rows] = paths.mean(-1), paths @ to_noise

    pool.run(summarise, pool.chunks(series, SAMPLES_PER_CHUNK // (count * horizon)))
    return Forecast(mean, quantiles, noise)

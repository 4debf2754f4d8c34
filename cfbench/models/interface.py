"""The one interface between forecasters and the audit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from cfbench.data.edits import Query
from cfbench.data.limits import MAX_REPLICAS
from cfbench.data.panel import Covariate, Panel
from cfbench.errors import InputError, require_count
from cfbench.models.training import Training
from cfbench.randomness import Uniforms
from cfbench.specs import Described

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
LOW, MEDIAN, HIGH = 0, 4, 8  # positions in LEVELS

State = dict[str, Any]  # tensors and plain values only: it is read with `weights_only=True`


class Forecast(NamedTuple):
    """Summaries in float64 on the CPU. The mean or the quantiles may be absent, not both."""

    mean: Tensor | None  # [series, horizon]
    quantiles: Tensor | None  # [series, horizon, LEVELS]
    # [series, horizon, batches], where the samples ignored the shared uniforms: see `outside.summarised`
    mean_noise: Tensor | None = None

    @property
    def point(self) -> Tensor:
        """The mean, or the median where there is no mean."""
        return self.median if self.mean is None else self.mean

    @property
    def median(self) -> Tensor:
        """The median, or the mean where there are no quantiles."""
        return self.point if self.quantiles is None else self.quantiles[..., MEDIAN]

    def not_below_zero(self) -> Forecast:
        return self._replace(
            mean=None if self.mean is None else self.mean.clamp(min=0),
            quantiles=None if self.quantiles is None else self.quantiles.clamp(min=0),
        )


class CheckpointStore(Protocol):
    """Where a training keeps what must outlive its process. A run folder is one."""

    @property
    def path(self) -> Path | None:
        """Where Lightning's loggers and callbacks may write."""

    def loggers(self) -> list[Any]:
        """Lightning's, for a job that is being logged."""

    def latest_checkpoint(self) -> State | None: ...

    def save_checkpoint(self, checkpoint: State) -> None: ...

    def record_losses(self, losses: Tensor) -> None:
        """The whole curve [steps, replicas], once training ends."""


@dataclass(frozen=True)
class FitSettings:
    """What a fit is for."""

    horizon: int
    replicas: int = 2
    seed: int = 0
    training: Training = field(default_factory=Training)
    checkpoints: CheckpointStore | None = None
    instruments: Mapping[str, Covariate] = field(default_factory=dict)  # in training; for `Corrected` alone

    def __post_init__(self) -> None:
        require_count("replicas", self.replicas, most=MAX_REPLICAS)
        require_count("seed", self.seed, least=0)


class Replica(ABC):
    """One fitted forecaster. It never learns which condition it is in."""

    reads_covariates = True
    serves_any_series = False  # whether it holds nothing by row, so that a query may have other series
    corrects: tuple[str, ...] = ()  # the columns whose effect is the measured one
    is_external = False  # whether it calls a model from outside cfbench
    trained_until: Any = "cutoff"  # the last date that it may have seen: see `external.leakage`
    takes_forced_values = False  # whether it honours `Query.forced`
    forced_values_note: str | None = None  # what to tell a user who forces some
    refits = 0  # the most that its `jackknife` gives
    interval_note: str | None = None  # what its `jackknife` leaves out
    notes: tuple[str, ...] = ()  # what the user should know about this fit, such as unused covariates
    chosen: Mapping[str, Any] = MappingProxyType({})  # for a run's config: see `with_choices`

    @abstractmethod
    def forecast(self, query: Query, uniforms: Uniforms) -> Forecast:
        """Forecast every series of the query, drawing any randomness from `uniforms`."""

    def observing(self, history: Panel, shared: dict[Any, Any]) -> Replica:
        """Itself for one origin: see `Ensemble.observing`. Its fellow replicas get the same `shared`."""
        return self

    def jackknife(self, train: Panel) -> list[Replica]:
        """Refits that each leave out a group of dates, as in `models.jackknife`; none if it has no such."""
        return []

    def state(self) -> State | None:
        """What `Forecaster.restore` needs; None for an external model that cannot be saved safely."""
        return None


def with_choices(replicas: Iterable[Replica], **chosen: Mapping[str, Any]) -> list[Replica]:
    """The replicas of one fit, told what it chose for each group of settings."""
    listed = list(replicas)
    for replica in listed:
        replica.chosen = chosen
    return listed


class Forecaster(Described, ABC):
    """A kind of model. Its constructor only checks and stores settings."""

    # How replicas come to differ. Disagreement is compared only between models of one source.
    replicas_differ_by = "training seed"
    links_series = False  # whether one series can drive another
    clip_norm = 1.0  # of a gradient, where it takes gradient steps and `Training` names none
    is_described = True  # False where it holds a user's object, which a config only names

    def replica_count(self, asked: int | None, refit: bool = False) -> int | None:
        """How many replicas a job gets. A forecaster that comes with its own refuses any other number."""
        return asked

    def described(self) -> Any:
        """What a run's config describes, and builds the model from again."""
        return self

    @abstractmethod
    def fit(self, train: Panel, settings: FitSettings) -> list[Replica]:
        """`settings.replicas` replicas, or just one where nothing could make them differ."""

    def extended(self, replicas: Sequence[Replica], panel: Panel, settings: FitSettings) -> list[Replica]:
        """Replicas like these for another panel. A model with an equation for each series has to fit them."""
        return self.fit(panel, settings)

    def restore(self, state: State, training: Training) -> Replica:
        """The replica whose `state()` this is."""
        raise InputError(f"{type(self).__name__} cannot be reloaded from a run folder.")

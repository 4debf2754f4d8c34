"""What a user asks `discover` for, checked against the data before any long work."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.data.limits import MAX_REPLICAS
from cfbench.data.panel import Panel
from cfbench.discovery.constraints import graph_space
from cfbench.errors import InputError, require_choice, require_count, some_of
from cfbench.models.ssm import settings
from cfbench.models.ssm.differences import differences
from cfbench.models.ssm.settings import Dynamics, GraphSpace
from cfbench.preprocessing.target import TargetTransform

RESTART = 200  # see `Dynamics`
_ROWS_A_LAG = 40


def usual_space(rows: int, variables: int) -> GraphSpace:
    """The lags that are tried, unless the user says. Drift at many lags would fit anything, and slowly."""
    lags = min(settings.MAX_LAG, rows // _ROWS_A_LAG, settings.MAX_CANDIDATES // variables - 1)
    return GraphSpace(variables, max(lags, 1), drift_reach=2)


class DiscoveryData(NamedTuple):
    panel: Panel  # the chosen columns and period, in the data's own units
    dates: pd.Index
    transform: TargetTransform
    differenced: Tensor  # [variables] bool
    levels: Tensor  # [time, variables] in logarithms where those are taken, with NaN in gaps
    space: GraphSpace
    response_times: list[int]
    notes: list[str]


@dataclass(frozen=True)
class DiscoverySettings:
    """`cfbench.discover` explains each field."""

    columns: Any = ()
    start: Any = None
    end: Any = None
    lags: int | None = None
    transform: str | Mapping[str, str] = "none"
    required: Any = ()
    forbidden: Any = ()
    estimator: str = "kalman"
    iterations: int = 1000
    order: int = 1
    volatility_order: int = 1
    noise: str = "mixture"
    responses_at: Any = ()
    horizon: int = 12
    replicas: int = 40
    seed: int = 0

    def __post_init__(self) -> None:
        for key in ("columns", "required", "forbidden", "responses_at"):
            given = getattr(self, key)
            several = pd.api.types.is_list_like(given)
            object.__setattr__(self, key, list(given) if several else [] if given is None else [given])
        if self.lags is not None:
            require_count("lags", self.lags, least=0, most=settings.MAX_LAG)
        for name in self.transform.values() if isinstance(self.transform, Mapping) else [self.transform]:
            require_choice("transform", name, settings.TRANSFORMS)
        require_choice("estimator", self.estimator, ("kalman", "saem"))
        require_count("iterations", self.iterations, least=4, most=100_000)
        require_count("The number of dates in responses_at", len(self.responses_at), least=0, most=12)
        require_count("horizon", self.horizon, most=settings.MAX_RESPONSE_STEPS)
        require_count("replicas", self.replicas, most=MAX_REPLICAS)
        require_count("seed", self.seed, least=0)
        self.dynamics  # noqa: B018  its constructor checks the rest

    @property
    def dynamics(self) -> Dynamics:
        return Dynamics(self.order, self.volatility_order, self.noise, RESTART)

    def prepare(self, panel: Panel) -> DiscoveryData:
        notes = [f"Left out the covariates {some_of(list(panel.covariates))}."] if panel.covariates else []
        panel = self._period(self._chosen(replace(panel, covariates={})))
        dates = panel.select(slice(1)).labels(torch.arange(-panel.length, 0))
        space = self._space(panel)
        transform, differenced = self._transforms(panel)
        levels = transform.training(panel).with_gaps().T
        least = settings.LEAST_ROWS + 2 * (1 if self.lags is None else self.lags)
        _require_informative(differences(levels, differenced), panel.ids, least)
        times = [_rows(dates, date, date, "responses_at").start for date in self.responses_at]
        usual = [panel.length // 10, panel.length // 2, panel.length - 1]
        return DiscoveryData(
            panel, dates, transform, differenced, levels, space, sorted(set(times or usual)), notes
        )

    def _space(self, panel: Panel) -> GraphSpace:
        saem, usual = self.estimator == "saem", usual_space(int(panel.observed.sum(1).min()), panel.series)
        if self.lags is not None or saem:
            usual = GraphSpace(panel.series, 1 if self.lags is None else self.lags)
        most = settings.MAX_SAEM_TERMS if saem else settings.MAX_CANDIDATES
        require_count(
            f"With estimator={self.estimator}, variables × (lags + 1)", len(usual.terms) - 1, most=most
        )
        reach = settings.MAX_LAG if self.lags is None and not saem else usual.lags
        given = graph_space(panel.ids, reach, self.required, self.forbidden)
        lags = max([usual.lags, *(lag for _, _, lag in given.required)])
        return replace(given, lags=lags, drift_reach=usual.drift_reach)

    def _chosen(self, panel: Panel) -> Panel:
        if self.columns:
            names = _known(self.columns, panel.ids, "columns")
            panel = panel.select(torch.tensor([row for row, name in enumerate(panel.ids) if name in names]))
        if panel.series < 2:
            raise InputError(f"A graph needs at least 2 variables, and there is only {panel.ids[0]!r}.")
        if panel.series > settings.MAX_VARIABLES:
            raise InputError(
                f"There are {panel.series:,} variables, above the limit of {settings.MAX_VARIABLES}. "
                "Choose some with columns=[...]."
            )
        if not panel.clock.shared:
            raise InputError("These series have no dates in common, so no graph can relate them.")
        return panel

    def _period(self, panel: Panel) -> Panel:
        """All series on the same ticks, from `start` to `end`."""
        firsts = panel.ends - panel.length
        first, stop = int((firsts + panel.first_observed()).min()), int(panel.ends.max())
        rows = _rows(panel.clock.labels(np.arange(first, stop)), self.start, self.end, "start and end")
        if rows.stop - rows.start > settings.MAX_ROWS:
            raise InputError(
                f"There are {rows.stop - rows.start:,} rows, above the limit of {settings.MAX_ROWS:,}. "
                "Choose a period with start= and end=."
            )
        columns = torch.arange(first + rows.start, first + rows.stop) - firsts[:, None]
        inside = (columns >= 0) & (columns < panel.length)
        values = panel.with_gaps().gather(1, columns.clamp(0, panel.length - 1)).where(inside, torch.nan)
        ends = torch.full_like(panel.ends, first + rows.stop)
        return Panel.of(panel.ids, values, panel.clock, ends, target=panel.target)

    def _transforms(self, panel: Panel) -> tuple[TargetTransform, Tensor]:
        given = (
            self.transform
            if isinstance(self.transform, Mapping)
            else dict.fromkeys(panel.ids, self.transform)
        )
        by_name = dict(zip(_known(list(given), panel.ids, "transform"), given.values(), strict=True))
        names = [by_name.get(name, "none") for name in panel.ids]
        for row, name in enumerate(names):
            if name.startswith("log") and (panel.values[row, panel.observed[row]] <= 0).any():
                raise InputError(f"{panel.ids[row]!r} has values of 0 or less, so it has no logarithm.")
        logged = torch.tensor([name.startswith("log") for name in names])
        floor = (panel.with_gaps().nan_to_num(torch.inf).amin(1) / 1000).where(logged, 0.0)
        return TargetTransform.unscaled(panel, floor), torch.tensor(
            [name.endswith("difference") for name in names]
        )


def _known(given: Sequence[object], names: Sequence[str], key: str) -> list[str]:
    if unknown := [str(name) for name in given if str(name) not in names]:
        raise InputError(f"{key} names {some_of(unknown)}, but the variables are {some_of(names, 12)}.")
    return [str(name) for name in given]


def _rows(dates: pd.Index, start: Any, end: Any, key: str) -> slice:
    """Both ends are included, and a year or a month stands for all of its steps."""
    dated = isinstance(dates, pd.DatetimeIndex)

    def bound(given: Any) -> Any:
        if given is not None and dated and not re.match(r"\d{4}(\D|$)", str(given)):
            raise ValueError
        return given if given is None else str(given) if dated else int(str(given))

    try:
        rows = dates.slice_indexer(bound(start), bound(end))
    except (ValueError, TypeError, KeyError, OverflowError):
        shown = some_of(list(dict.fromkeys(given for given in (start, end) if given is not None)))
        advice = "Write dates as in 2024, 2024Q1 or 2024-01-31." if dated else "The data has step numbers."
        raise InputError(f"Cannot read {key}: {shown}. {advice}") from None
    if rows.stop <= rows.start:
        raise InputError(f"No row matches {key}: the data runs from {dates[0]} to {dates[-1]}.")
    return slice(int(rows.start), int(rows.stop))


def _require_informative(values: Tensor, names: Sequence[str], least: int) -> None:
    counts = (~values.isnan()).sum(0)
    if counts.min() < least:
        name = names[int(counts.argmin())]
        raise InputError(
            f"Too few rows: {name!r} has {int(counts.min())} usable values, and {least} are needed."
        )
    spread = (values - values.nanmean(0)).square().nanmean(0).sqrt()
    if constant := [names[at] for at in (spread <= 1e-11 * values.abs().nanmean(0)).nonzero()[:, 0]]:
        raise InputError(
            f"Constant columns say nothing of causes: {some_of(constant)}. Leave them out with columns=."
        )
    scaled = (values - values.nanmean(0)) / spread
    copies = np.triu(pd.DataFrame(scaled.numpy()).corr(min_periods=least).abs() > 1 - 1e-9, 1)
    for first, second in np.argwhere(copies).tolist():
        raise InputError(
            f"{names[second]!r} duplicates {names[first]!r}, up to units. Leave one out with columns=."
        )

"""A small made-up dataset, and brief fits of one model to it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch

from cfbench import pool
from cfbench.data.clock import Clock
from cfbench.data.edits import Edit
from cfbench.data.panel import Covariate, Panel
from cfbench.data.task import Dataset
from cfbench.data.windows import hold_out
from cfbench.models.ensemble import Ensemble
from cfbench.models.interface import FitSettings, Forecast, Forecaster, Replica, Training
from cfbench.randomness import Uniforms, stream

SERIES, LENGTH, HORIZON, SAMPLES, STEPS = 5, 120, 10, 8, 12


def made_up_panel() -> Panel:
    """Daily series on several scales, with a late start, gaps, a price and a count of visits."""
    noise, price, visits = torch.randn(
        3, SERIES, LENGTH, generator=stream("conformance"), dtype=torch.float64
    )
    week = (2 * math.pi * torch.arange(LENGTH) / 7).sin()
    values = (20 + 3 * week + 0.3 * noise.cumsum(1) + noise - price) * 3.0 ** torch.arange(SERIES)[:, None]
    values[1, :30] = values[2, 50:53] = values[3, -HORIZON - 2] = torch.nan
    covariates = {"price": Covariate("known", 10 + price), "visits": Covariate("past", visits)}
    return Panel.of(
        [f"s{row}" for row in range(SERIES)], values, Clock.of_dates("2024-01-01", "D"), None, covariates
    )


@dataclass(frozen=True)
class Trial:
    model: Forecaster
    panel: Panel = field(default_factory=made_up_panel)
    seed: int = 0
    workers: int = 2

    @cached_property
    def dataset(self) -> Dataset:
        return hold_out("conformance", self.panel, HORIZON)

    @cached_property
    def replicas(self) -> list[Replica]:
        with pool.workers(self.workers):
            return self.model.fit(
                self.dataset.train, FitSettings(HORIZON, 2, self.seed, Training(max_steps=STEPS))
            )

    @cached_property
    def plain(self) -> list[Forecast]:
        return self.forecast()

    def forecast(
        self, edits: Sequence[Edit] = (), replicas: Sequence[Replica] | None = None
    ) -> list[Forecast]:
        query, uniforms = self.dataset.query(0), Uniforms.keyed(0, 0, self.panel.ids, SAMPLES)
        ensemble = Ensemble(replicas or self.replicas)
        count = len(ensemble.replicas)
        with pool.workers(self.workers):
            return ensemble.observing(query.history).forecast(
                [query.edited(edits)] * count, [uniforms] * count
            )

    def but(self, **changes: Any) -> Trial:
        """The same trial with other settings, fitted afresh."""
        return replace(self, **changes)

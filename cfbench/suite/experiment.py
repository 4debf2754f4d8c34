"""A real randomised experiment as a task: what follows one more injection?

Its answer is measured, by the check's regression on the instrument over the whole record. The lever then
moves by its path π, feedback included, and the target by θ. Their sampling errors largely cancel, since the
model is asked about the same π that θ followed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cfbench.data.edits import Edit, Query
from cfbench.data.task import Dataset, Oracle, Source, Truth
from cfbench.errors import InputError, require_count, require_number
from cfbench.evaluation.interventions import Intervention
from cfbench.measurement.controls import Controls
from cfbench.measurement.measured import Projection, measure
from cfbench.measurement.variables import Variable
from cfbench.randomness import stream


class Injection(Intervention):
    """Adds ± `path` [horizon] to the lever, with a random sign for each series."""

    def __init__(self, lever: str, path: Tensor) -> None:
        self.lever, self.path = lever, path

    def edits(self, query: Query, seed: int, window: int) -> list[Edit]:
        signs = (
            2 * torch.randint(2, (query.history.series, 1), generator=stream(seed, "injection", window)) - 1
        )
        return [Edit.of(self.lever, query.future[self.lever] + signs * self.path)]


@dataclass(frozen=True)
class ExperimentOracle(Oracle):
    """It answers only for its `injection`, whose effect is added to the values that followed."""

    values: Tensor  # [series, time]
    injection: Injection
    effect: Tensor  # [horizon]

    def truth(self, query: Query, edits: Sequence[Edit]) -> Truth:
        lever, path = self.injection.lever, self.injection.path
        doses = (query.edited(edits).future[lever] - query.future[lever]) @ path / (path @ path)
        outcome = self.values[:, query.history.length :][:, : query.horizon] + doses[:, None] * self.effect
        return Truth(outcome, 0 * outcome, outcome)


@dataclass(frozen=True)
class RealExperiment:
    """`record` has an instrument, of which `dose` is injected. Test windows follow `train` steps."""

    record: Source
    lever: str
    dose: float
    train: int
    windows: int

    def __post_init__(self) -> None:
        require_number("dose", self.dose, positive=True)
        require_count("train", self.train)
        require_count("windows", self.windows)

    def load(self, seed: int) -> Dataset:
        record = self.record.load(seed)
        steps = self.train + self.windows * record.horizon
        require_count("train + horizon × windows", steps, most=record.panel.length)
        path, effect = (self.dose * part for part in response_to_instrument(record, self.lever))
        return replace(
            record,
            panel=record.panel.until(steps),
            windows=self.windows,
            oracle=ExperimentOracle(record.panel.values, Injection(self.lever, path), effect),
            instruments={
                n: c.along_time(lambda values: values[:, :steps]) for n, c in record.instruments.items()
            },
        )


def response_to_instrument(record: Dataset, lever: str) -> tuple[Tensor, Tensor]:
    """π and θ [horizon] for one unit of the instrument, each in its column's own units."""
    panel, controls = record.panel, Controls(record.panel, record.horizon)
    if lever not in panel.covariates or len(record.instruments) != 1:
        raise InputError(f"{record.name} needs one instrument and the covariate {lever!r}.")
    ones = torch.ones(panel.series, 1, dtype=torch.float64)
    columns = {None: panel.with_gaps()} | {
        name: c.values for name, c in {**panel.covariates, **record.instruments}.items() if c.role != "static"
    }
    plain = {name: Variable(name or "y", name, raw, "plain", ones < 0, ones) for name, raw in columns.items()}
    past = [term for variable in plain.values() for term in controls.past(variable, 1)]
    instrument = plain[next(iter(record.instruments))]
    measured = measure(controls, Projection(instrument, 0, past, plain[None], [plain[lever]], trees=False))
    if isinstance(measured, str):
        raise InputError(f"The experiment in {record.name} is too small to show an effect.")
    return measured.paths[plain[lever]], measured.theta

"""Lung cancer under chemotherapy and radiotherapy (Geng et al. 2017), a day at a time.

    V[t] = V[t−1] × (1 + ρ log(K ÷ V[t−1]) − β_c C[t] − (α d[t] + β d[t]²) + noise)
    C[t] = C[t−1] ÷ 2 + 5 × chemo[t]        d[t] = 2 × radio[t]

Each treatment is given with the probability σ(γ (D ÷ 13 − ½)), where D is the mean diameter in cm over 15
earlier days. That policy and the constants are those of Lim et al. (2018) and Melnychuk et al. (2022).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from cfbench.data.clock import Clock
from cfbench.data.edits import Edit, Query
from cfbench.data.panel import Covariate
from cfbench.data.simulators.base import Simulator
from cfbench.data.simulators.shared_settings import require_within
from cfbench.data.task import Dataset, Oracle, Truth
from cfbench.errors import InputError, require_count
from cfbench.randomness import categorical, stream

LETHAL_DIAMETER, LEAST_DIAMETER = 13.0, 0.3  # cm
LETHAL_VOLUME, CARRYING_CAPACITY = (math.pi / 6 * diameter**3 for diameter in (LETHAL_DIAMETER, 30))
CELLS_PER_CM3 = 5.8e8
# Stages I to IV: their cases, and the first log diameter's mean, deviation and largest diameter.
STAGES = (
    (1432, 1.72, 4.70, 5.0),
    (128, 1.96, 1.63, 13.0),
    (1306, 1.91, 9.40, 13.0),
    (7248, 2.76, 6.87, 13.0),
    (12840, 3.86, 8.82, 13.0),
)
GROWTH, RADIO_KILL, CHEMO_KILL = (
    (7e-5, 7.23e-3),
    (0.0398, 0.168),
    (0.028, 0.0007),
)  # ρ, α, β_c: mean, deviation
CORRELATION, ALPHA_TO_BETA = 0.87, 10  # the first is of α and ρ
TYPE_BONUS = 0.1  # of the mean, on α for patients of type 1 and on β_c for type 3
CHEMO_DOSE, RADIO_DOSE, NOISE = 5.0, 2.0, 0.01  # mg/m³, Gy, and a deviation
POLICY_DAYS = 15
CANDIDATES, PATHS = 12, 128  # the first for each patient that is kept


class Patients(NamedTuple):
    """Each [patients]."""

    growth: Tensor  # ρ
    radio_kill: Tensor  # α
    chemo_kill: Tensor  # β_c
    first_volume: Tensor  # cm³
    kind: Tensor  # the type, counted from 0

    @classmethod
    def draw(cls, count: int, generator: torch.Generator) -> Patients:
        """Those among `count` whose ρ and α are positive."""
        first, second, third = torch.randn(3, count, generator=generator, dtype=torch.float64)
        stage, size, kind = torch.rand(3, count, generator=generator, dtype=torch.float64)
        stages, kind = size.new_tensor(STAGES), (3 * kind).long()
        _, loc, std, largest = stages[categorical(stages[:, 0], stage)].T
        low, high = ndtr((math.log(LEAST_DIAMETER) - loc) / std), ndtr((largest.log() - loc) / std)
        diameter = (loc + std * ndtri(low.lerp(high, size))).exp()
        growth = GROWTH[0] + GROWTH[1] * (CORRELATION * first + math.sqrt(1 - CORRELATION**2) * second)
        radio_kill = RADIO_KILL[0] + RADIO_KILL[1] * first
        return cls(
            growth,
            radio_kill + TYPE_BONUS * RADIO_KILL[0] * (kind == 0).double(),
            CHEMO_KILL[0] * (1 + TYPE_BONUS * (kind == 2).double()) + CHEMO_KILL[1] * third,
            math.pi / 6 * diameter**3,
            kind,
        ).select((growth > 0) & (radio_kill > 0))

    def select(self, rows: Tensor) -> Patients:
        return Patients(*(part[rows] for part in self))

    def next_volume(self, volume: Tensor, concentration: Tensor, radio: Tensor, noise: Tensor) -> Tensor:
        """[..., patients], between cured and lethal."""
        dose = RADIO_DOSE * radio
        killed = self.chemo_kill * concentration + self.radio_kill * (dose + dose**2 / ALPHA_TO_BETA)
        grown = self.growth * torch.xlogy(volume, CARRYING_CAPACITY / volume)
        return (volume * (1 - killed + noise) + grown).clamp(0, LETHAL_VOLUME)


def concentration_after(before: Tensor, chemo: Tensor) -> Tensor:
    """The drug's half-life is a day."""
    return before / 2 + CHEMO_DOSE * chemo


def treated(patients: Patients, confounding: float, noise: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """Volumes [days, patients] and treatments [days, 2, patients], shaped as `noise` and `uniforms`.

    A treatment stands on the first day that it acts on. It is given the day before, unaware of that day's
    volume.
    """
    volumes, treatments = patients.first_volume.repeat(len(noise), 1), torch.zeros_like(uniforms)
    concentration = torch.zeros_like(patients.growth)
    for day in range(1, len(noise)):
        if day > 1:
            diameter = (6 / math.pi * volumes[: day - 1][-POLICY_DAYS:]).pow(1 / 3).mean(0)
            treatments[day] = uniforms[day] < (confounding * (diameter / LETHAL_DIAMETER - 0.5)).sigmoid()
        concentration = concentration_after(concentration, treatments[day, 0])
        volumes[day] = patients.next_volume(volumes[day - 1], concentration, treatments[day, 1], noise[day])
    return volumes, treatments


@dataclass(frozen=True)
class TumourOracle(Oracle):
    patients: Patients
    noise: Tensor  # [time, patients]

    def truth(self, query: Query, edits: Sequence[Edit]) -> Truth:
        query, cutoff = query.edited(edits), query.history.length
        chemo, radio = (query.timeline(name).nan_to_num(0.0).T for name in ("chemo", "radio"))
        forced, concentration = query.timeline().T, torch.zeros_like(chemo[0])
        shape = (query.horizon, PATHS // 2, query.history.series)
        half = NOISE * torch.randn(shape, generator=stream("tumour", cutoff), dtype=torch.float64)
        noise = torch.cat([self.noise[cutoff : cutoff + query.horizon, None], half, -half], 1)
        volumes = [forced[cutoff - 1].clamp(min=0)]
        for day in range(len(chemo)):
            concentration = concentration_after(concentration, chemo[day])
            if day >= cutoff:
                volume = self.patients.next_volume(
                    volumes[-1], concentration, radio[day], noise[day - cutoff]
                )
                volumes.append(volume.where(forced[day].isnan(), forced[day]))
        paths = torch.stack(volumes[1:], 2)  # [the data's own and PATHS more, patients, horizon]
        return Truth(paths[1:].mean(0), paths[1:].var(0, correction=0), paths[0])


class Tumour(Simulator):
    """`confounding` is γ. Each patient is followed for a third of `length` days or more.

    Only patients who are neither cured nor dead before the test windows are kept.
    """

    def __init__(
        self,
        name: str = "tumour",
        series: int = 1000,
        length: int = 60,
        horizon: int = 5,
        windows: int = 1,
        confounding: float = 2.0,
    ) -> None:
        super().__init__(name, series, length, horizon, windows)
        require_within("dataset.confounding", confounding, 0, 20)
        require_count("dataset.length ÷ 3", length // 3, least=horizon * windows + 2)
        self.confounding = confounding

    def load(self, seed: int) -> Dataset:
        generator, length = stream(seed, "tumour"), self.length
        patients = Patients.draw(CANDIDATES * (self.series + 10), generator)
        count, days = len(patients.kind), torch.arange(length)[:, None]
        noise = NOISE * torch.randn(length, count, generator=generator, dtype=torch.float64)
        uniforms = torch.rand(length, 3, count, generator=generator, dtype=torch.float64)
        volumes, treatments = treated(patients, self.confounding, noise, uniforms[:, :2])

        ends = torch.randint(length // 3, length + 1, (count,), generator=generator)
        is_over = (volumes >= LETHAL_VOLUME) | (uniforms[:, 2] < (-CELLS_PER_CM3 * volumes).exp())
        kept = (~(is_over & (days < ends - self.horizon * self.windows)).any(0)).nonzero()[: self.series, 0]
        if len(kept) < self.series:
            raise InputError(
                f"Few patients are still in treatment after {length} days. Lower dataset.length."
            )
        places = days - length + ends[kept]  # [time, patients]: the panel is aligned on each one's last day

        def aligned(values: Tensor) -> Tensor:
            return values[places.clamp(min=0), kept].where(places >= 0, torch.nan).T.contiguous()

        covariates = {
            "chemo": Covariate("known", aligned(treatments[:, 0])),
            "radio": Covariate("known", aligned(treatments[:, 1])),
            "type": Covariate("static", patients.kind[kept, None].double(), ("1", "2", "3")),
        }
        oracle = TumourOracle(patients.select(kept), aligned(noise).T)
        dataset = self.dataset(aligned(volumes), Clock(shared=False), oracle, covariates)
        return replace(dataset, panel=replace(dataset.panel, ends=ends[kept], target="volume"))

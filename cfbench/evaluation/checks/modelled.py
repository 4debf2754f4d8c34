"""A model's response to the surprises that really occurred.

    θ̂_h = Σ (f_h(a) − f_h(a − π v)) v ÷ Σ v²

It needs no outcomes, so a few origins serve. They are drawn in proportion to their Σ v², and count alike.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from cfbench.data import masked
from cfbench.data.edits import Edit, Query
from cfbench.data.groups import SeriesGroups
from cfbench.data.rivals import with_spillovers
from cfbench.data.task import Dataset
from cfbench.measurement.clusters import Clusters
from cfbench.measurement.held import lever_path, toeplitz
from cfbench.measurement.measured import Measured
from cfbench.measurement.sources import Finding, Sources
from cfbench.measurement.variables import Variable
from cfbench.models.ensemble import Ensemble
from cfbench.randomness import Uniforms

INFORMATIVE = 0.25  # of the mean origin's Σ v²
GOLDEN_RATIO = 0.618033988749895


class Modelled(NamedTuple):
    theta: Tensor  # [steps]
    covariances: Tensor  # [3, steps, steps], of the sample of series and origins
    # ∂θ̂ ÷ ∂π [steps, steps]: θ̂ is taken along the estimated path, so it shares a part of θ's sampling error
    by_path: Tensor


class Asker:
    """Puts questions to a model at an origin, which is the number of columns before the first step ahead.

    `plain` holds the point forecasts [replicas, series, horizon] that are already there, by their origin.
    """

    def __init__(
        self, ensemble: Ensemble, dataset: Dataset, uniforms: Uniforms, plain: Mapping[int, Tensor]
    ) -> None:
        self.ensemble, self.dataset, self.uniforms, self.plain = ensemble, dataset, uniforms, dict(plain)

    def query(self, origin: int) -> Query:
        panel = self.dataset.panel.until(origin + self.dataset.horizon)
        return replace(self.dataset, panel=panel, windows=1).query(0)

    def pair(self, origin: int, edits: Sequence[Edit]) -> tuple[Tensor, Tensor]:
        """The point forecasts without and with the edits, from the same random numbers."""
        query = self.query(origin)
        observer, count = self.ensemble.observing(query.history), len(self.ensemble.replicas)
        uniforms = [replace(self.uniforms, seed=self.uniforms.seed + origin)] * count

        def points(asked: Query) -> Tensor:
            return torch.stack([forecast.point for forecast in observer.forecast([asked] * count, uniforms)])

        if origin not in self.plain:
            self.plain[origin] = points(query)
        return self.plain[origin], points(query.edited(edits))


def origins_for(sources: Sources, finding: Finding, calls: int, free: Sequence[int]) -> list[int]:
    """Origins that take so many calls: two each, or one at the `free` ones. Held-out ones come first.

    They are spread over the target's level, since a response in its units may grow with it.
    """
    assert isinstance(finding.measured, Measured)
    dataset, squares = sources.dataset, finding.measured.surprises.square()
    weights, last = squares.sum(0), dataset.cutoff(dataset.windows - 1)
    informative = weights >= INFORMATIVE * weights[weights > 0].mean()
    # As in a test window, every series has some history.
    earliest = int((dataset.panel.observed.cumsum(1, dtype=torch.int32) < 2).count_nonzero(1).max()) + 1
    chosen = [origin for origin in free if informative[origin] or finding.variable.discrete][-1:] * (
        calls % 2
    )
    count = max(calls // 2, int(not chosen))
    for start in (dataset.cutoff(0), 3 * last // 4, last // 2):
        places = torch.arange(min(max(start, earliest), last), last + 1)
        places = places[(weights[places] > 0) & ~torch.isin(places, torch.tensor(chosen))]
        if informative[places].sum() >= 4 * count:
            break
    if not count or not len(places):
        return chosen or [last]
    values = sources.target.raw[:, places] / sources.target.size
    level = (values.nan_to_num(0.0) * squares[:, places]).sum(0) / weights[places]
    places = places[level.argsort(stable=True)]
    running = weights[places].cumsum(0)
    middles = running[-1] * (torch.arange(count) + 0.5) / count
    return chosen + places[torch.searchsorted(running, middles)].tolist()


def modelled(sources: Sources, finding: Finding, asker: Asker, origins: Sequence[int]) -> Modelled | None:
    """None where nothing surprised at these origins."""
    measured, lever = finding.measured, finding.variable
    assert isinstance(measured, Measured)
    found = {origin: _at(sources, finding, asker, origin) for origin in dict.fromkeys(origins)}
    # Each [series, origins, steps]: Σ response × v, Σ v², and the same for the change that was really made.
    responses, squares, made, possible = torch.stack([found[origin] for origin in origins], 2)
    if not squares.sum((0, 1)).all() or not possible[..., 0].any():
        return None
    response = responses.sum((0, 1)) / squares.sum((0, 1))
    influence = (responses - response * squares) / squares.sum((0, 1))
    path, realised = lever_path(measured, lever), (made.sum((0, 1)) / possible.sum((0, 1))).nan_to_num(0.0)
    if not realised.allclose(path, atol=1e-6):
        # A switch has only two values, and some levers stop at 0. The response is carried over to the
        # path that was meant, as if it were linear: θ̂ = π ∗ β̂, where β̂ solves response = realised ∗ β̂.
        carry = torch.linalg.solve_triangular(toeplitz(realised), toeplitz(path), upper=False, left=False)
        response, influence = carry @ response, influence @ carry.T
    if not response.isfinite().all():
        return None
    # β̂ of θ̂ = π ∗ β̂, without the directions in which the path is too weak to show it.
    held = torch.linalg.pinv(toeplitz(path), rtol=1e-2) @ response
    return Modelled(response, Clusters.of(squares[..., 0]).covariances(influence), toeplitz(held))


def _at(sources: Sources, finding: Finding, asker: Asker, origin: int) -> Tensor:
    """[4, series, steps], as `modelled` unpacks it, scaled so that the origin's weights sum to 1."""
    measured, lever, steps = finding.measured, finding.variable, sources.steps
    assert isinstance(measured, Measured)
    v = measured.surprises[:, origin, None].double()
    before = lever.raw[:, slice(origin, origin + steps) if lever.column else slice(origin - 1, origin)]
    path = lever_path(measured, lever)[: before.shape[1]]
    weight, along, edits = torch.ones_like(v), list(finding.along), list[Edit]()
    if lever.column and sources.dataset.panel.covariates[lever.column].rivalry:
        edits, after, v = _through_rivals(sources, lever, asker.query(origin), v, path)
    elif lever.discrete:
        # Every series is switched, since one that was not surprised here can show its response too.
        weight = masked.mean(measured.surprises.square(), measured.surprises != 0)[:, None].double()
        (v, after), along = _switched(lever, before, path), []
    else:
        after = lever.moved(before, -v * path)
    edits = edits or [_edit(lever, before, after, v)]
    for other in along:
        values = other.raw[:, origin : origin + steps]
        # Beside a surprise, its first step is a control, and the path there only the ridge's bias.
        follows = torch.arange(steps) >= (finding.source == "surprise")
        edits.append(_edit(other, values, other.moved(values, -v * measured.paths[other] * follows), v))
    made = pad(lever.scaled(before) - lever.scaled(after), (0, steps - before.shape[1]))
    response = torch.zeros_like(made)
    if len(edits[0].series) and (
        not lever.column or any(r.reads_covariates for r in asker.ensemble.replicas)
    ):
        plain, edited = (points[..., :steps] for points in asker.pair(origin, edits))
        response = (sources.target.scaled(plain) - sources.target.scaled(edited)).nanmean(0)
    weight = weight / (weight * v.square()).sum().clamp(min=1e-300)
    terms = [(part.nan_to_num(0.0) * v, ~part.isnan() * v.square()) for part in (response, made)]
    return torch.stack([*terms[0], *terms[1]]) * weight


def _through_rivals(
    sources: Sources, mean: Variable, query: Query, v: Tensor, path: Tensor
) -> tuple[list[Edit], Tensor, Tensor]:
    """Every second series of a group moves its own lever, since a model may work out the rivals' mean itself.

    Returns the edits, that mean after them, and its surprise [series, 1] in the series that did not move.
    """
    panel, start = query.history, query.history.length
    ahead, rivalry = slice(start, start + len(path)), panel.covariates[mean.name].rivalry
    assert rivalry is not None
    order = SeriesGroups.of(panel, rivalry.by).codes.argsort(stable=True).argsort()
    moves = (order % 2 == start % 2)[:, None]
    lever = next(one for one in sources.known if one.column == rivalry.lever)
    before = lever.raw[:, ahead]
    after = _switched(lever, before, path)[1] if lever.discrete else lever.moved(before, -2 * v * path)
    edits = with_spillovers(query, [_edit(lever, before, after, moves)])
    moved = query.edited(edits).timeline(mean.name)[:, ahead]
    made = (mean.scaled(mean.raw[:, ahead]) - mean.scaled(moved)).nan_to_num(0.0)
    return edits, moved, made[:, :1] * ~moves


def _switched(lever: Variable, before: Tensor, path: Tensor) -> tuple[Tensor, Tensor]:
    """+1 or −1 [series, 1] for an indicator that is on or off, and the values with it switched over.

    The series keep it switched for spells whose lengths follow the lever's path.
    """
    off, on = lever.codes
    sign = (before[:, :1] == on).double() - (before[:, :1] == off).double()
    spread = (0.5 + GOLDEN_RATIO * torch.arange(len(before))[:, None]) % 1
    lasting = (path / path[0] > spread) & ((before == on) | (before == off)) & (sign != 0)
    return sign, torch.where(sign > 0, off, on).double().where(lasting, before)


def _edit(variable: Variable, before: Tensor, after: Tensor, v: Tensor) -> Edit:
    changed = (after != before) & ~before.isnan() & (v != 0)
    return Edit.of(variable.column, after.where(changed, torch.nan), -int(variable.column is None))

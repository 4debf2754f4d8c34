"""A graph and its posterior as tables, in the data's units."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.discovery.posterior import SmoothedPaths
from cfbench.discovery.selection import FoundGraph
from cfbench.inference.structural import impulse_responses
from cfbench.models.ssm.settings import Edge
from cfbench.models.ssm.table import INTERCEPT

BAND = 1.96  # standard deviations either side: 95%
DIRECTED_FROM = 0.75  # the probability of a direction, given the link
_EDGE = ["cause", "effect", "lag"]


def is_directed(edges: pd.DataFrame) -> pd.Series:
    return edges["direction"] >= DIRECTED_FROM


@dataclass(frozen=True)
class Posterior:
    names: Sequence[str]
    dates: pd.Index
    scale: Tensor  # [variables] what each was divided by
    graph: FoundGraph
    paths: Sequence[SmoothedPaths]

    def edges(self) -> pd.DataFrame:
        rows, (probability, link) = [], self.graph.pairs
        for (cause, effect, lag), slot, unit in self._edges():
            path = self.paths[effect].mean[:, slot].double() * unit
            presence = self.graph.own_lags[effect, lag] if cause == effect else link[cause, effect]
            direction = 1 if cause == effect else (probability[cause, effect] / presence).nan_to_num(0.5)
            drifts = slot < len(self.graph.fits[effect].family.drifting)
            sizes = (float(path.mean()), float(path.min()), float(path.max()))
            rows.append(
                (*self._named((cause, effect, lag)), float(presence), float(direction), drifts, *sizes)
            )
        table = _frame(
            rows, presence=float, direction=float, drifts=bool, mean=float, least=float, most=float
        )
        return table.assign(directed=is_directed(table))

    def candidates(self) -> pd.DataFrame:
        cause, effect = (~torch.eye(len(self.names), dtype=torch.bool)).nonzero().T
        names, (probability, link) = np.array(self.names, dtype=object), self.graph.pairs
        table = {
            "cause": names[cause.numpy()],
            "effect": names[effect.numpy()],
            "lag": self.graph.lag_scores.argmax(2)[cause, effect].numpy(),
            "probability": probability[cause, effect].numpy(),
            "presence": link[cause, effect].numpy(),
        }
        return pd.DataFrame(table).sort_values(
            "probability", ascending=False, kind="stable", ignore_index=True
        )

    def coefficients(self) -> pd.DataFrame:
        edges = list(self._edges())
        mean, std = torch.empty(2, len(edges), len(self.dates), dtype=torch.float64)
        for at, (edge, slot, unit) in enumerate(edges):
            paths = self.paths[edge[1]]
            mean[at], std[at] = (part[:, slot].double() * unit for part in (paths.mean, paths.std))
        keys = _frame([self._named(edge) for edge, _, _ in edges])
        return self._along_time(keys, mean, mean - BAND * std, mean + BAND * std)

    def volatility(self) -> pd.DataFrame:
        """The standard deviation of each equation's noise."""
        loc = torch.stack([paths.log_variance for paths in self.paths]).double()
        width = BAND * torch.stack([paths.log_variance_std for paths in self.paths])
        bands = ((line / 2).exp() * self.scale[:, None] for line in (loc, loc - width, loc + width))
        return self._along_time(pd.DataFrame({"variable": self.names}), *bands)

    def responses(self, times: Sequence[int], horizon: int) -> pd.DataFrame:
        """Of every variable that a shock can reach, with the coefficients held as they stand at each time."""
        edges, count = list(self._edges()), len(self.names)
        linked = nx.DiGraph([edge[:2] for edge, _, _ in edges])
        pairs = sorted({(cause, effect) for cause in linked for effect in nx.descendants(linked, cause)})
        causes, effects = np.array(pairs, dtype=int).reshape(-1, 2).T
        lags, draws = max((edge[2] for edge, _, _ in edges), default=0), self.paths[0].draws.shape[1]
        summaries = []
        for at in range(len(times)):
            coefficients = torch.zeros(draws, lags + 1, count, count, dtype=torch.float64)
            for (cause, effect, lag), slot, _ in edges:
                coefficients[:, lag, effect, cause] = self.paths[effect].draws[at, :, slot]
            moved = torch.cat(
                [impulse_responses(part, horizon)[..., effects, causes] for part in coefficients.split(50)]
            )
            sizes = (moved * (self.scale[effects] / self.scale[causes])).mT.numpy()  # [draws, pairs, steps]
            summaries.append([sizes.mean(0), *np.quantile(sizes, [0.025, 0.975], axis=0)])
        time, pair, step = np.indices((len(times), len(pairs), horizon + 1)).reshape(3, -1)
        names, t = np.array(self.names, dtype=object), np.array(times)[time]
        keys = {
            "t": t,
            "ds": self.dates[t],
            "cause": names[causes[pair]],
            "effect": names[effects[pair]],
            "step": step,
        }
        return pd.DataFrame(
            keys | dict(zip(("mean", "low", "high"), np.stack(summaries, 1).reshape(3, -1), strict=True))
        )

    def _edges(self) -> Iterator[tuple[Edge, int, float]]:
        """Each with its slot in its equation, and the factor from standardised to the data's units."""
        found = [
            ((term[0], effect, term[1]), slot, float(self.scale[effect] / self.scale[term[0]]))
            for effect, fit in enumerate(self.graph.fits)
            for slot, term in enumerate(fit.family.terms)
            if term != INTERCEPT
        ]
        return iter(sorted(found, key=lambda entry: (entry[0][0] == entry[0][1], entry[0])))

    def _named(self, edge: Edge) -> tuple[str, str, int]:
        return self.names[edge[0]], self.names[edge[1]], edge[2]

    def _along_time(self, keys: pd.DataFrame, *bands: Tensor) -> pd.DataFrame:
        """From the mean, the low and the high [keys, time]."""
        key, t = np.indices((len(keys), len(self.dates))).reshape(2, -1)
        columns = {name: keys[name].to_numpy()[key] for name in keys}
        columns |= {
            name: band.flatten().numpy() for name, band in zip(("mean", "low", "high"), bands, strict=True)
        }
        return pd.DataFrame({"t": t, "ds": self.dates[t], **columns})


def _frame(rows: Sequence[tuple], **further: type) -> pd.DataFrame:
    """Typed, even with no rows."""
    return pd.DataFrame(rows, columns=[*_EDGE, *further]).astype({"lag": int, **further})

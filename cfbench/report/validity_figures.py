"""The figures of the validity study."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cfbench.report import style
from cfbench.studies.validity_tables import AVOIDABLE, SIGNALS, with_signals

LABELS = {
    "plain_error": "Plain RMSE",
    "disagreement": "Disagreement",
    "floor": "Floor",
    "estimate": "Estimate",
    "width": "80% width, as a deviation",
    "causal_rmse": "True RMSE",
    AVOIDABLE: "True RMSE, avoidable part",
}


def figures(tables: Mapping[str, pd.DataFrame]) -> dict[str, Figure]:
    return {"signals": signals(tables["cases.csv"]), "coverage": coverage(tables["cases.csv"])}


@style.look()
def signals(cases: pd.DataFrame) -> Figure:
    """Each point is one simulator, model and intervention. Above the line, the signal understates."""
    rows = with_signals(cases)
    figure, grid = style.panels(1, len(SIGNALS), size=(2.9, 3.1))
    for axes, (signal, truth) in zip(grid.flat, SIGNALS.items(), strict=True):
        for (model, own), colour in zip(rows.groupby("model", sort=False), cycle(style.COLOURS)):
            axes.scatter(own[signal], own[truth], s=8, color=colour, alpha=0.6, linewidths=0, label=model)
        axes.set(xscale="log", yscale="log", xlabel=LABELS[signal], ylabel=LABELS[truth])
        ends = [rows[truth].min(), rows[truth].max()]
        axes.plot(ends, ends, color=style.GREY, linewidth=0.8, scalex=False)
    handles, names = grid[0, 0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside lower center", ncols=len(names), markerscale=2)
    figure.suptitle("What needs no truth against the true error under intervention, in series' deviations")
    return figure


@style.look()
def coverage(cases: pd.DataFrame) -> Figure:
    """Each point is one simulator."""
    figure, grid = style.panels(size=(8, 3))
    axes, conditions = grid[0, 0], pd.Index(cases["condition"].unique())
    offsets = np.linspace(-0.35, 0.35, cases["model"].nunique() + 2)[1:-1]
    for (model, own), offset, colour in zip(
        cases.groupby("model", sort=False), offsets, cycle(style.COLOURS)
    ):
        places = conditions.get_indexer(own["condition"]) + offset
        axes.scatter(places, own["coverage80"], s=10, color=colour, alpha=0.7, linewidths=0, label=model)
    axes.axhline(0.8, color=style.GREY, linewidth=0.8)
    axes.set_xticks(range(len(conditions)), conditions)
    axes.set(ylim=(-0.02, 1.02), ylabel="Coverage of the 80% interval")
    figure.legend(loc="outside lower center", ncols=len(offsets), markerscale=2)
    return figure

"""Accuracy against causal skill."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cfbench.report import style
from cfbench.report.drawing import WIDTH, short

TICKS = (-99, -9, -4, -2, -1, -0.5, -0.25, 0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
MOST_TICKS = 10


def _placed(skill: np.ndarray) -> np.ndarray:
    """Equal distances are equal ratios of errors."""
    return -np.log1p(-skill)


@style.look()
def skills(accuracy: pd.DataFrame, causal: pd.DataFrame) -> Figure:
    """Each has value, low and high by model. Points are numbered, since names would overlap."""
    figure, grid = style.panels(size=(WIDTH, max(4.8, 0.2 * len(causal))))
    axes, (x, y) = grid[0, 0], (_placed(table.to_numpy().T) for table in (accuracy, causal))
    axes.axhline(0, color=style.GREY, linewidth=0.8)
    axes.axvline(0, color=style.GREY, linewidth=0.8)
    axes.hlines(y[0], x[1], x[2], color=style.SKY, linewidth=0.8, alpha=0.6)
    axes.vlines(x[0], y[1], y[2], color=style.SKY, linewidth=0.8, alpha=0.6)
    for rank, point in reversed(list(enumerate(zip(x[0], y[0], strict=True), 1))):
        on_top = {"zorder": 3 + 1 / rank}
        axes.scatter(*point, s=170, color=style.BLUE, edgecolors="white", **on_top)
        axes.text(*point, str(rank), color="white", fontsize=7.5, ha="center", va="center_baseline", **on_top)
    axes.margins(0.06)
    for axis, (low, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
        ticks = np.array([tick for tick in TICKS if low <= _placed(np.array(tick)) <= high])
        ticks = ticks[:: len(ticks) // MOST_TICKS + 1]
        axis.set_ticks(_placed(ticks), [f"{tick:g}".replace("-", "−") for tick in ticks])
    axes.set(xlabel="Accuracy skill (0 is seasonal naive)", ylabel="Causal skill (0 is predicting no effect)")
    names = [f"{rank}  {short(model)}" for rank, model in enumerate(causal.index, 1)]
    figure.legend(
        [Line2D([], [], linestyle="")] * len(names), names, loc="outside right upper", handlelength=0
    )
    return figure

"""Figures of the two studies of Huang et al. (2019)."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from cfbench.report import style
from cfbench.studies.nowcasters import OURS

_AXES = {"f1": "F1 of the edges", "nowcast_rmse": "nowcast RMSE, in standard deviations"}


@style.look()
def simulation(tables: Mapping[str, pd.DataFrame]) -> dict[str, Figure]:
    figures = {}
    for metric, table in tables["summary.csv"].groupby("metric"):
        figures[metric], (grid,) = style.panels(1, 2, size=(3.6, 3.2), sharey=True)
        for axes, (setting, rows) in zip(grid, table.groupby("setting", sort=False), strict=True):
            for method, line in rows.groupby("method", sort=False):
                axes.plot(line["rows"], line["value"], marker="o", markersize=3, label=method)
                if method == OURS:
                    axes.fill_between(
                        line["rows"], line["low"], line["high"], color=style.BLUE, alpha=0.15, linewidth=0
                    )
            axes.set(title=setting, xlabel="rows", xticks=rows["rows"].unique())
        grid[0].set_ylabel(_AXES[metric])
        figures[metric].legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figures


@style.look()
def inflation(tables: Mapping[str, pd.DataFrame]) -> dict[str, Figure]:
    figure, ((over_time, against),) = style.panels(1, 2, size=(4.6, 3.0))
    nowcasts, ratios = tables["nowcasts.csv"], tables["summary.csv"].dropna()
    dates = pd.PeriodIndex(nowcasts["quarter"], freq="Q").to_timestamp()
    over_time.plot(dates, nowcasts["actual"], color=style.INK, linewidth=1, label="actual")
    over_time.plot(dates, nowcasts[OURS], label=OURS)
    over_time.set_ylabel("inflation, % a year")
    over_time.legend()
    against.hlines(ratios["method"], ratios["low"], ratios["high"], color=style.SKY)
    against.plot(ratios["ours_over_this"], ratios["method"], "o")
    against.axvline(1, color=style.GREY, linewidth=0.8)
    against.invert_yaxis()
    against.set_xlabel(f"RMSE of the {OURS} ÷ this method's")
    return {"inflation": figure}

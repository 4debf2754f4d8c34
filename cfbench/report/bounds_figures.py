"""Our versions of Figures 2, 3 and 9 to 14 of Vankadara et al. (2022)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from cfbench.report import style
from cfbench.studies.bounds import SETTING

ESTIMATOR_NAMES = {"ols": "OLS", "ridge": "Ridge", "lasso": "Lasso", "elastic_net": "Elastic Net"}
GAP = "|G − S|"
SHADES = f"{style.SEQUENTIAL}_r"  # the outliers, which have the largest κ, are the darkest
MOST_POINTS = 20_000
DRAWN_RANGE = (1e-12, 1e30)  # where a logarithmic axis puts a gap of zero, and a risk that overflowed


def of_study(
    study: str, rows: pd.DataFrame, buckets: pd.DataFrame, authors_constants: bool = False
) -> dict[str, Callable[[], Figure]]:
    """What draws each of a study's figures, by file name."""

    def against_kappa(table: pd.DataFrame) -> Callable[[], Figure]:
        return partial(gap_against_kappa, table, authors_constants)

    if study == "sample_size":
        return {"figure12_sample_size": partial(gap_by_sample_size, rows)}
    if study != "main":
        number = {"horizon": "figure13_", "confounder": "figure14_"}.get(study, "")
        return {number + study: against_kappa(buckets)}
    first = rows["estimator"].iloc[0]
    return {
        "figure02_risks": partial(risk_scatter, rows[rows["estimator"] == first]),
        "figure03_bounds": against_kappa(buckets[buckets["estimator"] == first]),
        "figure09_risks_by_estimator": partial(risk_scatter, rows),
        "figure10_gap_histogram": partial(gap_histogram, rows),
        "figure11_bounds_by_estimator": against_kappa(buckets),
    }


@style.look()
def risk_scatter(rows: pd.DataFrame) -> Figure:
    """Figures 2 and 9: causal against statistical risk, a point for each process."""
    rows = rows[rows["process"] < MOST_POINTS]
    rows = rows.assign(**{risk: rows[risk].clip(*DRAWN_RANGE) for risk in ("statistical", "causal")})
    shade = LogNorm(1, max(10, rows["kappa"].quantile(0.995)))

    def draw(axes: Axes, group: pd.DataFrame) -> None:
        group = group.sort_values("kappa")
        axes.set(xscale="log", yscale="log")
        points = group["statistical"], group["causal"]
        axes.scatter(*points, c=group["kappa"], norm=shade, cmap=SHADES, s=4, linewidths=0, rasterized=True)
        ends = rows["statistical"].min(), rows["statistical"].max()
        axes.plot(ends, ends, color=style.INK, linewidth=0.8, linestyle="--", label="G = S")

    figure = _facets(rows, draw, "Statistical risk S", "Causal risk G", legend=False)
    figure.axes[0].legend(loc="upper right")
    bar = ScalarMappable(shade, SHADES)
    figure.colorbar(
        bar, ax=figure.axes, label="Condition number κ", extend="max", fraction=0.025, pad=0.015, aspect=25
    )
    return figure


@style.look()
def gap_against_kappa(buckets: pd.DataFrame, authors_constants: bool = False) -> Figure:
    """Figures 3, 11, 13 and 14: the gaps in each bucket of κ, under the largest value of each bound."""
    covered = np.average(buckets["theorem_finite"], weights=buckets["processes"])
    theorem = "authors' constants" if authors_constants else f"where finite ({covered:.0%})"
    lines: dict[str, dict[str, Any]] = {
        "gap_mean": {"label": "Mean gap", "color": style.BLUE, "linestyle": "--", "linewidth": 1},
        "gap_max": {"label": "Largest gap", "color": style.BLUE},
        "sharp_bound_max": {"label": "Sharp bound", "color": style.GREEN, "marker": "o", "markersize": 2.5},
        "paper_bound_max": {"label": "Proposition 1", "color": style.VERMILION, "linestyle": "-."},
        "theorem_bound_max": {
            "label": f"Theorem 1, {theorem}",
            "color": style.PURPLE,
            "marker": "x",
            "markersize": 3.5,
            "linestyle": ":",
        },
    }

    def draw(axes: Axes, group: pd.DataFrame) -> None:
        kappa = group["kappa_median"]
        heights = group[[*lines, "gap_median", "gap_q90"]].clip(*DRAWN_RANGE)
        band = heights["gap_median"], heights["gap_q90"]
        axes.set(xscale="log", yscale="log")
        axes.fill_between(kappa, *band, color=style.SKY, alpha=0.4, linewidth=0, label="50–90% quantiles")
        for column, look in lines.items():
            axes.plot(kappa, heights[column], **look)

    seen = " of the observed series" if buckets["hidden"].any() else ""
    return _facets(buckets, draw, f"Condition number κ{seen}", GAP)


@style.look()
def gap_histogram(rows: pd.DataFrame) -> Figure:
    """Figure 10."""
    gaps = _drawn_gaps(rows)
    low = np.log10(gaps.min()) - 1e-9
    edges = np.logspace(low, max(np.log10(gaps.max()), low + 1) + 1e-9, 51)

    def draw(axes: Axes, group: pd.DataFrame) -> None:
        axes.set(xscale="log", yscale="log")
        for dashes, (name, part) in zip(("-", "--", "-.", ":"), _groups(group, ["estimator"]), strict=False):
            counts, _ = np.histogram(_drawn_gaps(part), edges)
            colour = style.COLOURS[list(ESTIMATOR_NAMES).index(name[0])]
            axes.stairs(
                np.where(counts, counts, np.nan),
                edges,
                baseline=None,
                label=ESTIMATOR_NAMES[name[0]],
                color=colour,
                linestyle=dashes,
                linewidth=1.2,
            )

    return _facets(rows, draw, GAP, "Processes", within="estimator")


@style.look()
def gap_by_sample_size(rows: pd.DataFrame) -> Figure:
    """Figure 12: violins of the gap, with its range, quartiles, median and mean."""

    def draw(axes: Axes, group: pd.DataFrame) -> None:
        sizes = sorted(group["n"].unique())
        axes.set_yscale("log")
        for place, n in enumerate(sizes):
            gaps = _drawn_gaps(group[group["n"] == n])
            counts, edges = np.histogram(np.log10(gaps), 60)
            width = 0.4 * counts / counts.max()
            heights = 10 ** ((edges[1:] + edges[:-1]) / 2)
            axes.fill_betweenx(heights, place - width, place + width, color=style.SKY, alpha=0.5, linewidth=0)
            least, lower, median, upper, most = np.quantile(gaps, [0, 0.25, 0.5, 0.75, 1])
            axes.plot([place] * 2, [least, most], color=style.BLUE, linewidth=0.8, marker="_", label="Range")
            axes.plot(
                [place] * 2,
                [lower, upper],
                color=style.INK,
                linewidth=4,
                solid_capstyle="butt",
                label="Quartiles",
            )
            axes.plot(
                place, median, "o", color="white", markeredgecolor=style.INK, markersize=5, label="Median"
            )
            axes.plot(place, gaps.mean(), "D", color=style.VERMILION, markersize=4, label="Mean")
        axes.set_xticks(range(len(sizes)), [f"{n:,}" for n in sizes])

    return _facets(rows, draw, "Training rows n", GAP, within="n")


def _drawn_gaps(rows: pd.DataFrame) -> np.ndarray:
    return rows["gap"].abs().clip(*DRAWN_RANGE).to_numpy()


def _groups(table: pd.DataFrame, keys: list[str]) -> list[tuple[Any, pd.DataFrame]]:
    return list(table.groupby(keys, sort=False, observed=True))


def _facets(
    table: pd.DataFrame,
    draw: Callable[[Axes, pd.DataFrame], None],
    xlabel: str,
    ylabel: str,
    within: str | None = None,
    legend: bool = True,
) -> Figure:
    """A panel for each estimator and setting. What differs titles the panels, and the rest the figure."""
    unsaid = {within, "fitted_order" if table["fitted_order"].equals(table["order"]) else None}
    keys = [key for key in ("estimator", "intervene", *SETTING[:-1]) if key not in unsaid]
    varying = [key for key in keys if table[key].nunique() > 1]
    groups = _groups(table, keys)
    order_seen = {key: list(table[key].unique()) for key in keys}
    groups.sort(
        key=lambda item: [order_seen[key].index(value) for key, value in zip(keys, item[0], strict=True)]
    )
    columns = min(len(order_seen[varying[-1]]), 4) if varying else 1
    rows = -(-len(groups) // columns)
    size = (max(3.1, 5.2 / columns), 2.2 + 1.1 / rows)
    figure, grid = style.panels(rows, columns, size, sharex=True, sharey=True)
    for axes in grid.flat[len(groups) :]:
        axes.remove()
    for place, (axes, (values, group)) in enumerate(zip(grid.flat, groups, strict=False)):
        draw(axes, group)
        setting = dict(zip(keys, values, strict=True))
        axes.set_title(_describe(setting, varying))
        if place + columns >= len(groups):
            axes.set_xlabel(xlabel)
            axes.tick_params(labelbottom=True)
        if place % columns == 0:
            axes.set_ylabel(ylabel)
    figure.suptitle(_describe(setting, [key for key in keys if key not in varying]))
    if legend:
        handles, labels = grid[0, 0].get_legend_handles_labels()
        named = dict(zip(labels, handles, strict=True))
        across = len(named) if columns > 2 or len(named) <= 4 else 3
        figure.legend(named.values(), named, loc="outside lower center", ncols=across, columnspacing=1.2)
    return figure


def _describe(setting: dict[str, Any], keys: Sequence[str]) -> str:
    variables = setting["dimension"] + setting["hidden"]
    order = setting["order"]
    entries = {"all": "all lags set", "[0]": "last value set"}
    words = {
        "estimator": ESTIMATOR_NAMES.get(setting.get("estimator", ""), ""),
        "order": f"AR({order})" if variables == 1 else f"VAR({order})",
        "fitted_order": f"fitted order {setting.get('fitted_order')}",
        "dimension": f"{variables} variables" if variables > 1 else "",
        "hidden": f"{setting['hidden']} hidden" if setting["hidden"] else "",
        "n": f"n = {setting.get('n', 0):,}",
        "omega": f"ω = {setting['omega']}",
        "intervene": entries.get(setting["intervene"], f"entries {setting['intervene']} set"),
    }
    return ", ".join(text for key, text in words.items() if key in keys and text)

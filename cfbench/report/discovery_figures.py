"""Pictures of a discovery: the graph, the paths and the impulse responses."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator

from cfbench.discovery.tables import is_directed
from cfbench.report import style
from cfbench.report.drawing import date_axis, joint_legend
from cfbench.report.exports import one_line

MOST_PANELS = 12
_MOST_POINTS = 1000  # of one path
_KINDS: dict[str, dict[str, Any]] = {
    "drifts": {"color": style.VERMILION},
    "constant": {"color": style.BLUE},
    "lagged": {"color": style.GREY, "linestyle": (0, (4, 2))},
    "unsure": {"color": style.GREY, "alpha": 0.35},
}


@style.look()
def graph(names: Sequence[str], edges: pd.DataFrame) -> Figure:
    between = edges[edges["cause"] != edges["effect"]].sort_values("lag", kind="stable")
    between = between.assign(directed=is_directed(between))
    layers = _layers(names, between)
    labels = {name: textwrap.fill(one_line(name).replace("_", " "), 14, max_lines=3) for name in names}
    width = 0.9 + 0.07 * max(len(line) for label in labels.values() for line in label.split("\n") or [""])
    size = (max(5.0, width * len(layers)), 1.3 + 0.7 * max(map(len, layers)))
    figure, ((axes,),) = style.panels(size=size)
    axes.set(xlim=(-0.5, len(layers) - 0.5), ylim=(-0.1, 1.1))
    axes.set_axis_off()
    box = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": style.INK, "linewidth": 0.8}
    nodes = {
        name: axes.text(
            x, 1 - (y + 0.5) / len(layer), labels[name], ha="center", va="center", bbox=box, zorder=3
        )
        for x, layer in enumerate(layers)
        for y, name in enumerate(layer)
    }
    # One arrow stands for all the lags of a pair, and looks like the shortest.
    for edge in between.drop_duplicates(["cause", "effect"]).itertuples():
        start, stop = nodes[edge.cause], nodes[edge.effect]
        look = {**(_KINDS["lagged"] if edge.lag else {}), **_KINDS["drifts" if edge.drifts else "constant"]}
        next_door = stop.get_position()[0] - start.get_position()[0] == 1 and not edge.lag
        arrow = FancyArrowPatch(
            start.get_position(),
            stop.get_position(),
            patchA=start.get_bbox_patch(),
            patchB=stop.get_bbox_patch(),
            arrowstyle="-|>" if edge.directed else "-",
            connectionstyle=f"arc3,rad={0 if next_door else 0.25}",
            mutation_scale=13,
            linewidth=1.3,
            alpha=1
            if edge.presence * (edge.direction if edge.directed else 1) >= 0.9
            else _KINDS["unsure"]["alpha"],
            zorder=4,
            **look,
        )
        axes.add_patch(arrow)
    keys = [Line2D([], [], label=name, **look) for name, look in _KINDS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    return figure


def _layers(names: Sequence[str], edges: pd.DataFrame) -> list[list[str]]:
    """Columns of variables, each ordered so that arrows cross little. Unlinked variables come last."""
    forward: nx.DiGraph = nx.DiGraph()
    for cause, effect in edges[["cause", "effect"]].itertuples(index=False):
        forward.add_nodes_from([cause, effect])
        if not nx.has_path(forward, effect, cause):
            forward.add_edge(cause, effect)
    layers: list[list[str]] = []
    height: dict[str, float] = {}
    for generation in nx.topological_generations(forward):
        barycentre = {
            name: np.mean([height[cause] for cause in forward.pred[name]] or [0]) for name in generation
        }
        layers.append(sorted(generation, key=lambda name: (barycentre[name], name)))
        height |= {name: (y + 0.5) / len(generation) for y, name in enumerate(layers[-1])}
    alone, tall = [name for name in names if name not in forward], max([4, *map(len, layers)])
    return layers + [alone[at : at + tall] for at in range(0, len(alone), tall)]


@style.look()
def paths(table: pd.DataFrame, edges: pd.DataFrame) -> Figure:
    shown = edges.sort_values("drifts", ascending=False, kind="stable").head(MOST_PANELS)
    figure, grid = _grid(len(shown))
    groups = table.groupby(["cause", "effect", "lag"])
    for axes, edge in zip(grid, shown.itertuples(), strict=True):
        _band_over_time(
            axes,
            groups.get_group((edge.cause, edge.effect, edge.lag)),
            style.VERMILION if edge.drifts else style.BLUE,
        )
        axes.axhline(0, color=style.GREY, linewidth=0.7)
        _title(axes, f"{edge.cause} → {edge.effect}" + (f", lag {edge.lag}" if edge.lag else ""))
    return figure


@style.look()
def volatility(table: pd.DataFrame) -> Figure:
    groups = table.groupby("variable")
    shown = sorted((groups["mean"].max() / groups["mean"].min()).nlargest(MOST_PANELS).index)
    figure, grid = _grid(len(shown))
    for axes, name in zip(grid, shown, strict=True):
        _band_over_time(axes, groups.get_group(name), style.GREEN)
        axes.set_ylim(bottom=0)
        _title(axes, name)
    return figure


@style.look()
def responses(table: pd.DataFrame, edges: pd.DataFrame) -> Figure:
    between = edges[edges["cause"] != edges["effect"]].sort_values("drifts", ascending=False, kind="stable")
    pairs = pd.concat([between, table])[["cause", "effect"]].drop_duplicates().head(MOST_PANELS)
    figure, grid = _grid(len(pairs))
    last = int(table.loc[table["mean"] != 0, "step"].max())
    groups, dates = table[table["step"] <= last].groupby(["cause", "effect"]), table["ds"].drop_duplicates()
    for axes, (cause, effect) in zip(grid, pairs.itertuples(index=False), strict=True):
        by_date = groups.get_group((cause, effect)).groupby("t")
        # The dates stand side by side at each step, so that their intervals do not hide each other.
        for at, ((_, rows), label) in enumerate(zip(by_date, dates.astype(str), strict=True)):
            steps = rows["step"] + 0.6 * ((at + 0.5) / len(dates) - 0.5)
            (line,) = axes.plot(steps, rows["mean"], marker="o", markersize=3, linewidth=1, label=label)
            axes.vlines(steps, rows["low"], rows["high"], color=line.get_color(), alpha=0.5, linewidth=1)
        axes.axhline(0, color=style.GREY, linewidth=0.7)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.set(xlabel="steps later", xlim=(-0.6, last + 0.6))
        _title(axes, f"{cause} → {effect}")
    joint_legend(figure, columns=3)
    return figure


def _grid(count: int) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    figure, grid = style.panels(-(-count // columns), columns, size=(max(3.2, 6 / columns), 2.0))
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def _band_over_time(axes: Axes, rows: pd.DataFrame, colour: str) -> None:
    rows = rows.iloc[:: -(-len(rows) // _MOST_POINTS)]
    times = rows["ds"]
    if pd.api.types.is_datetime64_any_dtype(times):
        times = times.dt.tz_localize(None)
        date_axis(axes, 6)
    axes.fill_between(times, rows["low"], rows["high"], color=colour, alpha=0.2, linewidth=0)
    axes.plot(times, rows["mean"], color=colour, linewidth=1)


def _title(axes: Axes, text: str) -> None:
    axes.set_title(textwrap.fill(one_line(text), 40, max_lines=2))

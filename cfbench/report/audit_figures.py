"""Figures of the audit's metrics, for one run or many."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cfbench.evaluation.evidence import OBSERVATIONAL
from cfbench.report import style
from cfbench.report.comparison import Comparison, select
from cfbench.report.drawing import WIDTH, colours_of, short, ticks
from cfbench.report.findings import HEADLINE
from cfbench.report.summary import SHOWN, number

ERROR_BAR, ERROR_COLOUR = "RMSE, observational", "#BBBBBB"
STEPWISE = (HEADLINE, "response", "width80")
BY_DOSE = ("response", HEADLINE, "causal_rmse")
MOST_LOSS_POINTS = 300


def _legend(figure: Figure, colours: dict[str, str]) -> None:
    handles = [Patch(color=colour) for colour in colours.values()]
    figure.legend(
        handles, [short(name, 30) for name in colours], loc="outside upper center", ncols=5, handlelength=1
    )


@style.look()
def disagreement(parts: Sequence[Comparison]) -> Figure:
    """Figure 4 of Vankadara et al. (2022), with a row for each dataset."""
    conditions = list(dict.fromkeys(name for part in parts for name in part.conditions))
    colours = {ERROR_BAR: ERROR_COLOUR, **colours_of(conditions)}
    alone = len(parts) == 1 and len(parts[0].models) == 1
    heights = [0.8 + (0.26 if alone else 0.1) * len(part.models) * (len(colours) + 1) for part in parts]
    has_second = any(len(part.at_step(2)) for part in parts)
    figure, axes = style.panels(
        len(parts),
        2 + has_second,
        (WIDTH / (2 + has_second), sum(heights) / len(parts)),
        sharey="row",
        height_ratios=heights,
    )
    for part, row in zip(parts, axes, strict=True):
        panels = {"pooled, whole horizon": _beside_error(part.values)}
        if has_second:
            panels["pooled, second step only"] = _beside_error(part.at_step(2))
        panels["scaled, whole horizon"] = select(part.values, HEADLINE)
        for ax, (title, rows) in zip(row, panels.items(), strict=True):
            _bars(ax, rows, part.models, colours, labelled=alone)
            ax.set_title(title)
        if alone:
            row[0].set_yticks(range(len(colours)), [short(name, 30) for name in colours])
        else:
            middles = np.arange(len(part.models)) * (len(colours) + 1) + (len(colours) - 1) / 2
            row[0].set_yticks(middles, _model_labels(part))
            row[0].set_ylabel(textwrap.fill(short(part.datasets[0]), 24), weight="bold")
        row[0].set_ylim(len(part.models) * (len(colours) + 1) - 1.3, -0.7)
    if not alone:
        _legend(figure, colours)
    return figure


def _model_labels(part: Comparison) -> list[str]:
    """Bars of replicas that differ by other things are not to be compared, so those are named."""
    makings = part.values.groupby("model", sort=False)["replicas_differ_by"].first()
    return [
        textwrap.fill(short(model), 24) + f"\n({short(making, 24)})" * (makings.nunique() > 1)
        for model, making in makings.items()
    ]


def _beside_error(table: pd.DataFrame) -> pd.DataFrame:
    error = select(table, "rmse", OBSERVATIONAL).assign(condition=ERROR_BAR)
    return pd.concat([error, select(table, "disagreement")])


def _bars(ax: Axes, rows: pd.DataFrame, models: list[str], colours: dict[str, str], labelled: bool) -> None:
    """Whiskers are the deviation over seeds, or one run's interval."""
    places = pd.Index(models).get_indexer(rows["model"]) * (len(colours) + 1)
    places += pd.Index(list(colours)).get_indexer(rows["condition"])
    low = (rows["value"] - rows["deviation"]).fillna(rows["low"])
    high = (rows["value"] + rows["deviation"]).fillna(rows["high"])
    ax.barh(places, rows["value"], 0.86, color=list(rows["condition"].map(colours)))
    ax.hlines(places, low, high, color="black", linewidth=0.9)
    if labelled:
        for place, value, end in zip(places, rows["value"], np.fmax(high, rows["value"]), strict=True):
            ax.annotate(number(value), (end, place), (3, 0), textcoords="offset points", va="center", size=8)
        ax.margins(x=0.24)
    ax.set_xlim(left=0)
    ax.xaxis.set_major_locator(ticks(4))
    ax.tick_params(axis="y", length=0)
    ax.grid(False, axis="y")


@style.look()
def by_step(comparison: Comparison) -> Figure:
    """One dataset's disagreement, response and width over the horizon, with a row for each model."""
    steps, colours = comparison.steps, colours_of(comparison.conditions)
    metrics = [metric for metric in STEPWISE if (steps["metric"] == metric).any()]
    models = comparison.models
    size = (WIDTH / len(metrics), 1.7 + 1 / len(models))
    figure, axes = style.panels(len(models), len(metrics), size, sharex=True)
    curves = steps[steps["metric"].isin(metrics)].groupby(["model", "metric", "condition"], sort=False)
    for (model, metric, condition), curve in curves:
        ax, colour = axes[models.index(model), metrics.index(metric)], colours[condition]
        step, value, std = (curve[name].to_numpy() for name in ("step", "value", "deviation"))
        plain = condition == OBSERVATIONAL
        ax.plot(
            step, value, color=colour, marker="." if len(step) < 10 else "", linewidth=1.3, zorder=2 + plain
        )
        if not np.isnan(std).all():
            ax.fill_between(step, value - std, value + std, color=colour, alpha=0.15, linewidth=0)
    for ax in axes.flat:
        ax.set_ylim(bottom=0)
        ax.yaxis.set_major_locator(ticks(4))
        if not ax.lines:
            ax.set_yticks([])
            ax.text(0.5, 0.5, "does not apply", color=style.GREY, ha="center", transform=ax.transAxes)
    figure.align_ylabels(axes[:, 0])
    for metric, top, bottom in zip(metrics, axes[0], axes[-1], strict=True):
        top.set_title(SHOWN[metric])
        bottom.set_xlabel("steps ahead")
    axes[0, 0].xaxis.set_major_locator(ticks(6, integer=True))
    for model, ax in zip(models, axes[:, 0], strict=True) if len(models) > 1 else ():
        ax.set_ylabel(textwrap.fill(short(model), 24))
    _legend(figure, colours)
    return figure


@style.look()
def dose_response(sized: pd.DataFrame) -> Figure:
    """From `doses.curves`: a row for each intervention that has several sizes, and a line for each model."""
    families, colours = list(sized["family"].unique()), colours_of(list(sized["model"].unique()))
    metrics = [metric for metric in BY_DOSE if (sized["metric"] == metric).any()]
    figure, axes = style.panels(len(families), len(metrics), (WIDTH / len(metrics), 2.6))
    for (family, metric, model), curve in sized.groupby(["family", "metric", "model"], sort=False):
        ax = axes[families.index(family), metrics.index(metric)]
        ax.plot(curve["size"].to_numpy(), curve["value"].to_numpy(), "o-", color=colours[model], markersize=3)
        ax.vlines(curve["size"], curve["low"], curve["high"], color=colours[model], linewidth=0.9)
        ax.set(title=SHOWN[metric], xlabel=f"size of {short(family, 24)}")
    for ax in axes.flat:
        ax.set_ylim(bottom=0)
    if len(colours) > 1:
        _legend(figure, colours)
    return figure


@style.look()
def accuracy_and_robustness(comparison: Comparison) -> Figure:
    """One dataset's leaderboard. Each way of making replicas has a panel, so that none is ranked across."""
    accuracy = select(comparison.values, "mase", OBSERVATIONAL)
    points = select(comparison.values, HEADLINE, comparison.lead).merge(
        accuracy, on="model", suffixes=("", "_x")
    )
    groups, colours = points.groupby("replicas_differ_by", sort=False), colours_of(list(points["model"]))
    figure, axes = style.panels(1, len(groups), (WIDTH / len(groups), 3.2), sharex=True)
    for ax, (making, group) in zip(axes[0], groups, strict=True):
        colour = list(group["model"].map(colours))
        ax.hlines(group["value"], group["low_x"], group["high_x"], color=colour, linewidth=1)
        ax.vlines(group["value_x"], group["low"], group["high"], color=colour, linewidth=1)
        ax.scatter(group["value_x"], group["value"], color=colour, zorder=3)
        ax.set(title=f"replicas differ by {short(making)}", xlabel="MASE", ylim=(0, None))
    axes[0, 0].set_ylabel(f"scaled disagreement, {short(comparison.lead, 20)}")
    _legend(figure, colours)
    return figure


@style.look()
def training_loss(losses: pd.DataFrame) -> Figure:
    """From a table of step, replica and loss. Long curves are averaged over blocks of steps."""
    block = -(-int(losses["step"].max()) // MOST_LOSS_POINTS)
    curves = losses.groupby(["replica", (losses["step"] - 1).rename("block") // block])[
        ["step", "loss"]
    ].mean()
    figure, axes = style.panels(size=(WIDTH, 2.2))
    for _, curve in curves.groupby("replica"):
        axes[0, 0].plot(curve["step"].to_numpy(), curve["loss"].to_numpy(), linewidth=1)
    axes[0, 0].set(xlabel="training step", ylabel="loss")
    return figure

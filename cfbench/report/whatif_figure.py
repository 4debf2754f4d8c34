"""The plot of a what-if question: the two forecasts on the left, and their difference on the right."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cfbench.evaluation.answer import Answer
from cfbench.evaluation.checks.verdicts import FLAGS
from cfbench.report import style
from cfbench.report.drawing import WIDTH, date_axis, joint_legend, short, ticks
from cfbench.report.whatif_comparison import labels
from cfbench.report.whatif_text import all_series, featured, interval_name, listed_groups

SERIES_BESIDE_THE_SUM = 3


@style.look()
def whatif(answer: Answer) -> Figure:
    total, series = all_series(answer), list(featured(answer).items())
    series = series[:SERIES_BESIDE_THE_SUM] if total else series
    rows, has_doses = len(series) + bool(total), answer.by_dose["dose"].nunique() > 2
    figure, axes = style.panels(rows + has_doses, 2, (WIDTH / 2, 1.7 + 1.1 / rows), width_ratios=(3, 2))
    if total:
        _draw(axes[0], total, answer.by_step.rename(columns={"step": "ds"}), None, interval_name(answer))
        for ax in axes[0]:
            ax.set_xlabel("steps ahead")
    for pair, (name, ahead) in zip(axes[bool(total) :], series, strict=False):
        _draw(
            pair,
            short(name),
            ahead,
            answer.history[answer.history["unique_id"] == name],
            interval_name(answer),
        )
    if answer.summed:
        figure.supylabel(short(answer.target))
    if has_doses:
        _draw_doses(axes[-1, 0], answer.by_dose)
        axes[-1, 1].remove()
    joint_legend(figure, columns=6)
    return figure


@style.look()
def by_group(answer: Answer) -> Figure:
    rows = listed_groups(answer)
    names = [f"{rows.index.name} {label}" for label in rows.index]
    return _effects(rows, names, [style.GREEN] * len(rows), f"effect on {short(answer.target)}")


@style.look()
def side_by_side(rows: pd.DataFrame) -> Figure:
    flagged = rows["verdict"].isin(FLAGS)
    colours = [style.VERMILION if flag else style.GREEN for flag in flagged]
    return _effects(
        rows,
        list(labels(rows)),
        colours,
        "effect" + "; in red, the data contradicts the model" * bool(flagged.any()),
    )


def _effects(rows: pd.DataFrame, names: list[str], colours: list[str], unit: str) -> Figure:
    """A point and an interval for each row."""
    figure, axes = style.panels(1, 1, (WIDTH, 0.9 + 0.25 * len(rows)))
    ax, places = axes[0, 0], np.arange(len(rows))
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    ax.hlines(places, rows["low"], rows["high"], colours, alpha=0.5, linewidth=2)
    ax.scatter(rows["effect"], places, c=colours, zorder=3)
    ax.set_yticks(places, [short(name, 40) for name in names])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel(unit)
    return figure


def _times(rows: pd.DataFrame) -> pd.Series:
    return rows["ds"].dt.tz_localize(None) if rows["ds"].dtype.kind == "M" else rows["ds"]


def _draw(
    pair: np.ndarray, name: str, ahead: pd.DataFrame, history: pd.DataFrame | None, interval: str
) -> None:
    (left, right), times, marker = pair, _times(ahead), "." if len(ahead) < 20 else ""
    if history is not None:
        left.plot(_times(history), history["plain"], color=style.INK, linewidth=1, label="history")
        edited = history[history["intervened"].notna() & (history["intervened"] != history["plain"])]
        if len(edited):
            left.plot(
                _times(edited), edited["intervened"], "o", color=style.VERMILION, markersize=4, label="edited"
            )
    left.plot(times, ahead["plain"], color=style.BLUE, marker=marker, label="plain")
    left.plot(times, ahead["intervened"], color=style.VERMILION, marker=marker, label="intervened")
    right.axhline(0, color=style.GREY, linewidth=0.8)
    right.plot(times, ahead["effect"], color=style.GREEN, marker=marker, label="effect")
    if ahead["low"].notna().any():
        draw = right.fill_between if len(ahead) > 1 else right.vlines
        draw(times, ahead["low"], ahead["high"], color=style.GREEN, alpha=0.2, label=interval)
    left.set_title(name, loc="left")
    right.set_title("effect", loc="left")
    for ax in pair:
        ax.yaxis.set_major_locator(ticks(5))
        if times.dtype.kind == "M":
            date_axis(ax, 7)
        else:
            ax.xaxis.set_major_locator(ticks(8, integer=True))


def _draw_doses(ax: Axes, by_dose: pd.DataFrame) -> None:
    curves = by_dose.pivot(index="dose", columns="replica", values="effect_relative")
    ax.plot(curves.index, curves, color=style.GREEN, linewidth=0.6, alpha=0.4)
    ax.plot(curves.index, curves.mean(axis=1), color=style.GREEN, marker="o", markersize=4)
    ax.set_title("dose and response; a thin line is a replica", loc="left")
    ax.set_xlabel("multiple of the scenario's change")
    ax.yaxis.set_major_formatter(PercentFormatter(1))

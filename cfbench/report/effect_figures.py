"""The effects of set, shift and scale, for one model or many: in all, step by step, and by dose."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cfbench.evaluation.doses import curves
from cfbench.report import style
from cfbench.report.comparison import Comparison, select
from cfbench.report.drawing import WIDTH, colours_of, joint_legend, short, ticks
from cfbench.report.effect_findings import percent
from cfbench.report.exports import ReportTable
from cfbench.report.page import Picture, Section
from cfbench.report.summary import number

FAMILIES_DRAWN = 4
COLUMNS = {
    "effect_relative": ("effect", partial(percent, signed=True)),
    "effect_spread": ("± replicas", percent),
    "effect_true": ("true effect", partial(percent, signed=True)),
    "effect_total": ("total", number),
    "elasticity": ("elasticity", number),
    "unresponsive": ("no response", percent),
    "wrong_sign": ("wrong sign", percent),
    "out_of_range": ("out of range", percent),
    "entangled": ("entangled", percent),
}
TEXT = (
    "What each chosen change does to the mean forecast. An effect learnt from observational data is "
    "causal only if nothing unrecorded drives both the changed column and the target."
)
TABLE_CAPTION = (
    "The effect is a share of the plain forecasts, over all series and steps. The last columns are "
    "shares of the series changed: out of range where training never showed such a value, and entangled "
    "where the column moved together with another in training."
)


def effects_section(parts: Mapping[str, Comparison]) -> Section:
    """`parts` are datasets, by the ending of their files' names."""
    blocks: list[ReportTable | Picture] = []
    for ending, part in parts.items():
        if part.has("effect_relative"):
            caption = f"Effects on {part.datasets[0]}. Whiskers are standard deviations over replicas."
            blocks += [Picture(f"effects{ending}", caption, partial(effects, part)), _table(part, ending)]
    return Section("Effects", TEXT, blocks)


def _wide(part: Comparison) -> pd.DataFrame:
    """A row for each model and condition with an effect, with its `family` and, in a curve, its `size`."""
    rows = select(part.values, "effect_relative")[["model", "condition"]]
    values = part.values.pivot(index=["model", "condition"], columns="metric", values="value").reset_index()
    wide = rows.merge(values).merge(curves(rows), "left")
    return wide.assign(family=wide["family"].fillna(wide["condition"]))


def _table(part: Comparison, ending: str) -> ReportTable:
    wide = _wide(part)
    labels = ["model", "condition"] if len(part.models) > 1 else ["condition"]
    texts = {
        t: wide[m].map(show, na_action="ignore").fillna("") for m, (t, show) in COLUMNS.items() if m in wide
    }
    numbers = part.values[part.values["metric"].isin(COLUMNS)]
    title = f"Effects on {part.datasets[0]}"
    return ReportTable(
        f"effects{ending}", title, TABLE_CAPTION, wide[labels].assign(**texts), len(labels), numbers
    )


@style.look()
def effects(part: Comparison) -> Figure:
    """A row for each intervention: its effect by dose or by model, and step by step."""
    wide, colours = _wide(part), colours_of(part.models)
    wide = wide.reindex(columns=wide.columns.union(["effect_spread", "effect_true"]))
    families = list(wide.groupby("family", sort=False))[:FAMILIES_DRAWN]
    figure, axes = style.panels(len(families), 2, (WIDTH / 2, 2.8))
    for (left, right), (family, rows) in zip(axes, families, strict=True):
        (_by_dose if rows["size"].nunique() > 1 else _by_model)(left, rows.sort_values("size"), colours)
        left.set_title(f"{short(str(family))}: effect in all", loc="left")
        largest = rows.loc[rows["effect_relative"].abs().idxmax(), "condition"]
        for model, steps in select(part.steps, "effect", largest).groupby("model"):
            right.plot(
                steps["step"], steps["value"], color=colours[model], marker=".", label=short(model, 30)
            )
        right.axhline(0, color=style.GREY, linewidth=0.8)
        right.set_title(f"{short(largest)}: effect on the average series", loc="left")
        right.set_xlabel("steps ahead")
        right.xaxis.set_major_locator(ticks(8, integer=True))
    joint_legend(figure, columns=5)
    return figure


def _by_dose(ax: Axes, rows: pd.DataFrame, colours: Mapping[str, str]) -> None:
    for model, own in rows.groupby("model"):
        ax.errorbar(
            own["size"], own["effect_relative"], own["effect_spread"], color=colours[model], marker="."
        )
    truth = rows.groupby("size")["effect_true"].mean().dropna()
    if len(truth):
        ax.plot(truth.index, truth, "--", color=style.INK, linewidth=1, label="truth")
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    ax.set_xlabel("size")
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def _by_model(ax: Axes, rows: pd.DataFrame, colours: Mapping[str, str]) -> None:
    places, models = range(len(rows)), list(rows["model"])
    ax.barh(
        places, rows["effect_relative"], 0.6, xerr=rows["effect_spread"], color=[colours[m] for m in models]
    )
    if rows["effect_true"].notna().any():
        ax.axvline(rows["effect_true"].mean(), linestyle="--", color=style.INK, linewidth=1, label="truth")
    ax.set_yticks(places, [short(model, 24) for model in models])
    ax.set_ylim(max(len(rows), 2) - 0.4, -0.6 - (len(rows) == 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))

"""The check as a section of the report: measured against modelled by step, for one model or many."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from cfbench.evaluation.checks.verdicts import ALL, DECIDING_STEPS
from cfbench.report import style
from cfbench.report.comparison import Comparison
from cfbench.report.drawing import WIDTH, colours_of, joint_legend, short, ticks
from cfbench.report.exports import ReportTable
from cfbench.report.page import Picture, Section
from cfbench.report.summary import number, with_interval

PANELS = 4
CAPTION = (
    "What follows a surprise of 1 in each column, on {}: as the data shows it, with its 95% interval, and as "
    "the model has it. Positive columns are in logarithms, and others in their series' sizes."
)
TABLE_CAPTION = "The ratio is modelled ÷ measured, with its 95% interval; y is the target's own last value."
SEEDS_CAPTION = " Over several seeds, figures are means and the verdict is the commonest."


def check_section(parts: Mapping[str, Comparison]) -> Section:
    """`parts` are datasets, by the ending of their files' names."""
    blocks: list[ReportTable | Picture] = []
    for ending, part in parts.items():
        if len(rows := part.checks.dropna(subset="measured")):
            caption = CAPTION.format(part.datasets[0])
            blocks += [
                Picture(f"check{ending}", caption, partial(by_step, rows)),
                _table(rows, ending, bool((part.values["runs"] > 1).any())),
            ]
    return Section("Measured against modelled", blocks=blocks)


@style.look()
def by_step(checks: pd.DataFrame) -> Figure:
    steps = checks[checks["step"] != ALL].astype({"step": int})
    groups = list(steps.groupby(["column", "source"], sort=False))[:PANELS]
    figure, axes = style.panels(1, len(groups), (WIDTH / max(len(groups), 1.5), 2.8))
    colours = colours_of(list(steps["model"].unique()))
    for ax, (_, rows) in zip(axes[0], groups, strict=True):
        data = rows.drop_duplicates("step")
        step, measured, high = data[["step", "measured", "measured_high"]].to_numpy().T
        ax.errorbar(step, measured, high - measured, fmt="o", ms=3, color=style.INK, label="your data")
        for model, own in rows.groupby("model", sort=False):
            ax.plot(own["step"], own["modelled"], ".-", color=colours[str(model)], label=short(str(model)))
        column, source = data[["column", "source"]].iloc[0]
        ax.set_title("the last value" if column == "y" else f"{short(column, 24)}, by {source}", loc="left")
        ax.axhline(0, color=style.GREY, linewidth=0.7)
        ax.xaxis.set_major_locator(ticks(6, integer=True))
        ax.set_xlabel("steps ahead")
    axes[0, 0].set_ylabel("response of the target")
    joint_legend(figure, 4)
    return figure


def _table(checks: pd.DataFrame, ending: str, seeds: bool) -> ReportTable:
    rows = checks[checks["step"].isin(DECIDING_STEPS)]
    labels = ["model"] * (rows["model"].nunique() > 1) + ["column", "source", "step"]

    def texts(value: str, low: str, high: str) -> list[str]:
        bounded = rows[low].where(rows[high].abs() < float("inf"))
        return [
            "" if pd.isna(cells[0]) else with_interval(*cells)
            for cells in zip(rows[value], bounded, rows[high], strict=True)
        ]

    cells = rows[labels].assign(
        measured=texts("measured", "measured_low", "measured_high"),
        modelled=rows["modelled"].map(lambda value: "" if pd.isna(value) else number(value)),
        ratio=texts("ratio", "low", "high"),
        verdict=rows["verdict"].str.replace("_", " "),
    )
    title = f"The check on {rows['dataset'].iloc[0]}"
    return ReportTable(
        f"check{ending}", title, TABLE_CAPTION + SEEDS_CAPTION * seeds, cells, len(labels), rows
    )

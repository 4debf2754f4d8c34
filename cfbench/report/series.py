"""Single series before and after an intervention, as in Figure 1 of Vankadara et al. (2022)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cfbench.data.task import Dataset
from cfbench.evaluation.evidence import OBSERVATIONAL
from cfbench.evaluation.results import Results
from cfbench.report import style
from cfbench.report.comparison import select
from cfbench.report.drawing import WIDTH, joint_legend, short, ticks
from cfbench.report.exports import ReportTable
from cfbench.report.findings import HEADLINE
from cfbench.report.summary import SHOWN, number

# The first of these that a run has decides which series are worst.
RANKED_BY = (HEADLINE, "response", "mase")
LISTED, DRAWN = 10, 3
REPLICA_COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.PURPLE, style.SKY)
EDIT_COLOUR = "#D7191C"
HISTORY_SHOWN = (12, 400)


@dataclass(frozen=True)
class Ranking:
    """A run's series, worst first: by how much one metric rises under one condition."""

    results: Results
    dataset: Dataset
    condition: str
    metric: str
    ids: list[str]
    criterion: str

    @classmethod
    def of(cls, results: Results, dataset: Dataset, condition: str) -> Ranking | None:
        for metric in RANKED_BY:
            under, plain = (
                select(results.by_series, metric, name).set_index("unique_id")["value"]
                for name in (condition, OBSERVATIONAL)
            )
            if len(under):
                rises = len(plain) > 0 and condition != OBSERVATIONAL
                worst_first = (under - plain if rises else under).sort_values(ascending=False, kind="stable")
                criterion = f"{'the rise in ' * rises}{SHOWN[metric]} under {condition}"
                return cls(results, dataset, condition, metric, list(worst_first.index), criterion)
        return None

    @property
    def example_rank(self) -> int:
        """Far enough up to show the effect, without being the extreme."""
        return len(self.ids) // 10

    def example(self) -> Figure:
        return _before_and_after(self, [self.ids[self.example_rank]])

    def worst(self) -> Figure:
        return _before_and_after(self, self.ids[:DRAWN])

    def table(self, name: str) -> ReportTable:
        ids, by_series = self.ids[:LISTED], self.results.by_series
        listed = by_series[by_series["unique_id"].isin(ids)].astype({"unique_id": str})
        wanted = [(self.metric, OBSERVATIONAL), (self.metric, self.condition)]
        wanted += [("response", self.condition), ("dose", self.condition), ("mase", OBSERVATIONAL)]
        parts = {key: rows for key in wanted if len(rows := select(listed, *key))}
        cells = pd.DataFrame(index=pd.Index(ids, name="series"))
        for (metric, condition), rows in parts.items():
            cells[f"{SHOWN[metric].partition(' (')[0]}, {condition}"] = rows.set_index("unique_id")[
                "value"
            ].map(number)
        numbers = pd.DataFrame({"unique_id": ids}).merge(pd.concat(parts.values()))
        title = (
            f"The {len(ids)} worst of {len(self.ids):,} series" if len(ids) < len(self.ids) else "Each series"
        )
        caption = f"By {self.criterion}."
        return ReportTable(name, title, caption, cells.fillna("").reset_index(), 1, numbers)


@style.look()
def _before_and_after(ranking: Ranking, ids: Sequence[str]) -> Figure:
    conditions = list(dict.fromkeys([OBSERVATIONAL, ranking.condition]))
    size = (WIDTH / len(conditions), 1.8 + 1.1 / len(ids))
    figure, axes = style.panels(len(ids), len(conditions), size, sharex=True, sharey="row")
    for row, unique_id in zip(axes, ids, strict=True):
        _draw_series(row, ranking, unique_id, conditions)
    for ax in axes[-1]:
        ax.set_xlabel("steps ahead")
    axes[0, 0].xaxis.set_major_locator(ticks(7, integer=True))
    joint_legend(figure, columns=6)
    return figure


def _draw_series(axes: Sequence[Axes], ranking: Ranking, unique_id: str, conditions: Sequence[str]) -> None:
    """The test window in which the forecasts under the last condition lie furthest apart."""
    dataset, results = ranking.dataset, ranking.results
    row = dataset.panel.ids.index(unique_id)
    panel = dataset.panel.select(slice(row, row + 1))
    rows = results.forecasts[results.forecasts["unique_id"] == unique_id]
    rows = rows.assign(mean=rows["mean"].fillna(rows["q50"]))
    shape = (-1, dataset.windows, dataset.horizon, 3)  # replicas first; last the mean and the 80% interval
    forecasts = [
        rows.loc[rows["condition"] == c, ["mean", "q10", "q90"]].to_numpy().reshape(shape) for c in conditions
    ]
    compared = forecasts[-1] if len(forecasts[-1]) > 1 else np.concatenate(forecasts)
    window = int(compared[..., 0].var(0).sum(-1).argmax())

    cutoff = dataset.cutoff(window)
    back = min(int(np.clip(max(dataset.horizon, 2 * panel.clock.season), *HISTORY_SHOWN)), cutoff)
    shown = panel.between(cutoff - back, cutoff + dataset.horizon)
    values, steps = shown.with_gaps()[0].numpy(), np.arange(1 - back, dataset.horizon + 1)
    moments = int(shown.ends[0]) - dataset.horizon - 1 + steps
    dates = panel.clock.labels(moments)
    edits = results.edits[results.edits["unique_id"] == unique_id]
    edits = edits[edits["cutoff"] == dates[back - 1]]

    for ax, condition, replicas in zip(axes, conditions, forecasts, strict=True):
        own = edits[edits["condition"] == condition]
        places = dates.get_indexer(own["ds"])
        _draw_history(ax, steps, values, own[places >= 0].assign(place=places[places >= 0]))
        if condition == OBSERVATIONAL:
            ax.plot(
                steps[back:],
                values[back:],
                ":",
                color=style.INK,
                linewidth=1,
                label="what happened",
                zorder=3,
            )
        for replica, (forecast, colour) in enumerate(zip(replicas[:, window], REPLICA_COLOURS, strict=False)):
            mean, low, high = forecast.T
            label = f"replica {replica}" if len(replicas) > 1 else "forecast"
            ax.plot(steps[back:], mean, color=colour, marker="." if len(mean) < 10 else "", label=label)
            ax.fill_between(
                steps[back:], low, high, color=colour, alpha=0.3 / max(len(replicas), 2), linewidth=0
            )
        plain_title = (
            short(unique_id, 30) + f", after {panel.clock.label(int(moments[back - 1]))}" * panel.clock.shared
        )
        ax.set_title(plain_title if condition == OBSERVATIONAL else f"under {short(condition)}", loc="left")
        ax.yaxis.set_major_locator(ticks(5))


def _draw_history(ax: Axes, steps: np.ndarray, values: np.ndarray, edits: pd.DataFrame) -> None:
    """Edits to the target are points. Where a covariate was edited, the background is shaded."""
    target, edited = edits[edits["column"] == ""], values.copy()
    places = target["place"].to_numpy()
    edited[places] = target["value"]
    ax.plot(steps[steps <= 0], edited[steps <= 0], color=style.INK, linewidth=1, label="history")
    if len(places):
        ax.vlines(
            steps[places], values[places], edited[places], color=EDIT_COLOUR, linewidth=0.8, linestyle=":"
        )
        ax.plot(steps[places], values[places], "o", color=style.GREY, markersize=4, markerfacecolor="white")
        ax.plot(
            steps[places],
            edited[places],
            "o",
            color=EDIT_COLOUR,
            markersize=5,
            label="intervention",
            zorder=4,
        )
    for column, cells in edits[edits["column"] != ""].groupby("column"):
        first, last = steps[cells["place"].min()], steps[cells["place"].max()]
        label = f"edited: {short(column, 24)}"
        ax.axvspan(first - 0.5, last + 0.5, color=EDIT_COLOUR, alpha=0.06, linewidth=0, label=label)

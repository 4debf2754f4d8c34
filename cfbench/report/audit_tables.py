"""The report's tables: those of Vankadara et al. (2022), the leaderboard and every metric."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from cfbench.evaluation.evidence import OBSERVATIONAL
from cfbench.report.comparison import Comparison, select
from cfbench.report.exports import ReportTable
from cfbench.report.findings import HEADLINE
from cfbench.report.summary import SHOWN, with_deviation, with_interval

DISAGREEMENTS = {
    HEADLINE: "scaled median",
    "disagreement_mean": "mean (Def. 5.1)",
    "disagreement": "pooled RMS",
}
ONE_RUN = "Brackets are 95% bootstrap intervals, for these fitted replicas and these dates only."
OVER_SEEDS = "Mean ± standard deviation over seeds."


def results(comparison: Comparison) -> ReportTable:
    """The few metrics that a person needs, and the headline's change."""
    values, ratios = comparison.values, select(comparison.ratios, HEADLINE)
    parts = []
    for metric, label in SHOWN.items():
        parts.append(select(values, metric).assign(measure=label))
        if metric == HEADLINE:
            parts.append(ratios.assign(measure="disagreement ÷ observational", metric=f"{HEADLINE}_ratio"))
    return _by_condition("summary", "Results", _joined(parts), comparison, ["measure"])


def widths(comparison: Comparison) -> ReportTable:
    return _by_condition("width", "80% prediction width", select(comparison.values, "width80"), comparison)


def disagreements(comparison: Comparison) -> list[ReportTable]:
    """Over the whole horizon, and at the second step. For several models, each measure has its own table."""
    spans = {"all": comparison.values, "second": comparison.at_step(2)}
    rows = {
        metric: _joined([select(table, metric).assign(steps=span) for span, table in spans.items()])
        for metric in DISAGREEMENTS
    }
    if len(comparison.datasets) == len(comparison.models) == 1:
        together = _joined([rows[metric].assign(measure=label) for metric, label in DISAGREEMENTS.items()])
        return [_by_condition("disagreement", "Disagreement", together, comparison, ["measure", "steps"])]
    return [
        _by_condition(metric, f"Disagreement, {label},", rows[metric], comparison, ["steps"])
        for metric, label in DISAGREEMENTS.items()
    ]


def every_metric(comparison: Comparison) -> ReportTable:
    return _by_condition("every_metric", "Every metric", comparison.values, comparison, ["metric"])


def _joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def _texts(rows: pd.DataFrame, as_deviation: pd.Series | bool) -> list[str]:
    return [
        with_deviation(row.value, row.deviation) if spread else with_interval(row.value, row.low, row.high)
        for row, spread in zip(rows.itertuples(), (rows["runs"] > 1) & as_deviation, strict=True)
    ]


def _by_condition(
    name: str, title: str, rows: pd.DataFrame, comparison: Comparison, more_labels: Sequence[str] = ()
) -> ReportTable:
    """Conditions across. A dataset or model that all rows share moves to the title."""
    rows = comparison.values[["dataset", "model"]].drop_duplicates().merge(rows)  # in the report's order
    labels = ["dataset", "model", *more_labels]
    wide = rows.assign(text=_texts(rows, True)).pivot(index=labels, columns="condition", values="text")
    conditions = [condition for condition in comparison.conditions if condition in wide]
    wide = wide.reindex(pd.MultiIndex.from_frame(rows[labels].drop_duplicates()), columns=conditions)
    cells = wide.fillna("").rename_axis(columns=None).reset_index(allow_duplicates=True)
    if len(comparison.datasets) == 1:
        alone = len(comparison.models) == 1 and len(labels) > 2
        title += f"{f' of {comparison.models[0]}' if alone else ''} on {comparison.datasets[0]}"
        cells = cells.iloc[:, 1 + alone :]
    several = rows["runs"] > 1
    notes = [OVER_SEEDS] * int(several.any()) + [ONE_RUN] * int(rows.loc[~several, "low"].notna().any())
    makings = rows[rows["metric"].isin(DISAGREEMENTS)].groupby("replicas_differ_by")["model"].unique()
    if len(makings) > 1:
        listed = "; ".join(f"{making} for {', '.join(models)}" for making, models in makings.items())
        notes.append(f"Compare disagreement only where replicas differ by the same thing: {listed}.")
    numbers = rows.drop(columns="measure", errors="ignore")
    return ReportTable(
        name, title.rstrip(","), " ".join(notes), cells, len(cells.columns) - len(conditions), numbers
    )


def leaderboard(part: Comparison, name: str = "leaderboard") -> ReportTable:
    """One dataset's accuracy beside robustness, which is ranked only among replicas of one making."""
    values, lead = part.values, part.lead
    columns = {
        "MASE": select(values, "mase", OBSERVATIONAL),
        "wQL": select(values, "wql", OBSERVATIONAL),
        f"disagreement, {OBSERVATIONAL}": select(values, HEADLINE, OBSERVATIONAL),
        f"disagreement, {lead}": select(values, HEADLINE, lead),
        f"response, {lead}": select(values, "response", lead),
        f"causal RMSE, {lead}": select(values, "causal_rmse", lead),
    }
    cells = values.groupby("model", sort=False)["runs"].max().astype(str).to_frame("seeds")
    for label, rows in columns.items():
        if len(rows):
            cells[label] = pd.Series(_texts(rows, rows["low"].isna()), rows["model"])
    headline = select(values, HEADLINE, lead).set_index("model")
    unranked = headline.index.intersection(part.unresponsive)
    headline = headline.drop(unranked)
    peers = headline.groupby("replicas_differ_by")["value"]
    ranks = peers.rank(method="min").astype("Int64").rename("robustness_rank")
    if len(ranks):
        places = (ranks.astype(str) + " of " + peers.transform("size").astype(str)).replace("1 of 1", "alone")
        cells["robustness rank"] = places + " [" + headline["replicas_differ_by"] + "]"
    if len(unranked):
        cells.loc[unranked, "robustness rank"] = "none [responds too little]"
    numbers = values.merge(_joined(list(columns.values()))).join(ranks, "model")
    caption = (
        f"Most accurate first. The rank is by disagreement under {lead}, only among models whose replicas "
        "differ by the same thing, and that respond. "
        "Ranges are 95% intervals for these dates: a bootstrap over series, "
        "joined by a t-interval over seeds. With one seed they hold for its fitted replicas only. "
        "Where there is no interval, ± is the deviation over seeds."
    )
    return ReportTable(
        name, f"Leaderboard on {part.datasets[0]}", caption, cells.fillna("").reset_index(), 1, numbers
    )

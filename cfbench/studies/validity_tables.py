"""How well each figure that needs no truth ranks the true error, and how far it falls short of it."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd
from scipy import special

from cfbench.evaluation.evidence import OBSERVATIONAL

AVOIDABLE = "causal_rmse_excess"
# Each signal, with the true error that it speaks of: only plain error and width include the future's noise.
SIGNALS = {
    "plain_error": "causal_rmse",
    "disagreement": AVOIDABLE,
    "floor": AVOIDABLE,
    "estimate": AVOIDABLE,
    "width": "causal_rmse",
}
# What is ranked, by what is held fixed.
SCOPES = {"models": ["simulator", "condition"], "interventions": ["simulator", "model"], "all": []}
WIDTH_IN_DEVIATIONS = 2 * special.ndtri(0.9)
FEWEST_RANKED = 3


def tables(cases: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """From one row for each simulator, model and condition."""
    signals = with_signals(cases)
    ranks, shortfall = _ranks(signals), _shortfall(signals)
    by_scope = ranks.pivot(index="signal", columns="ranking", values="spearman")[list(SCOPES)]
    summary = by_scope.add_prefix("ranks_").join(
        shortfall.set_index("signal")[["median", "most"]].add_prefix("short_")
    )
    return {
        "summary.csv": summary.loc[list(SIGNALS)].reset_index(),
        "ranks.csv": ranks,
        "shortfall.csv": shortfall,
        "coverage.csv": _coverage(cases),
        "cases.csv": cases,
    }


def with_signals(cases: pd.DataFrame) -> pd.DataFrame:
    """The intervened cases, with every signal and true error in standard deviations of the series."""
    is_plain = cases["condition"] == OBSERVATIONAL
    plain = cases[is_plain].set_index(["simulator", "model"])["rmse"].rename("plain_error")
    rows = cases[~is_plain].join(plain, on=["simulator", "model"])
    rows = rows.assign(floor=rows["causal_rmse_floor"], width=rows["width80"] / WIDTH_IN_DEVIATIONS)
    rows["estimate"] = rows["causal_rmse_estimate"]
    sized = [*SIGNALS, *dict.fromkeys(SIGNALS.values())]
    labels = rows[["simulator", "model", "replicas_differ_by", "condition"]]
    return labels.join(rows[sized].div(rows["deviation"], axis=0))


def _ranks(signals: pd.DataFrame) -> pd.DataFrame:
    """Spearman's correlation with the avoidable error; intervals from leaving out one simulator at a time."""
    # Disagreement between bootstrap weights is not ranked against that between seeds.
    peers = signals[signals["replicas_differ_by"] == signals["replicas_differ_by"].mode()[0]]
    simulators, rows = signals["simulator"].unique(), []
    for signal in SIGNALS:
        for scope, fixed in SCOPES.items():
            cases = (signals if "model" in fixed else peers).dropna(subset=signal)
            if fixed:
                each = pd.Series(
                    {key: _spearman(group, signal) for key, group in cases.groupby(fixed)}, dtype=float
                )
                owner = each.index.get_level_values(0)
                value, fewer = each.mean(), [each[owner != name].mean() for name in simulators]
            else:
                value = _spearman(cases, signal)
                fewer = [_spearman(cases[cases["simulator"] != name], signal) for name in simulators]
            margin = special.stdtrit(len(fewer) - 1, 0.975) * math.sqrt((len(fewer) - 1) * np.var(fewer))
            rows.append((signal, scope, value, *np.clip([value - margin, value + margin], -1, 1)))
    return pd.DataFrame(rows, columns=["signal", "ranking", "spearman", "low", "high"])


def _spearman(cases: pd.DataFrame, signal: str) -> float:
    """NaN where the signal does not vary, as plain error does not between interventions."""
    return cases[[signal, AVOIDABLE]].corr("spearman", min_periods=FEWEST_RANKED).iloc[0, 1]


def _shortfall(signals: pd.DataFrame) -> pd.DataFrame:
    """The true error ÷ each signal: above 1, the signal understates it."""
    rows = []
    for signal, truth in SIGNALS.items():
        ratio = (signals[truth] / signals[signal]).dropna()
        rows.append((signal, truth, *ratio.quantile([0, 0.1, 0.5, 0.9, 1], "nearest"), (ratio > 1).mean()))
    return pd.DataFrame(
        rows, columns=["signal", "truth", "least", "q10", "median", "q90", "most", "understated"]
    )


def _coverage(cases: pd.DataFrame) -> pd.DataFrame:
    """Of the 80% interval, over the simulators."""
    covered = cases.groupby(["model", "condition"], sort=False)["coverage80"]
    return covered.agg(mean="mean", median="median", least="min").reset_index()

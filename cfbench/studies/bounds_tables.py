"""Summaries of the simulation study's rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from cfbench.studies.bounds import SETTING

BUCKETS = 20
KEYS = [*SETTING, "estimator"]

Figures = dict[str, float]


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each setting and estimator. `gap` here is |G − S|."""
    return _per_group(rows, lambda group: [_summarise(group)])


def buckets(rows: pd.DataFrame) -> pd.DataFrame:
    """Each setting's processes in 20 equal parts, by rising κ: the data of Figures 3, 11, 13 and 14."""

    def by_kappa(group: dict[str, np.ndarray]) -> list[Figures]:
        ranked = np.argsort(group["kappa"], kind="stable")
        parts = np.array_split(ranked, min(BUCKETS, len(ranked)))
        return [_bucket({name: values[part] for name, values in group.items()}) for part in parts]

    return _per_group(rows, by_kappa)


def _per_group(
    rows: pd.DataFrame, describe: Callable[[dict[str, np.ndarray]], list[Figures]]
) -> pd.DataFrame:
    records = []
    with np.errstate(all="ignore"):  # an unstable fit's risk can overflow, and an AR(1)'s sharp bound is 0
        for key, group in rows.groupby(KEYS, sort=False, observed=True):
            columns = {name: group[name].to_numpy() for name in rows.columns.difference(KEYS)}
            records += [dict(zip(KEYS, key, strict=True)) | figures for figures in describe(columns)]
    return pd.DataFrame(records)


def _gaps(group: dict[str, np.ndarray]) -> Figures:
    gap = np.abs(group["gap"])
    median, q90 = np.quantile(gap, [0.5, 0.9])
    return {
        "processes": len(gap),
        "kappa_median": np.median(group["kappa"]),
        "gap_mean": gap.mean(),
        "gap_sd": gap.std(),
        "gap_median": median,
        "gap_q90": q90,
        "gap_max": gap.max(),
        "theorem_finite": np.isfinite(group["theorem_bound"]).mean(),
    }


def _summarise(group: dict[str, np.ndarray]) -> Figures:
    beyond_rounding = np.abs(group["gap"]) * (1 - 1e-6) - 1e-12
    return _gaps(group) | {
        "statistical_median": np.median(group["statistical"]),
        "causal_median": np.median(group["causal"]),
        "causal_over_twice": np.mean(group["causal"] > 2 * group["statistical"]),
        "paper_over_sharp_median": np.median(group["paper_bound"] / group["sharp_bound"]),
        "paper_violations": int(np.sum(beyond_rounding > group["paper_bound"])),
        "sharp_violations": int(np.sum(beyond_rounding > group["sharp_bound"])),
    }


def _bucket(group: dict[str, np.ndarray]) -> Figures:
    theorem = group["theorem_bound"] - group["statistical"]  # as Vankadara et al. draw it: a bound on G − S
    finite = theorem[np.isfinite(theorem)]
    return _gaps(group) | {
        "paper_bound_max": group["paper_bound"].max(),
        "sharp_bound_max": group["sharp_bound"].max(),
        "theorem_bound_max": finite.max() if len(finite) else np.nan,
    }

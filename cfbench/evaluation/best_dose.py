"""`best=`: the multiple of a scenario's change that does best, within the range of the training data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError
from cfbench.evaluation.interventions.scenario import Scenario

DOSES_SEARCHED, DOSES_INTERPOLATED = 9, 1001
SUPPORTED_SHARE = 0.9  # of the changed cells stay within the range that their series had in training


def supported_doses(train: Panel, query: Query, scenario: Scenario) -> list[float]:
    """Evenly spread from the lowest such dose to the highest."""
    columns = [train.covariates.get(change.column or "") for change in scenario.changes]
    if any(column is None or column.categories or column.is_flag() for column in columns):
        raise InputError("best= needs a scenario that changes only covariates with amounts, such as a price.")
    lowest, highest = [], []
    for edit in scenario.edits(query):
        seen, old = (
            train.covariates[str(edit.column)].values,
            query.timeline(edit.column)[edit.series, edit.step + query.history.length],
        )
        ends = torch.stack([seen.nan_to_num(torch.inf).amin(1), seen.nan_to_num(-torch.inf).amax(1)])
        low, high = ((ends[:, edit.series] - old) / (edit.value - old)).aminmax(dim=0)
        lowest.append(np.nanquantile(low.numpy(), SUPPORTED_SHARE, method="higher"))
        highest.append(np.nanquantile(high.numpy(), 1 - SUPPORTED_SHARE, method="lower"))
    if not lowest or not -np.inf < max(lowest) < min(highest) < np.inf:
        raise InputError(
            "best= has nothing to search: in training, these columns never moved from the plan in this way."
        )
    return np.linspace(max(lowest), min(highest), DOSES_SEARCHED).round(9).tolist()


def best_dose(by_dose: pd.DataFrame, searched: Sequence[float], goal: str) -> dict[str, float]:
    """Rows of the summary. Between the doses tried, the replicas' mean effect follows a cubic spline."""
    from scipy.interpolate import CubicSpline

    curve = by_dose.groupby("dose")[["effect_total", "effect_relative"]].mean().loc[list(searched)]
    doses = np.linspace(searched[0], searched[-1], DOSES_INTERPOLATED)
    effects = CubicSpline(searched, curve.fillna(0.0))(doses)
    at = effects[:, 0].argmax() if goal == "max" else effects[:, 0].argmin()
    return {
        "best_dose": doses[at],
        "best_effect_total": effects[at, 0],
        "best_effect_relative": effects[at, 1],
        "lowest_dose": searched[0],
        "highest_dose": searched[-1],
    }

"""A query as a GluonTS dataset, whose fields mean what they mean there."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

from cfbench.data import masked
from cfbench.data.clock import Clock, period_frequency
from cfbench.data.edits import Query
from cfbench.data.panel import Covariate, Panel
from cfbench.preprocessing.covariates import ColumnCode

Entry = dict[str, Any]
Codes = Mapping[str, ColumnCode]  # covariates to standardise or turn into indicators; others go as they are

_PREFIXES = {"known": "feat_dynamic", "past": "past_feat_dynamic", "static": "feat_static"}
_STAND_INS = {4: "QE", 5: "B", 12: "ME", 24: "h", 52: "W"}


def frequency_of(clock: Clock) -> str:
    """GluonTS needs even dates, so numbered and uneven steps borrow a frequency with their season."""
    return clock.freq or _STAND_INS.get(clock.season, "D")


def field_of(covariate: Covariate, coded: bool) -> str:
    return _PREFIXES[covariate.role] + ("_real" if coded or covariate.categories is None else "_cat")


def features(query: Query, codes: Codes) -> dict[str, np.ndarray]:
    """Each field [series, features, time], or [series, features] if static, in the covariates' order."""
    parts: dict[str, list[torch.Tensor]] = {}
    for name, covariate in query.history.covariates.items():
        line = query.timeline(name) if covariate.role == "known" else covariate.values
        if name in codes:
            columns = codes[name].apply(line, covariate.categories, torch.float32).mT
        elif covariate.role == "static" and covariate.categories is not None:
            columns = line.nan_to_num(len(covariate.categories))[:, None]  # missing is a category of its own
        else:
            columns = masked.filled(line.nan_to_num(0.0), ~line.isnan())[:, None]
        field = field_of(covariate, name in codes)
        parts.setdefault(field, []).append(columns[..., 0] if covariate.role == "static" else columns)
    return {
        field: torch.cat(columns, 1).numpy().astype(np.int64 if field.endswith("_cat") else np.float32)
        for field, columns in parts.items()
    }


def entries(query: Query, codes: Codes) -> list[Entry]:
    """Each series from its first observation on. Known covariates run on over the horizon."""
    history, fields = query.history, features(query, codes)
    first, targets = history.first_observed(), history.with_gaps().float().numpy()
    return [
        {
            "item_id": item,
            "start": start,
            "target": targets[row, column:],
            **{
                f: values[row] if values.ndim == 2 else values[row, :, column:]
                for f, values in fields.items()
            },
        }
        for row, (item, start, column) in enumerate(
            zip(history.ids, _periods(history, first), first.tolist(), strict=True)
        )
    ]


def _periods(panel: Panel, columns: torch.Tensor) -> pd.PeriodIndex:
    clock = panel.clock if panel.clock.freq else Clock.of_dates("2000-01-01", frequency_of(panel.clock))
    dates = clock.labels((panel.ends - panel.length + columns).numpy())
    return dates.tz_localize(None).to_period(period_frequency(frequency_of(clock)))

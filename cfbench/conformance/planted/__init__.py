"""The planted-truth suite: small seeded panels with a known answer, and how near a model comes to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from cfbench import pool, progress
from cfbench.conformance.outcomes import FAILED, NOT_APPLICABLE, PASSED, NotApplicable
from cfbench.conformance.planted import forecasts, interventions
from cfbench.conformance.planted.case import Case
from cfbench.errors import ModelError, require_choice, require_count
from cfbench.models.external.ensemble import as_forecaster

FAMILIES = {family.__name__: family for family in (*forecasts.FAMILIES, *interventions.FAMILIES)}
COLUMNS = ["family", "outcome", "measure", "value", "least", "most"]


def planted_truth(model: Any, families: Sequence[str] | None = None, seed: int = 0) -> pd.DataFrame:
    """Fit any forecaster that `cfbench.audit` takes to each family of panels, and score it.

    A row is one measure, which has `passed` if its value lies from `least` to `most`, and otherwise `failed`.
    A family that is `not applicable`, or in which the model raises an error, has one row that says why.
    """
    names = list(FAMILIES) if families is None else [families] if isinstance(families, str) else families
    for name in names:
        require_choice("A family", name, FAMILIES)
    require_count("seed", seed, least=0)
    forecaster, rows = as_forecaster(model), list[tuple]()
    with pool.workers(), progress.task("Families", len(names)) as advance:
        for name in names:
            try:
                measures = list(FAMILIES[name](Case(forecaster, name, seed)))
                rows += [(name, PASSED if one.holds else FAILED, *one) for one in measures]
            except NotApplicable as reason:
                rows.append((name, NOT_APPLICABLE, str(reason)))
            except ModelError as error:
                rows.append((name, FAILED, str(error)))
            advance(1)
    return pd.DataFrame([dict(zip(COLUMNS, row, strict=False)) for row in rows], columns=COLUMNS)

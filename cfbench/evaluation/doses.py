"""Dose-response curves: the conditions NAME=SIZE of an intervention with a list of sizes."""

from __future__ import annotations

import pandas as pd


def curves(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of those conditions, with the further columns `family` and `size`, in order of size."""
    parts = table["condition"].astype(str).str.extract(r"(?s)^(.*)=([^=]*)$")
    sized = table.assign(family=parts[0], size=pd.to_numeric(parts[1], errors="coerce"))
    return sized.dropna(subset="size").sort_values(["family", "size"], kind="stable", ignore_index=True)

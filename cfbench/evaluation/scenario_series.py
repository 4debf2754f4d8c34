"""Which series a scenario's rows mean: one, a group or all of them."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfbench.data.groups import series_labels
from cfbench.data.limits import MAX_FORECAST_CELLS
from cfbench.data.panel import Panel
from cfbench.data.readers import Table
from cfbench.errors import require_count, some_of


class ChosenSeries(NamedTuple):
    series: np.ndarray  # rows of the panel, for one row of the scenario after another
    counts: np.ndarray  # [rows of the scenario]
    names: list[str]  # likewise, as a note tells them


def chosen_series(table: Table, panel: Panel, ids: np.ndarray, current: np.ndarray) -> ChosenSeries:
    """A group is named by labels: in columns of their own, or as an id such as brand=2, or just as 2."""
    labels, single = series_labels(panel), pd.Index(panel.ids).get_indexer(ids)
    given = {name: table.texts(name) for name in labels if name in table.cells and name != "unique_id"}
    members: dict[tuple[str, ...], dict[object, np.ndarray]] = {(): {(): np.flatnonzero(current)}}
    series, names = [], []
    for at, (name, row) in enumerate(zip(ids, single, strict=True)):
        wanted = {column: texts[at] for column, texts in given.items() if texts[at]}
        if row >= 0:
            if wrong := [
                f"{column} {label!r}" for column, label in wanted.items() if labels[column].iat[row] != label
            ]:
                raise table.error(at, f"{name!r} does not have {wrong[0]}.")
            series.append(np.array([row]))
            names.append(repr(name))
            continue
        wanted |= _group_named(table, at, name, labels, panel.ids) if name else {}
        if (by := tuple(wanted)) not in members:
            members[by] = {key: group.index.to_numpy() for key, group in labels[current].groupby(list(by))}
        names.append(
            " and ".join(f"{column} {label!r}" for column, label in wanted.items()) or "every series"
        )
        if (found := members[by].get(tuple(wanted.values()))) is None:
            raise table.error(
                at,
                f"no current series has {names[-1]}. Its {by[0]} can be {some_of(labels[by[0]].unique())}.",
            )
        series.append(found)
    counts = np.array(list(map(len, series)))
    require_count("The number of cells in the scenario", int(counts.sum()), most=MAX_FORECAST_CELLS)
    return ChosenSeries(np.concatenate(series), counts, names)


def _group_named(
    table: Table, at: int, name: str, labels: pd.DataFrame, ids: Sequence[str]
) -> dict[str, str]:
    column, _, label = (part.strip() for part in name.partition("="))
    if label and column in labels:
        return {column: label}
    holders = [column for column in labels if (labels[column] == name).any()]
    if len(holders) > 1:
        raise table.error(
            at, f"{name!r} may be a {' or a '.join(holders)}. Write it as in {holders[0]}={name}."
        )
    if not holders:
        raise table.error(
            at, f"there is no series {name!r}.{suggestion(name, ids)} The run has {some_of(ids)}."
        )
    return {holders[0]: name}


def suggestion(name: str, names: Sequence[str]) -> str:
    by_case = {other.casefold(): other for other in names[:10_000]}
    close = get_close_matches(name.casefold(), by_case, n=1, cutoff=0.75)
    return f" Did you mean {by_case[close[0]]!r}?" if close else ""

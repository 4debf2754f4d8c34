"""Which columns name a series. Where they allow two readings, the user is asked."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cfbench.data.limits import MAX_SERIES, require_panel_fits
from cfbench.data.readers import cells
from cfbench.data.readers.cells import FIGURES, Kind, called, plain_name
from cfbench.data.readers.table import Factorised, Table
from cfbench.errors import some_of

_SAMPLED_ROWS = 100_000
_SHORTEST_SERIES = 4  # rows; a label that changes more often than that is a remark


def series_of(table: Table, columns: Sequence[str]) -> Factorised:
    """The series of each row. An id that spans several columns is joined with slashes."""
    codes, ids = np.zeros(len(table), np.int32), [""]
    for at, column in enumerate(columns):
        if len(table) > MAX_SERIES:
            require_panel_fits(len(table.distinct(column).values), 1)
        part, labels = table.labels(column)
        if part.min() < 0:
            part, labels = part + 1, ["", *labels]
        if at == 0:
            codes, ids = part, labels
            continue
        codes, pairs = pd.factorize(codes * np.int64(len(labels)) + part)
        require_panel_fits(len(pairs), 1)
        ids = [f"{ids[pair // len(labels)]}/{labels[pair % len(labels)]}" for pair in pairs.tolist()]
        if len(set(ids)) < len(ids):
            raise table.refusal(f"joining {some_of(columns)} with / gives two series one id. Rename one.")
    if columns and (blank := "/" * (len(columns) - 1)) in ids:
        row = int((codes == ids.index(blank)).argmax())
        raise table.error(row, f"{some_of(columns)} is empty. Every row needs its series' id.")
    return Factorised(codes, ids)


def find_ids(table: Table, time: list[str], kinds: dict[str, Kind], has_value: bool) -> list[str]:
    """The fewest columns of labels that tell apart the rows of one time."""
    usual = called(kinds, cells.ID_NAMES)[:1]
    # An `id` that differs in every row only numbers the rows.
    named = [column for column in usual if len(table.distinct(column).values) < len(table)]
    figures = [column for column, kind in kinds.items() if kind in FIGURES and column not in usual]
    value = called(kinds, cells.VALUE_NAMES + cells.AMOUNT_NAMES) or figures * (len(figures) == 1)
    labels = [column for column, kind in kinds.items() if kind in ("text", "integer", "blank")]
    labels = [column for column in labels if column not in usual and (has_value or column not in value)]
    if not time or not labels:
        return named
    moment = table.distinct(time[0]).codes
    for column in time[1:]:
        moment = pd.factorize(moment * np.int64(len(table) + 1) + table.distinct(column).codes)[0]
    rows = np.flatnonzero(moment % (len(table) // _SAMPLED_ROWS + 1) == 0)
    if len(np.unique(moment[rows])) > 0.9 * len(rows):
        # Sparse series may never share a time, and then only a column's name gives it away.
        texts = [column for column in labels if kinds[column] == "text" and table.labels_rows(column)]
        return named or called(texts, cells.LABEL_NAMES)
    sample = pd.DataFrame({column: table.labels(column).codes[rows] for column in named + labels})
    # This order is also that of an id's parts. Neither the order of the columns nor a stray label moves it.
    sizes = {column: sample[column].value_counts() for column in sample}
    ids = sorted(sizes, key=lambda c: (-(sizes[c] >= sizes[c].median() / 2).sum(), plain_name(c)))
    sample[""] = moment[rows]
    most = len(sample.drop_duplicates())
    for column in [column for column in ids if column in labels]:
        fewer = [other for other in ids if other != column]
        if len(sample.drop_duplicates([*fewer, ""])) > 0.9 * most:
            ids = fewer
    if ids and ids != named and len(sample.drop_duplicates(ids)) > 20 * sample[""].value_counts().max():
        raise table.refusal(f"it is unclear which of {some_of(labels)} name a series. Set dataset.id=.")
    for column in ids:
        if _may_count_time(table, column, time):
            raise table.refusal(
                f"{column!r} may name series, or be a part of the time. Set dataset.id=[{','.join(ids)}] or "
                f"dataset.time=[{','.join([*time, column])}]."
            )
    return ids


def require_unjoined(
    table: Table, ids: list[str], unused: list[str], series: np.ndarray, ticks: np.ndarray
) -> None:
    """Series that never share a time need no id to tell their rows apart, so they could pass for one.

    They show as an unused column whose labels follow one another within a series, and never come back.
    """
    if table.layout.id or called(ids, cells.ID_NAMES):
        return
    for column in unused:
        kind = table.kind(column)
        if kind not in ("text", "integer") or cells.part_of_time(column) or not table.labels_rows(column):
            continue
        codes, labels = table.labels(column)
        pieces, owners = pd.factorize(series * np.int64(len(labels)) + codes)
        owners //= len(labels)
        split = int((np.bincount(owners) > 1).sum())
        # A number is an id only if it is one for most series. Else it may be a price, or a flag.
        is_id = kind == "text" or (len(owners) == len(labels) and 2 * split <= owners.max())
        if not (split and is_id) or len(owners) * _SHORTEST_SERIES > len(table) or cells.name_seasons(labels):
            continue
        spans = pd.Series(ticks).groupby([owners[pieces], pieces]).agg(["min", "max"]).droplevel(1)
        spans = spans.sort_values("min")
        if not (spans["min"] <= spans.groupby(level=0)["max"].shift()).any():
            one = f"dataset.id=[{','.join(ids)}]" if ids else "dataset.columns= to the columns to forecast"
            raise table.refusal(
                f"{column!r} changes for good within {split:,} series, which may be several joined end to "
                f"end. To part them set dataset.id=[{','.join([*ids, column])}], and to keep them whole "
                f"{one}."
            )


def _may_count_time(table: Table, column: str, time: list[str]) -> bool:
    """Whether the labels could be the months of a year or the hours of a day."""
    name, labels = plain_name(column), table.labels(column).values
    if name.endswith(("id", *cells.ID_NAMES, *cells.LABEL_NAMES)):
        return False
    counts = (2, 4, 12, 13, 52, 53, 365, 366) if table.holds_years(time[0]) else cells.STEPS_IN_A_DAY
    numbers = {int(found[1]) for label in labels if (found := re.fullmatch(r"(?i)[hmpqsw]?e?(\d+)", label))}
    counting = len(labels) in counts and numbers - {0, len(labels)} == set(range(1, len(labels)))
    return bool(cells.part_of_time(column)) or (counting and len(time) == 1)

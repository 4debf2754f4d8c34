"""A table's time columns as dates or numbers, and as ticks of a given clock."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfbench.data.clock import LISTED, Clock
from cfbench.data.readers import dates as written
from cfbench.data.readers import frequency, numbers
from cfbench.data.readers.cells import MISSING, STEPS_IN_A_DAY, part_of_time, usual_kind
from cfbench.data.readers.dates import Dates
from cfbench.data.readers.periods import covered_ticks
from cfbench.data.readers.table import Factorised, Table
from cfbench.data.timetable import NUMBERED_YEAR, numbered_by_year
from cfbench.errors import InputError

LISTING = f"For an uneven calendar, dataset.freq={LISTED} makes each distinct time a step."
# What goes before each part of a date that is spread over columns.
_JOINTS = {"half": "H", "quarter": "Q", "week": "W", "month": "-", "day": "-", "hour": " ", "minute": ":"}
_YEAR_AND_PERIOD = r"(?i)^(?:fy ?)?(?P<year>\d{4})[-/ ]?[%s](?P<period>\d\d?)$"


class Times(NamedTuple):
    codes: np.ndarray  # [rows] places in the readings; -1 where empty
    cells: pa.Array  # the distinct cells, as written
    readings: list[Dates] | np.ndarray  # each way to read them as dates, or else as numbers

    def error(self, table: Table, bad: np.ndarray, problem: str) -> InputError:
        """About the first row whose time is marked in `bad`."""
        position = int(np.append(bad, False)[self.codes].argmax())
        return table.error(position, f"{str(self.cells[self.codes[position]].as_py())[:40]!r} {problem}")


def ticks_on(
    table: Table,
    columns: Sequence[str],
    clock: Clock,
    wanted: np.ndarray | None = None,
    periods: bool = False,
) -> np.ndarray:
    """Ticks as float64, NaN where empty. Dates that read two ways are taken to mean the `wanted` ticks.

    With `periods` they are [2, rows]: the first and the last that each date covers.
    """
    times = read_times(table, columns, clock.dated)
    if times.codes.max(initial=-1) < 0:
        return np.full((2, len(table)) if periods else len(table), np.nan)
    covered = np.full((2, len(times.cells)), np.nan)
    if isinstance(times.readings, np.ndarray):
        whole = times.readings % 1 == 0
        ticks, exact = clock.ticks(pd.Index(np.where(whole, times.readings, 0)))
        exact &= whole
    else:
        # On a clock of days or longer, an offset does not move a date.
        daily = clock.timetable or frequency.stride_named(str(clock.step)).unit != "microsecond"
        daily = daily and not table.layout.timezone
        options = [clock.ticks(dates.wall if daily else dates.instants()) for dates in times.readings]
        spans = [
            covered_ticks(times.cells, dates.wall, clock) if periods else covered for dates in times.readings
        ]
        options = [
            (np.where(np.isnan(span[0]), ticks, span[0]).astype(np.int64), exact | ~np.isnan(span[0]))
            for (ticks, exact), span in zip(options, spans, strict=True)
        ]
        hits = [
            (exact.all(), 0 if wanted is None else np.isin(wanted, ticks).sum()) for ticks, exact in options
        ]
        if hits.count(max(hits)) > 1:
            raise ambiguous_dates(table, times)
        (ticks, exact), covered = options[hits.index(max(hits))], spans[hits.index(max(hits))]
    if isinstance(table.layout.freq, str) and wanted is not None:
        # Rounded, as the data was. Listed times were not, but those after them are only estimates.
        exact |= ticks >= len(clock.timetable.listed) if clock.timetable else True
    if not exact.all():
        near = clock.label(ticks[np.argmin(exact)])
        problem = f"is not on the data's clock ({clock.described()}). The nearest step is {near}."
        raise times.error(table, ~exact, problem)
    first = np.append(ticks, np.nan)[times.codes]
    return np.stack([first, np.fmax(first, np.append(covered[1], np.nan)[times.codes])]) if periods else first


def read_times(table: Table, columns: Sequence[str], dated: bool | None) -> Times:
    """`dated` says whether the times must be dates, must be numbers, or may be either."""
    codes, cells = _distinct(table, columns)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        times = Times(codes, cells, [Dates(pd.DatetimeIndex(cells.to_pandas(date_as_object=False)))])
        if dated is False:
            raise times.error(table, np.ones(len(cells), bool), "is a date, where a step number is needed.")
        return times
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    blank = pc.is_in(pc.ascii_lower(text), pa.array(MISSING)).to_numpy(zero_copy_only=False)
    if blank.any():
        codes = np.append(np.where(blank, -1, (~blank).cumsum() - 1), -1)[codes]
        text = text.filter(~blank)
    # A calendar's own weeks are numbered like its periods: 2014W53 is no ISO week.
    listed = table.layout.freq == LISTED
    form = _YEAR_AND_PERIOD % ("pw" if listed or dated is False else "p")
    if len(text) and not dated and re.match(form, text[0].as_py()):
        year, period = (part.cast(pa.float64()) for part in pc.extract_regex(text, form).flatten())
        steps = pc.add(pc.multiply(year, NUMBERED_YEAR), period).to_numpy(zero_copy_only=False)
        times = Times(codes, text, steps)
        if np.isnan(steps).any():
            raise times.error(table, np.isnan(steps), "is not a year and a period. Correct it.")
        return times
    if dated is False or usual_kind(text[:25].to_pylist()) in ("integer", "number"):
        figures = pa.chunked_array([text])
        mark = numbers.decimal_mark(figures[:1000]) or "."
        steps = numbers.parse_plain(figures, mark)
        steps = numbers.parse(figures, mark)[0] if steps is None else steps
        times = Times(codes, text, steps)
        if not np.isfinite(steps).all():
            raise times.error(
                table, ~np.isfinite(steps), "is not a step number. Correct it, or set dataset.time=."
            )
        numbered = dated is False or (listed and numbered_by_year(steps))
        found = None if numbered else written.from_numbers(steps, columns[0], bool(dated))
        if found:
            table.notes.append(f"Read {columns[0]!r} as {found[1]}; dataset.freq=1 reads it as step numbers.")
            times = times._replace(readings=[Dates(found[0])])
        elif not dated:
            return times
        else:
            years = pc.replace_substring_regex(text, r"^(\d{4})$", r"\1-01")
            times = times._replace(readings=written.from_text(years, None))
    else:
        times = Times(codes, text, written.from_text(text, table.layout.dayfirst))
    first = times.readings[0]
    if first.wall.hasnans:
        raise times.error(table, first.wall.isna(), "is not a date. Write dates as in 2024-01-31 13:30.")
    leap_week = pc.match_substring_regex(text, r"(?i)^\d{4}[-/ ]?w?53$").to_numpy(zero_copy_only=False)
    if leap_week.any():
        leap_week = leap_week & (first.wall.isocalendar().week != 53).to_numpy(bool)
    if leap_week.any():
        raise times.error(table, leap_week, f"is no ISO week, as that year has 52. {LISTING}")
    if first.minutes is not None and np.isnan(first.minutes).any():
        raise times.error(table, np.isnan(first.minutes), "has no offset from UTC, as others do. Add it.")
    return times


def _distinct(table: Table, columns: Sequence[str]) -> Factorised:
    """Several columns, such as a date and a time or a year and a month, are joined into one text."""
    if len(columns) == 1:
        return table.distinct(columns[0])
    parts: list[pa.Array] = []
    for column in columns:
        codes, labels = table.labels(column)
        part = part_of_time(column) or ""
        if not parts:
            labels = [label.removesuffix(" 00:00:00") for label in labels]
        elif column == columns[-1] and part in ("", "hour", "period") and not table.holds_years(columns[-2]):
            labels = [f" {label}" for label in _times_of_day(labels)]
        else:
            labels = [_JOINTS.get(part, "P") + s.zfill(2) if s.isdecimal() else f"-{s}" for s in labels]
        parts.append(pa.array(labels, pa.string()).take(pa.array(codes, mask=codes < 0)))
    joined = pc.binary_join_element_wise(*parts, "").dictionary_encode()
    return Factorised(joined.indices.fill_null(-1).to_numpy(), joined.dictionary)


def _times_of_day(labels: list[str]) -> list[str]:
    """Numbered hours or periods as the times they start at. They count from 1 if they reach 24 or 48."""
    found = [re.fullmatch(r"\D*(\d+)", label) for label in labels]
    counts = [int(match[1]) for match in found if match]
    if not counts or len(counts) < len(labels):
        return labels
    steps = next((steps for steps in STEPS_IN_A_DAY if max(counts) <= steps + 2), 1440)
    starts = ((count - (max(counts) >= steps)) * 1440 // steps for count in counts)
    return [f"{minutes // 60:02}:{minutes % 60:02}" for minutes in starts]


def ambiguous_dates(table: Table, times: Times) -> InputError:
    return times.error(
        table,
        times.readings[0].wall != times.readings[1].wall,
        "may have the day or the month first. Set dataset.dayfirst=true or false, or write 2024-01-31.",
    )

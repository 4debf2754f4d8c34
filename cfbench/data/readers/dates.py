"""Dates as people and spreadsheets write them."""

from __future__ import annotations

from datetime import timedelta, timezone
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfbench.data.readers.cells import DATE_NAMES, MONTH, plain_name

_OFFSET = r"^(?P<time>.*\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?) ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)$"
_THREE_NUMBERS = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b,?"
_TO_ISO = [
    (r"^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?", r"\1-\2-\3"),
    (r"^(\d{4})(?:/|[- ]?m)(\d\d?)$", r"\1-\2"),
    (r"^(\d\d?)[-/.](\d{4})$", r"\2-\1"),
    (r"^([qhs][1-4])[-/ ]?(\d{4})$", r"\2\1"),
    *[(rf"^(\d{{4}})[-/ ]?q0?{quarter + 1}$", rf"\1-{3 * quarter + 1:02}") for quarter in range(4)],
    *[(rf"^(\d{{4}})[-/ ]?[hs]0?{half + 1}$", rf"\1-{6 * half + 1:02}") for half in range(2)],
    (r"^\d{4}-\d\d-\d\d/", ""),  # pandas writes a week as its first and last day
]
_SPREADSHEET_ZERO = pd.Timestamp("1899-12-30")


class Dates(NamedTuple):
    """Local times, with their offsets from UTC if they were written with any."""

    wall: pd.DatetimeIndex  # NaT where there is no date
    minutes: np.ndarray | None = None  # NaN where a time has no offset

    def instants(self) -> pd.DatetimeIndex:
        """In the offset of the latest of them, which is the best guess for the times that follow."""
        if self.minutes is None:
            return self.wall
        utc = (self.wall - pd.to_timedelta(self.minutes, "min")).tz_localize("UTC")
        latest = self.minutes[utc.argmax()] if utc.notna().any() else 0
        return utc.tz_convert(timezone(timedelta(minutes=latest)))


def from_text(cells: pa.Array, dayfirst: bool | None) -> list[Dates]:
    """Each way of reading distinct cells. There are several only for dates such as 01/02/2024."""
    try:
        pa.array(cells[:100].to_pylist(), pa.string()).cast(pa.timestamp("us"))
        return [Dates(pd.DatetimeIndex(cells.cast(pa.timestamp("us")).to_pandas()))]
    except pa.ArrowInvalid:
        text = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(cells, "NFKC")))
    minutes, zoned = None, pc.extract_regex(text, _OFFSET)
    if zoned.null_count < len(zoned):
        zones = pc.struct_field(zoned, "zone").to_pandas().astype("category")
        minutes = zones.map(_minutes, na_action="ignore").to_numpy(np.float64)
        text = pc.coalesce(pc.struct_field(zoned, "time"), text)
    for pattern, replacement in _TO_ISO:
        text = pc.replace_substring_regex(text, pattern, replacement)
    if not _has(text, _THREE_NUMBERS).any():
        return [Dates(_parsed(text), minutes)]

    dotted = bool(_has(text, r"^\d\d?\.").any())
    orders = {True: [r"\3-\2-\1"], False: [r"\3-\1-\2"], None: [r"\3-\2-\1", r"\3-\1-\2"]}[
        True if dotted and dayfirst is None else dayfirst
    ]
    if len(orders) > 1 and _has(text, r"^\d\d[-/]\d\d[-/]\d\d\b").all():
        orders.append(r"\1-\2-\3")
    readings = [_parsed(_full_years(pc.replace_substring_regex(text, _THREE_NUMBERS, o))) for o in orders]
    fewest = min(reading.isna().sum() for reading in readings)
    best: list[pd.DatetimeIndex] = []
    for reading in readings:
        if reading.isna().sum() == fewest and not any(map(reading.equals, best)):
            best.append(reading)
    return [Dates(reading, minutes) for reading in best]


def from_numbers(numbers: np.ndarray, column: str, expected: bool) -> tuple[pd.DatetimeIndex, str] | None:
    """The dates that a column of numbers stands for and how they are written, or None for step numbers.

    Spreadsheet days and Unix times are believed only under a name such as `date`, or if dates are expected.
    """
    known, name = numbers[~np.isnan(numbers)], plain_name(column)
    if not len(known):
        return None
    low, high, whole = known.min(), known.max(), not (known % 1).any()
    expected |= any(word in name for word in ("date", "time")) or name in DATE_NAMES
    expected &= name not in ("timeidx", "timestep")

    def written(form: str, suffix: str = "") -> pd.DatetimeIndex:
        digits = pd.Index(numbers).astype("Int64").astype(str) + suffix
        return pd.to_datetime(digits, format=form, errors="coerce")

    forms = {14: "%Y%m%d%H%M%S", 12: "%Y%m%d%H%M", 10: "%Y%m%d%H", 8: "%Y%m%d"}
    digits = len(f"{low:.0f}")
    if whole and 1800 <= low // 10 ** (digits - 4) <= high // 10 ** (digits - 4) <= 2200:
        ends = known % 100
        if digits == 6 and ends.min() >= 1 and ends.max() <= 53:
            if ends.max() == 13 and high - low > 13 and "week" not in name:
                return None  # thirteen periods a year
            if ends.max() > 12 or "week" in name:
                return written("%G%V%u", "1"), "years and ISO weeks"
            return written("%Y%m"), "years and months"
        if digits in forms and (dates := written(forms[digits])).notna().sum() > 0.9 * len(known):
            return dates, "dates without separators"
    if expected and low >= 10_000 and high < 80_000:
        return _SPREADSHEET_ZERO + pd.to_timedelta((numbers * 86_400).round(), "s"), "spreadsheet dates"
    for unit, scale in [("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)]:
        if expected and low >= 1e8 * scale and high < 5e9 * scale:
            return pd.to_datetime((numbers * 1e3 / scale).round(), unit="ms"), f"Unix time ({unit}, UTC)"
    return None


def _parsed(text: pa.Array) -> pd.DatetimeIndex:
    """Only forms that say their year and their order are parsed, so that pandas guesses nothing."""
    cells = pd.Series(pc.utf8_upper(text).to_numpy(zero_copy_only=False))
    dates = pd.Series(pd.NaT, cells.index, "M8[ns]")
    forms = [
        (r"^\d{4}-\d\d?(-\d\d?([t ][\d:.]+)?)?$|^\d{8}[t ][\d:]+$", "ISO8601"),
        (r"^\d{4}-\d\d?-\d\d? [\d:.]+ ?[ap]m$", "mixed"),
        (rf"^{MONTH}[-' ]+\d\d$|^\d\d?[-/ ]?{MONTH}[-/ ]?\d\d( [\d:]+)?$", "short"),
        (rf"^[^+]*({MONTH}[^+]*\b\d{{4}}\b|\d{{4}}[-/ ]{MONTH}[- \d]*)(,? [\d:.]+ ?([ap]m)?)?$", "mixed"),
        (r"^\d{4}[- ]?w\d\d?$", "week"),
    ]
    for pattern, form in forms:
        chosen = _has(text, pattern) & dates.isna().to_numpy()
        part = cells[chosen]
        if form == "short":
            year_first = part.str.replace(r"^(\d*)\W*([A-Z]+)\W*(\d\d)", r"\3-\2-\1", regex=True)
            part, form = _full_years(pa.array(year_first, pa.string())).to_pandas().str.strip("-"), "mixed"
        elif form == "week":
            part, form = part.str.replace(r"[- ]?W", "-", regex=True) + "-1", "%G-%V-%u"
        dates[chosen] = pd.to_datetime(part, format=form, errors="coerce").to_numpy()
    return pd.DatetimeIndex(dates)


def _full_years(text: pa.Array) -> pa.Array:
    """Years from 69 on are 19xx, as in C; but data that runs through 68 and 69 is not cut in two."""
    short = pc.struct_field(pc.extract_regex(text, r"^(?P<year>\d\d)-"), "year").cast(pa.int64())
    years = set(short.drop_null().unique().to_pylist())
    pivot = 69
    while pivot in years and pivot - 1 in years:
        pivot -= 1
    century = pc.if_else(pc.greater_equal(short, pivot), "19", "20").fill_null("")
    return pc.binary_join_element_wise(century, text, "")


def _minutes(zone: str) -> int:
    digits = zone[1:].replace(":", "")
    if not digits.isdigit():
        return 0
    return (-1 if zone[0] == "-" else 1) * (60 * int(digits[:2]) + int(digits[2:] or 0))


def _has(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)

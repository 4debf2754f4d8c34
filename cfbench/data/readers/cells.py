"""What a cell of text looks like, and what the usual column names mean."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

Kind = Literal["blank", "integer", "number", "date", "time", "text"]
FIGURES = ("integer", "number")

# Lower-case spellings of "no value", spreadsheet errors included. Only numbers and dates can be missing
# in these ways: a series may well be called NA.
MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>", "\\n", "-", "--", "–", "—", "?", "."),
    *("..", ":", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
CURRENCY = "$€£¥₹"
# A limit in place of a value, as in <1, and the marks of statistical offices: 5.0 p, 5.0*, 5.0 (r).
LIMIT, FLAG = r"[<>≤≥]=? ?", r" [bcdefnprsuz]{1,3}| ?[*†]+| ?[(\[][a-z]{1,2}[)\]]"
STEPS_IN_A_DAY = (24, 48, 96, 144, 288)

# Names in order of preference, as `plain_name` writes them.
ID_NAMES = ("uniqueid", "itemid", "seriesid", "seriesname", "tsid", "series", "id")
LABEL_NAMES = ("item", "sku", "product", "store", "shop", "customer", "station", "sensor", "ticker", "name")
DATE_NAMES = ("ds", "timestamp", "datetime", "date", "time", "period")
STEP_NAMES = ("timeidx", "timestep", "step", "t", "yearweek", "yearmonth", "index")
CALENDAR_NAMES = ("year", "quarter", "month", "week", "day", "hour", "minute")
VALUE_NAMES = ("y", "target", "value")
AMOUNT_NAMES = ("sales", "units", "demand", "quantity", "qty")
TIME_NAMES = (*DATE_NAMES, *STEP_NAMES, *CALENDAR_NAMES)
USUAL_NAMES = {*ID_NAMES, *TIME_NAMES, *VALUE_NAMES, *AMOUNT_NAMES}

_SEASON = re.compile(
    r"(?i)(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|(nov|dec)(ember)?|q[1-4])\.?"
)
_PLAIN_NUMBERS = re.compile(r"(-?(0|[1-9]\d*)(\.\d+)?\n)+")
_SHAPES: dict[Kind, re.Pattern[str]] = {
    "integer": re.compile(r"[+-]?(0|[1-9]\d*)(\.0)?"),
    "date": re.compile(
        r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)|\d{8}(?=[t ]\d))([t ,].*)?"
        r"|\d{4}[-/]\d\d|\d\d?[-/]\d{4}|(fy ?)?\d{4}[-/ ]?([qmwp]\d\d?|[hs][12])|[qhs][1-4][-/ ]?\d{4}"
        r"|\d{4}年\d.*|\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d"
        rf"|(\w+,? )?(\d{{1,4}}\w{{0,2}}[-/. ]*)?{MONTH}[-/.,' ]+\d.*|\d{{4}}[-/ ]{MONTH}"
    ),
    "time": re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m)?"),
    "number": re.compile(
        rf"(?!0\d+$)({LIMIT})?[-+−({CURRENCY} ]*[.,]?\d[\d.,'’ ]*(e[+-]?\d+)?[-)%{CURRENCY} ]*({FLAG})?"
        r"|[+-]?inf(inity)?|true|false"
    ),
}


def kind_of(cell: str) -> Kind:
    text = unicodedata.normalize("NFKC", cell).strip().lower()
    if text in MISSING or text.startswith(": "):
        return "blank"
    # No number or date is this long, and the patterns are slow on long text.
    shapes = _SHAPES if len(text) < 64 else {}
    return next((kind for kind, shape in shapes.items() if shape.fullmatch(text)), "text")


def usual_kind(sample: Sequence[object]) -> Kind:
    """What most cells are, blanks aside. Integers among other numbers are numbers."""
    joined = "".join(f"{cell}\n" for cell in sample)
    if _PLAIN_NUMBERS.fullmatch(joined):  # at one go, for tables with thousands of columns
        return "number" if re.search(r"\.(?!0\n)", joined) else "integer"
    kinds = Counter(kind_of(str(cell)) for cell in sample)
    del kinds["blank"]
    if kinds["number"]:
        kinds["number"] += kinds.pop("integer", 0)
    return kinds.most_common(1)[0][0] if kinds else "blank"


def tidy(text: str) -> str:
    """A name without the differences that nobody can see: padding, and how its accents are stored."""
    return unicodedata.normalize("NFC", text.strip("\0\ufeff\u200b").strip())


@lru_cache(1 << 16)
def plain_name(name: str) -> str:
    """A column's name without case, spaces or punctuation: `Unique Id` is `unique_id`."""
    return re.sub(r"[\s_.\-#]+", "", tidy(name).casefold())


def part_of_time(column: str) -> str | None:
    """The part of a date that a column is named for, as `fiscal_week` is for the week."""
    found = re.fullmatch(
        rf"(fiscal|iso|epi)?({'|'.join(CALENDAR_NAMES)}|period|half|semester)(year)?", plain_name(column)
    )
    return found and found[2].replace("semester", "half")


def name_seasons(labels: Iterable[str]) -> bool:
    """Whether all are months or quarters without a year."""
    return all(map(_SEASON.fullmatch, labels))


def called(columns: Iterable[str], names: Sequence[str]) -> list[str]:
    """The columns that have these plain names, in the order of the names."""
    found = {plain_name(column): column for column in columns}
    return [found[name] for name in names if name in found]

"""What a user may say about their data. Whatever is left unset is found from the data itself."""

from __future__ import annotations

import codecs
import zoneinfo
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cfbench.data.clock import LISTED, frequency_named
from cfbench.errors import InputError, require_choice, require_count

_COLUMN_LISTS = ("id", "time", "columns", "known", "past", "static", "categorical", "instrument")


@dataclass(frozen=True)
class Layout:
    """Each field is also `dataset.<field>` on the command line. One column's name may stand for a list."""

    id: Sequence[str] = ()  # the columns that together name a series in a long table
    time: Sequence[str] = ()  # the column of dates or step numbers, or its parts: year, month
    value: str | None = None  # the column to forecast
    columns: Sequence[str] = ()  # the series to keep: columns of a wide table, ids of a long one
    freq: str | int | None = None  # a pandas frequency, a whole number for step numbers, or "listed"
    season: int | None = None  # steps in one cycle
    missing: str = "mask"  # "zero" for files that leave out the steps where nothing happened
    known: Sequence[str] = ()  # covariates known in advance
    past: Sequence[str] = ()  # covariates seen only once they have happened
    static: Sequence[str] = ()  # covariates fixed for a series
    categorical: Sequence[str] = ()  # covariates whose numbers are labels
    instrument: Sequence[str] = ()  # a randomised column that moves a known one; no model sees it
    rivals: Sequence[str] | None = None  # id parts or static columns that competing series share
    dayfirst: bool | None = None  # whether 01/02/2024 is in February
    decimal: str | None = None  # the decimal mark: "point" or "comma"
    flagged: str | None = None  # what cells such as "5.0 p" and "<1" are: "number" or "missing"
    timezone: str | None = None  # where times without an offset were recorded, as in Europe/Zurich
    sheet: str | None = None  # of an Excel workbook
    encoding: str = "utf-8"  # of a text file

    def __post_init__(self) -> None:
        # Settings arrive as lists, single names or numbers (a gauge called 59).
        for key in _COLUMN_LISTS:
            object.__setattr__(self, key, names_in(getattr(self, key)))
        if self.rivals is not None:
            object.__setattr__(self, "rivals", names_in(self.rivals))
        for key in ("value", "sheet"):
            if getattr(self, key) is not None:
                object.__setattr__(self, key, str(getattr(self, key)))
        if isinstance(self.freq, str):
            object.__setattr__(self, "freq", LISTED if self.freq == LISTED else frequency_named(self.freq))
        elif self.freq is not None:
            require_count("freq", self.freq)
        if self.season is not None:
            require_count("season", self.season)
        if len(self.instrument) > bool(self.known):
            raise InputError("Name one instrument, and as known the covariate that it moves.")
        require_choice("missing", self.missing, ("mask", "zero"))
        require_choice("dayfirst", self.dayfirst, (True, False, None))
        require_choice("decimal", self.decimal, ("point", "comma", None))
        require_choice("flagged", self.flagged, ("number", "missing", None))
        if self.timezone is not None and self.timezone not in zoneinfo.available_timezones():
            raise InputError(f"{self.timezone!r} is not a time zone. Name one as in Europe/Zurich or UTC.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(f"{self.encoding!r} is not an encoding. Try cp1252 or utf-16.") from None


def names_in(given: object) -> tuple[str, ...]:
    """A setting that lists columns, of which one may stand alone."""
    if given is None:
        return ()
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(dict.fromkeys(map(str, several)))

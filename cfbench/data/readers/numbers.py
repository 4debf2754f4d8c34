"""Numbers as people and spreadsheets write them."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cfbench.data.readers.cells import CURRENCY, FLAG, LIMIT, MISSING

_BY_MARK = {
    ".": r"^[+-]?(\d+|[1-9]\d{0,2}(,\d\d\d?)*,\d\d\d)?(\.\d*)?(e[+-]?\d+)?$",
    ",": r"^[+-]?(\d+|[1-9]\d{0,2}(\.\d\d\d)+)?(,\d*)?(e[+-]?\d+)?$",
}
_FLAGS = rf"(?i)^\s*{LIMIT}([-\d.,])|([\d:%])(?:{FLAG})\s*$"
_SPELLINGS = [
    (_FLAGS, r"\1\2"),
    (rf"[{CURRENCY}%\x00]", ""),
    (r"(\d)[ '’](\d\d\d)", r"\1\2"),
    (r"(\d)[ '’](\d\d\d)", r"\1\2"),  # matches cannot overlap, so the first pass skips every other group
    (r"^\s*(?:−\s*(.*)|\(\s*([\d.,]+)\s*\)\s*|([\d.,]*\d)-)$", r"-\1\2\3"),
    (r"^true$", "1"),
    (r"^false$", "0"),
]


def decimal_mark(cells: pa.ChunkedArray) -> str | None:
    """The mark that most cells need, or None if all read either way, as 12 and 1.234 do."""
    bare = _bare(cells)
    point, comma = (_count(bare, pattern) for pattern in _BY_MARK.values())
    if point != comma:
        return "." if point > comma else ","
    # Beside 987, 1,230 is above a thousand: a format that keeps the last zero would have written 987,000.
    for thousands, mark in [(",", "."), (r"\.", ",")]:
        if _count(bare, rf"^-?\d+{thousands}\d\d0$") and _count(bare, r"^-?[1-9]\d{0,2}$"):
            return mark
    return None


def parse_plain(cells: pa.ChunkedArray, mark: str) -> np.ndarray | None:
    """The quick way, for cells of nothing but digits and the decimal mark. None if there is more."""
    if mark == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def parse(cells: pa.ChunkedArray, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """Numbers with NaN where missing, and where a cell is neither a plain number nor missing.

    A flagged cell has its number too. One below a limit has half of it, as is usual for a censored amount.
    """
    bare = _bare(cells)
    missing = pc.is_in(bare, pa.array(MISSING))
    flagged = pc.match_substring_regex(cells, _FLAGS).fill_null(False)
    below = pc.match_substring_regex(cells, r"^\s*[<≤]=? ?[\d.,]").fill_null(False).to_numpy()
    valid = pc.and_(
        pc.match_substring_regex(bare, _BY_MARK[mark]), pc.match_substring_regex(bare, r"^[^e]*\d")
    )
    digits = pc.replace_substring(pc.replace_substring(bare, "," if mark == "." else ".", ""), mark, ".")
    numbers = pc.if_else(valid, digits, None).cast(pa.float64()).to_numpy()
    percent = pc.match_substring(cells, "%").fill_null(False).to_numpy()
    other = ~(pc.and_not(valid, flagged).to_numpy() | missing.to_numpy())
    return numbers / np.where(percent, 100, 1) / np.where(below, 2, 1), other


def _bare(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(cells.fill_null(""), "NFKC")))
    if _count(text, r"[^\d.,e+-]|-$"):
        for pattern, replacement in _SPELLINGS:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return pc.utf8_trim_whitespace(text)


def _count(cells: pa.ChunkedArray, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(cells, pattern), min_count=0).as_py()

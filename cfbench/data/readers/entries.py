"""Formats that hold a whole series in one entry: GluonTS's datasets and JSON lines, and Monash's .tsf."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from cfbench.data.clock import LISTED, frequency_named, period_frequency, usual_season
from cfbench.data.limits import MAX_SERIES, require_panel_fits
from cfbench.data.readers.clocking import read_clock
from cfbench.data.readers.frames import period_dates, read_frame
from cfbench.data.readers.layout import Layout
from cfbench.data.readers.streams import open_bytes
from cfbench.data.readers.table import Table, as_text
from cfbench.errors import InputError

Entry = Mapping[str, Any]

_FEATURES = {
    "feat_dynamic_real": "known",
    "dynamic_feat": "known",
    "feat_dynamic_cat": "known",
    "past_feat_dynamic_real": "past",
    "past_feat_dynamic_cat": "past",
    "feat_static_real": "static",
    "feat_static_cat": "static",
}
_MOST_CODES = 1_000_000
_MADE_UP_START = pd.Timestamp("1750-01-01")  # what GluonTS gives series that have no dates
_TSF_UNITS = {"sec": "s", "min": "min", "hou": "h", "dai": "D", "day": "D", "wee": "W", "mon": "M"}
_TSF_UNITS |= {"qua": "Q", "yea": "Y"}


def read_json_lines(path: Path, layout: Layout) -> Table:
    """GluonTS's entries, or the rows of a plain table."""
    lines = list(_lines(path, layout))
    if lines and lines[0][1].startswith("["):
        word, records = "entry", dict(enumerate(_json(path, 1, "\n".join(line for _, line in lines)), 1))
    else:
        word, records = "line", {number: _json(path, number, line) for number, line in lines}
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}, {word} {number}: this is not a JSON object. Write one a line.")
    if any(isinstance(record.get("target"), list) for record in records.values()):
        return read_entries(
            str(path), records.values(), layout, path.parent, list(records) if word == "line" else None
        )
    table = read_frame(str(path), pd.DataFrame(list(records.values())), layout)
    return replace(table, rows=list(records), row_word=word)


def read_tsf(path: Path, layout: Layout) -> Table:
    attributes: list[list[str]] = []
    entries, freq = {}, None
    for number, line in _lines(path, layout):
        if line.startswith("@"):
            tag, *words = line.split()
            if tag == "@attribute" and len(words) == 2:
                attributes.append(words)
            elif tag == "@frequency" and words:
                count, _, unit = words[0].replace("half_hourly", "30_minutes").rpartition("_")
                freq = count + _TSF_UNITS.get(unit[:3], unit)
            continue
        *cells, values = line.split(":")
        if len(cells) != len(attributes):
            raise InputError(
                f"{path}, line {number}: expected {len(attributes)} attribute(s) and then the values, with "
                "a colon after each attribute."
            )
        entry: dict[str, Any] = {"target": values.replace("?", "nan").split(",")}
        for (name, kind), cell in zip(attributes, cells, strict=True):
            if kind == "date" and "start" not in entry:
                entry["start"] = re.sub(r" (\d\d)-(\d\d)-(\d\d)$", r" \1:\2:\3", cell)
            else:
                entry["item_id" if kind == "string" and "item_id" not in entry else name] = cell
        entries[number] = entry
    if freq and not any(kind == "date" for _, kind in attributes):
        layout = replace(layout, season=layout.season or usual_season(frequency_named(freq)))
    else:
        layout = replace(layout, freq=layout.freq or freq)
    return read_entries(str(path), entries.values(), layout, lines=list(entries))


def read_entries(
    name: str,
    dataset: Iterable[Entry],
    layout: Layout,
    folder: Path | None = None,
    lines: list[int] | None = None,
) -> Table:
    """A long table, whose layout says what its columns are."""
    entries, columns, lengths = [], [], []
    row_word = "line" if lines else "entry"
    for at, entry in enumerate(dataset):
        if at == MAX_SERIES:
            raise InputError(f"{name} has more series than the limit of {MAX_SERIES:,}.")
        number = lines[at] if lines else at + 1
        if not isinstance(entry, Mapping) or "target" not in entry:
            raise InputError(f"{name}, {row_word} {number}: a series needs a `start` and a `target`.")
        item = as_text(entry.get("item_id")) or str(at)
        try:
            targets, features = np.atleast_2d(np.asarray(entry["target"], np.float64)), _features(entry)
            if targets.ndim > 2 or any(values.ndim > 1 for values in features.values()):
                raise ValueError("an array has more than two dimensions")
        except (TypeError, ValueError) as error:
            raise InputError(f"{name}, {row_word} {number}, series {item!r}: {error}.") from None
        plain = {key: as_text(cell) for key, cell in entry.items() if np.isscalar(cell) and key != "start"}
        for dimension, target in enumerate(targets):
            suffix = f"/{dimension}" if len(targets) > 1 else ""
            entries.append({**plain, "item_id": item + suffix, "start": entry.get("start"), "": number})
            columns.append({"target": target, **features})
            lengths.append(max(np.size(values) for values in columns[-1].values()))
    if not entries:
        raise InputError(f"{name} has no series.")
    require_panel_fits(len(entries), max(*lengths, 1))

    heads = pd.DataFrame(entries)
    numbers = heads.pop("").to_numpy()
    series = np.repeat(np.arange(len(entries)), lengths)
    steps = np.arange(len(series)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    if folder:
        layout = replace(layout, freq=layout.freq or _saved_frequency(folder))
        heads["start"] = _as_periods(heads["start"], layout.freq)
    if isinstance(heads["start"][0], pd.Period):
        if not isinstance(heads["start"].dtype, pd.PeriodDtype):
            raise InputError(f"{name}: the series' starts have different frequencies. Read each on its own.")
        starts = pd.PeriodIndex(heads["start"])
        heads["start"], layout = period_dates(starts), replace(layout, freq=layout.freq or starts.freqstr)
    table = replace(read_frame(name, heads, layout), rows=numbers, row_word=row_word)
    times = _times(table, series, steps)
    cells = {column: table.taken(column, series) for column in table.columns if column != "start"}
    keys = list(dict.fromkeys(key for features in columns for key in features))
    cells |= {"start": times} | {key: _column(key, columns, lengths) for key in keys}
    layout = replace(table.layout, id=table.layout.id or "item_id", time="start", value="target")
    if not (layout.known or layout.past or layout.static):
        roles: dict[str, Any] = {"known": [], "past": [], "static": []}
        for key in keys[1:]:
            roles[_FEATURES[key.rpartition("_")[0]]].append(key)
        layout = replace(layout, **roles)
    return replace(table, cells=cells, rows=numbers[series], layout=layout)


def _lines(path: Path, layout: Layout) -> Iterator[tuple[int, str]]:
    """Numbered lines, without comments. Those may be in any encoding: Monash's are in cp1252."""
    with io.TextIOWrapper(open_bytes(path), layout.encoding, errors="surrogateescape") as text:
        for number, line in enumerate(text, 1):
            line = line.lstrip("\ufeff").strip()
            if line and not line.startswith(("#", "```")):
                line.encode()  # raises if a byte was not decoded
                yield number, line


def _json(path: Path, first_line: int, text: str) -> Any:
    # Python writes a missing value as NaN, which is not JSON. Quoted text is left as it is.
    if "NaN" in text:
        text = re.sub(r'("(?:[^"\\]|\\.)*")|NaN', lambda match: match[1] or "null", text)
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line}: {error.msg}. Write one JSON object a line.") from None


def _features(entry: Entry) -> dict[str, np.ndarray]:
    """One array a feature: [time] if dynamic, and a scalar if static."""
    found: dict[str, np.ndarray] = {}
    for key, role in _FEATURES.items():
        if entry.get(key) is not None and len(entry[key]):
            rows = np.asarray(entry[key], np.float64)
            rows = rows if role == "static" else np.atleast_2d(rows)
            found |= {f"{key}_{at}": row for at, row in enumerate(rows)}
    return found


def _times(heads: Table, series: np.ndarray, steps: np.ndarray) -> pa.ChunkedArray:
    """The time of every step, from each entry's start. Also sets the frequency in the table's layout."""
    if heads.kind("start") == "blank":
        heads.shared_clock, heads.layout = False, replace(heads.layout, freq=None)
        return pa.chunked_array([steps])
    freq = heads.layout.freq or (1 if heads.kind("start") == "integer" else None)
    if freq in (None, LISTED):
        raise heads.refusal("the series have a start but no frequency. Set it, as in dataset.freq=D.")
    heads.layout = replace(heads.layout, freq=freq)
    clock, starts = read_clock(heads, ["start"], np.arange(len(heads)))
    heads.shared_clock = bool(starts.any()) or clock.origin != _MADE_UP_START
    ticks = starts[series] + steps
    require_panel_fits(1, int(ticks.max(initial=0)) + 1)
    labels = clock.labels(np.arange(ticks.max(initial=0) + 1))
    return pa.chunked_array([pa.DictionaryArray.from_arrays(ticks, pa.array(labels))])


def _as_periods(starts: pd.Series, freq: str | int | None) -> pd.Series:
    """GluonTS saves a start that is a period as its name, such as 2024Q1, or as its first moment.

    Only the frequency tells which days a week or a fiscal quarter has. Other starts stay as they are.
    """
    from gluonts.dataset.common import ProcessStartField
    from gluonts.exceptions import GluonTSDataError

    if not re.match(r"\d*[WQY]", str(freq)):
        return starts
    process = ProcessStartField(freq=period_frequency(str(freq)))
    with suppress(GluonTSDataError, ValueError):
        periods = {start: process({"start": start})["start"] for start in starts.unique()}
        if all(start == str(own) or pd.Timestamp(start) == own.start_time for start, own in periods.items()):
            return starts.map(periods)
    return starts


def _saved_frequency(folder: Path) -> str | None:
    """GluonTS saves metadata.json beside its train and test folders."""
    for place in [folder.resolve(), folder.resolve().parent]:
        if (place / "metadata.json").is_file():
            saved = orjson.loads((place / "metadata.json").read_bytes())
            return saved.get("freq") if isinstance(saved, dict) else None
    return None


def _column(key: str, columns: list[dict[str, np.ndarray]], lengths: list[int]) -> pa.ChunkedArray:
    values = np.full(sum(lengths), np.nan)
    for features, length, stop in zip(columns, lengths, np.cumsum(lengths), strict=True):
        part = features.get(key, np.empty(0))
        values[stop - length : stop if np.ndim(part) == 0 else stop - length + len(part)] = part
    if "_cat_" not in key:
        return pa.chunked_array([values])
    # A category keeps its GluonTS code even where lower codes are unused.
    codes = pa.array(values, from_pandas=True).cast(pa.int64(), safe=False)
    if np.nanmin(values, initial=0) < 0 or np.nanmax(values, initial=0) >= _MOST_CODES:
        return pa.chunked_array([codes.dictionary_encode()])
    levels = np.arange(int(np.nanmax(values, initial=0)) + 1)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, levels)])

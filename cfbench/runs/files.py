"""Tables and tensors in a folder. Reading them executes nothing."""

from __future__ import annotations

import csv
import io
import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pandas.api.types import infer_dtype

from cfbench.runs.folder import Folder

# A spreadsheet would run such a cell as a formula. One that starts with the escape is escaped too.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
TEXT_TYPES = ["object", "category", "string"]


def csv_text(table: pd.DataFrame) -> str:
    """CSV in which text that looks like a formula gets a leading apostrophe."""
    header = [_escaped(str(name)) for name in table]
    write = partial(_with_texts(table, _escaped).to_csv, index=False, header=header, lineterminator="\n")
    # Left to itself, the writer does not quote a carriage return, which readers take for the end of a row.
    return write(quoting=csv.QUOTE_NONNUMERIC) if "\r" in (text := write()) else text


def _escaped(text: str) -> str:
    return "'" * text.startswith(FORMULA_STARTS) + text


def _with_texts(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """Each distinct text is changed once, because a long table repeats few."""
    changed = {}
    for name in table.select_dtypes(TEXT_TYPES):
        cells = {
            cell: change(cell) if isinstance(cell, str) else cell for cell in table[name].dropna().unique()
        }
        changed[name] = table[name].map(cells)
    return table.assign(**changed)


def write_table(folder: Folder, name: str, table: pd.DataFrame) -> None:
    """As CSV or Parquet, by the name's ending."""
    if not name.endswith(".csv"):
        return folder.write(name, partial(table.to_parquet, index=False))
    folder.write(name, csv_text(table))
    # A CSV cannot tell a series called 007 from a number. The manifest is saved when the folder is finished.
    candidates = table.select_dtypes(TEXT_TYPES).items()
    texts = [column for column, cells in candidates if infer_dtype(cells.astype(object)) == "string"]
    folder.manifest.setdefault("text_columns", {})[name] = texts


def read_table(folder: Folder, name: str) -> pd.DataFrame:
    texts = folder.manifest.get("text_columns", {}).get(name, [])
    return folder.read(name, partial(_read_csv, texts=texts) if name.endswith(".csv") else pd.read_parquet)


def _read_csv(path: Path, texts: list[str]) -> pd.DataFrame:
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(texts, str),
        keep_default_na=False,
        na_values=[""],
        float_precision="round_trip",
    )
    return _with_texts(table, lambda text: text.removeprefix("'"))


def write_tensors(folder: Folder, name: str, state: Any) -> None:
    # Through memory, because torch reports a full disk as an obscure RuntimeError.
    buffer = io.BytesIO()
    torch.save(state, buffer)
    folder.write(name, lambda file: file.write(buffer.getbuffer()))


def read_tensors(folder: Folder, name: str) -> Any:
    return folder.read(name, load_tensors)


def load_tensors(path: Path, mapped: bool = False) -> Any:
    """With `mapped`, a tensor is read only when it is used."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except pickle.UnpicklingError as error:  # torch's own message advises loading it unsafely
        raise ValueError("it holds something other than tensors and plain values") from error

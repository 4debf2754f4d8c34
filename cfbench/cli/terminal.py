"""Progress bars and tables in the terminal."""

from __future__ import annotations

import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from rich.box import SIMPLE_HEAD
from rich.cells import cell_len
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from cfbench import progress

WIDTH_WHEN_PIPED, WIDEST_TEXT, COLUMN_GAP = 160, 110, 3
Rows = list[list[str]]


def _console() -> Console:
    # Without markup, ids and paths that hold brackets stay as they are.
    console = Console(markup=False, highlight=False, emoji=False)
    if not (os.isatty(1) or "COLUMNS" in os.environ):
        console.width = WIDTH_WHEN_PIPED
    return console


def say(*lines: str, dim: bool = False) -> None:
    """Each line unbroken, so that a path in it can be copied."""
    for line in lines:
        _console().print(line, style="dim" if dim else None, soft_wrap=True)


def paragraphs(*texts: str, dim: bool = False) -> None:
    """In a terminal, broken between words."""
    width = min(_console().width, WIDEST_TEXT) if os.isatty(1) else sys.maxsize
    for text in texts:
        say(textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False), dim=dim)


def heading(text: str) -> None:
    _console().print(f"\n{text}", style="bold", soft_wrap=True)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A table that is too wide gets its intervals under their values, and then goes on in further blocks."""
    cells, console = [list(header), *map(list, rows)], _console()
    if sum(_widths(cells)) - COLUMN_GAP > console.width:
        head = [textwrap.fill(name, 14, break_long_words=False) for name in header]
        cells = [head, *([_stacked(cell) for cell in row] for row in cells[1:])]
    if title:
        heading(title + "\n")
    for block in _blocks(cells, console.width):
        table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index in block:
            table.add_column(Text(cells[0][index]), justify="right" if index else "left", overflow="fold")
        for row in cells[1:]:
            table.add_row(*(_with_faint_interval(row[index]) for index in block))
        console.print(table)
        console.line()


def _stacked(cell: str) -> str:
    """A range of positive numbers is narrowest with a dash."""
    return re.sub(r" \[(\d\S*), (\S+)\]$", r"\n\1–\2", cell).replace(" [", "\n[")


def _widths(cells: Rows) -> list[int]:
    columns = zip(*cells, strict=True)
    return [
        max(cell_len(line) for cell in column for line in cell.split("\n")) + COLUMN_GAP for column in columns
    ]


def _blocks(cells: Rows, width: int) -> list[list[int]]:
    """Columns that fit side by side. Each block repeats the first ones, as many as tell the rows apart."""
    widths, rows = _widths(cells), cells[1:]
    keys = next((n for n in range(1, len(widths)) if len({tuple(row[:n]) for row in rows}) == len(rows)), 1)
    blocks = [list(range(keys))]
    for column in range(keys, len(widths)):
        if len(blocks[-1]) > keys and sum(widths[i] for i in [*blocks[-1], column]) - COLUMN_GAP > width:
            blocks.append(list(range(keys)))
        blocks[-1].append(column)
    return blocks


def _with_faint_interval(cell: str) -> Text:
    text = Text(cell)
    text.highlight_regex(r"( \[|\n).*$", "dim")
    return text


def progress_bars() -> AbstractContextManager[None]:
    """Bars go to standard error, so that the results can be piped."""
    bars = Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=Console(stderr=True))

    @contextmanager
    def display(description: str, total: int | None) -> Iterator[progress.Advance]:
        outermost = not bars.tasks
        task = bars.add_task(escape(description), total=total)
        try:
            with bars if outermost else nullcontext():
                yield partial(bars.advance, task)
        finally:
            bars.remove_task(task)

    return progress.shown_on(display)

"""Progress bars and tables in the terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from cfbench import progress

WIDTH_WHEN_PIPED = 160


def _console() -> Console:
    # Without markup, ids and paths that hold brackets stay as they are.
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = WIDTH_WHEN_PIPED
    return console


def say(*lines: str, dim: bool = False) -> None:
    for line in lines:
        _console().print(line, style="dim" if dim else None, soft_wrap=True)


def heading(text: str) -> None:
    _console().print(f"\n{text}", style="bold", soft_wrap=True)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Where the table would be too wide, each interval in brackets moves under its value."""
    cells, console = [list(row) for row in rows], _console()
    if sum(max(map(len, column)) + 3 for column in zip(header, *cells, strict=True)) > console.width:
        cells = [[cell.replace(" [", "\n[") for cell in row] for row in cells]
    table = Table(
        title=Text(title, "bold"),
        title_justify="left",
        box=SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="right" if index else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    console.print(table)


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

"""The one look of every figure. Nothing here touches pyplot or leaves matplotlib's settings changed.

Draw inside `look()`, because matplotlib reads its settings as each artist is made:

    @style.look()
    def widths(table: DataFrame) -> Figure:
        figure, axes = style.panels(1, 2)
        ...
    png = style.render(widths(table), "png")

Text is never parsed as mathematics, so a series called `$ per kg_2` stays as it is. Write signs in Unicode.
"""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import matplotlib.style
import numpy as np
from cycler import cycler
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogFormatter, LogLocator, NullLocator

from cfbench.errors import require_choice

# Okabe and Ito's palette, which survives the common colour blindnesses.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY, FAINT = "#222222", "#777777", "#E6E6E6"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK)
SEQUENTIAL = "viridis"

# No dates, so that the same figure always gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
FORMATS = tuple(_METADATA)

_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_SETTINGS: dict[str, Any] = {
    "text.parse_math": False,
    "text.color": INK,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "figure.titlesize": 10.5,
    "figure.labelsize": 9.5,
    "lines.linewidth": 1.5,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "image.cmap": SEQUENTIAL,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # TrueType: journals refuse the default, Type 3
    "svg.fonttype": "none",  # text stays text, so a browser can draw the scripts that our font lacks
    "svg.hashsalt": "cfbench",
}


@contextmanager
def look() -> Iterator[None]:
    """The shared settings in place of the user's own. A context manager or a decorator."""
    with matplotlib.style.context(_SETTINGS, after_reset=True):
        yield


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (3.2, 2.6), **options: Any
) -> tuple[Figure, np.ndarray]:
    """A figure and its axes [rows, columns], each `size` inches. Options go to `Figure.subplots`."""
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def require_formats(formats: Iterable[str]) -> None:
    for format in formats:
        require_choice("formats", format, FORMATS)


def render(figure: Figure, format: str = "png") -> bytes:
    """The figure as the content of a file."""
    require_choice("A figure's format", format, FORMATS)
    content = io.BytesIO()
    with look():
        for axes in figure.axes:
            for axis in (axes.xaxis, axes.yaxis):
                if isinstance(axis.get_major_formatter(), LogFormatter):
                    _label_plainly(axis)
        figure.savefig(content, format=format, metadata=_METADATA[format])
    return content.getvalue()


def _label_plainly(axis: Axis) -> None:
    """Matplotlib labels a logarithmic axis in mathematical markup, which `look` turns off."""
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "log" and high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    in_powers = 0 < low < 1e-3 or high >= 1e4
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick_label(value, in_powers)))
    axis.set_minor_locator(NullLocator())


def _tick_label(value: float, in_powers: bool) -> str:
    if value in (0, 1, 10) or not in_powers:
        return f"{value:g}".replace("-", "−")
    exponent = math.floor(math.log10(abs(value)) + 1e-9)
    lead = f"{value / 10.0**exponent:g}".replace("-", "−")
    return ("" if lead == "1" else f"{lead}×") + "10" + str(exponent).translate(_SUPERSCRIPT)


def for_notebooks(figure: Figure) -> Figure:
    """A figure made without pyplot does not show itself otherwise."""
    figure._repr_png_ = partial(render, figure)  # type: ignore[attr-defined]
    return figure

"""Labels, axes and legends that several figures share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cfbench.report import style
from cfbench.report.exports import one_line

WIDTH = 9.6  # inches, which the page shows at about the size of its own text


def short(text: str, most: int = 48) -> str:
    """A user's name, cut to a length that leaves room for the plot."""
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def ticks(most: int, integer: bool = False) -> MaxNLocator:
    return MaxNLocator(most, steps=[1, 2, 2.5, 5, 10], integer=integer)


def colours_of(names: Sequence[str]) -> dict[str, str]:
    if len(names) <= len(style.COLOURS):
        return dict(zip(names, style.COLOURS, strict=False))
    return dict(
        zip(names, map(to_hex, colormaps[style.SEQUENTIAL](np.linspace(0, 0.95, len(names)))), strict=True)
    )


def date_axis(ax: Axes, most: int) -> None:
    locator = AutoDateLocator(minticks=2, maxticks=most)
    ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def joint_legend(figure: Figure, columns: int) -> None:
    """Above the panels, with each of their labels once."""
    entries = {
        text: mark for ax in figure.axes for mark, text in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)

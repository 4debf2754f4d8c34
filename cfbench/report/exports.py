"""A table of the report, as CSV, Markdown and LaTeX. In each, a user's text stays text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from cfbench.runs.files import csv_text

MOST_COLUMNS_UNSTACKED = 6  # in wider LaTeX tables, an interval goes under its value
FIGURES = re.compile(r"[-+0-9.,e ±\[\]]*")
# An underscore inside a word has no meaning in Markdown.
MARKDOWN_SIGN = re.compile(r"[\\`*\[\]<>|$&#~!]|(?<![^\W_])_|_(?![^\W_])")
LATEX_SIGNS = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # after a row's \\ they would be its arguments
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "÷": r"$\div$",
        "−": "$-$",
    }
)


def one_line(text: str) -> str:
    """Line breaks would end a table's row, and control characters are not allowed in SVG."""
    return "".join(character if character.isprintable() else " " for character in text)


@dataclass(frozen=True)
class ReportTable:
    name: str  # of its files
    title: str
    caption: str
    cells: pd.DataFrame  # text, as it is shown
    labels: int  # how many first columns name the row; the others hold figures
    numbers: pd.DataFrame  # the same figures unrounded, one a row

    def rows(self) -> list[list[str]]:
        """A label is left out where it and those before it repeat the row above."""
        rows: list[list[str]] = self.cells.to_numpy().tolist()
        return [
            ["" if i < self.labels and row[: i + 1] == above[: i + 1] else cell for i, cell in enumerate(row)]
            for row, above in zip(rows, [[], *rows], strict=False)
        ]

    def exports(self) -> dict[str, str]:
        """Each file's content, by its extension."""
        return {"csv": csv_text(self.numbers), "md": self._markdown(), "tex": self._latex()}

    def _markdown(self) -> str:
        def escaped(text: str) -> str:
            return text if FIGURES.fullmatch(text) else MARKDOWN_SIGN.sub(r"\\\g<0>", one_line(text))

        lines = [f"| {' | '.join(map(escaped, row))} |" for row in [self.cells, *self.cells.to_numpy()]]
        lines.insert(1, "|" + ":--|" * self.labels + "--:|" * (len(self.cells.columns) - self.labels))
        return "\n".join([*lines, "", escaped(f"{self.title}. {self.caption}"), ""])

    def _latex(self) -> str:
        def escaped(text: str) -> str:
            return one_line(text).translate(LATEX_SIGNS)

        def stacked(cell: str, before: str) -> str:
            parts = re.split(before, cell, maxsplit=1)
            if len(parts) == 1 or len(self.cells.columns) <= MOST_COLUMNS_UNSTACKED:
                return escaped(cell)
            return (
                rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{escaped(parts[0])}\\{escaped(parts[1])}\end{{tabular}}"
            )

        def line(row: Sequence[str], second_line: str = r" (?=\[)") -> str:
            figures = (stacked(cell, second_line) for cell in row[self.labels :])
            return "      " + " & ".join([*map(escaped, row[: self.labels]), *figures]) + r" \\"

        return "\n".join(
            [
                r"% Needs \usepackage{booktabs,graphicx}. A table too wide for the text is shrunk to fit.",
                r"\begin{table}",
                r"  \centering",
                rf"  \caption{{{escaped(f'{self.title}. {self.caption}'.strip())}}}\smallskip",
                r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"    \begin{{tabular}}{{{'l' * self.labels:r<{len(self.cells.columns)}}}}",
                r"      \toprule",
                line(list(self.cells), second_line="(?<=,) "),
                r"      \midrule",
                *map(line, self.rows()),
                r"      \bottomrule",
                r"    \end{tabular}}",
                "\\end{table}\n",
            ]
        )

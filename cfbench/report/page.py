"""A report: sections of tables and figures, as one self-contained page and as separate files."""

from __future__ import annotations

import base64
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from cfbench.report import style
from cfbench.report.exports import ReportTable
from cfbench.runs.folder import PAGE


@dataclass(frozen=True)
class Picture:
    name: str  # of its file
    caption: str
    draw: Callable[[], Figure]

    @cached_property
    def _figure(self) -> Figure:
        return self.draw()

    def render(self, format: str) -> bytes:
        with warnings.catch_warnings():
            # On the page the browser's fonts draw them.
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            content = style.render(self._figure, format)
        self._figure.set_layout_engine("none")  # laying out is half the work, and once is enough
        return content


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    blocks: Sequence[ReportTable | Picture] = ()
    points: Sequence[str] = ()
    links: Mapping[str, str] = field(default_factory=dict)  # relative addresses, by their labels
    code: str = ""
    folded: bool = False

    @property
    def empty(self) -> bool:
        return not (self.blocks or self.points or self.links or self.code)


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    findings: Sequence[str]
    sections: Sequence[Section]
    left_out: Sequence[str] = ()
    footnote: str = ""

    @property
    def tables(self) -> list[ReportTable]:
        return [
            block for section in self.sections for block in section.blocks if isinstance(block, ReportTable)
        ]

    @property
    def pictures(self) -> list[Picture]:
        return [block for section in self.sections for block in section.blocks if isinstance(block, Picture)]

    def html(self) -> str:
        environment = Environment(
            loader=PackageLoader("cfbench.report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["base64"] = _base64
        environment.tests["table"] = lambda block: isinstance(block, ReportTable)
        sections = [section for section in self.sections if not section.empty]
        template = environment.get_template("page.jinja")
        return template.render(report=self, sections=sections, version=metadata.version("cfbench"))

    def files(self, figure_formats: Sequence[str] = ()) -> Iterator[tuple[str, str | bytes]]:
        """The exports and the page, by their paths in a folder. The page is last: with it, all are there."""
        for table in self.tables:
            yield from ((f"tables/{table.name}.{kind}", text) for kind, text in table.exports().items())
        for picture in self.pictures:
            yield from ((f"figures/{picture.name}.{kind}", picture.render(kind)) for kind in figure_formats)
        yield PAGE, self.html()


def _base64(content: str | bytes) -> str:
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()
